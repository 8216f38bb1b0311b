//! Internal to Dovetail, with no stable API: custom resources and manifest files
