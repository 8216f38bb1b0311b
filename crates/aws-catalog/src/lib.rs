//! Internal to Dovetail, with no stable API: EC2 instance types and their prices.
