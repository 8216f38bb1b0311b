//! Internal to Dovetail, with no stable API: watches, writes and metrics
