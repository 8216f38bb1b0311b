//! Internal to Dovetail, with no stable API: what an EC2 instance needs to join a cluster.
