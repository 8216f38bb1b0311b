//! Internal to Dovetail, with no stable API: what a cloud provider must do
