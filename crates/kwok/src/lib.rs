//! Internal to Dovetail, with no stable API: the provider of simulated machines
