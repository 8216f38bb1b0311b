//! Internal to Dovetail, with no stable API: the EC2 provider.

pub mod api;
