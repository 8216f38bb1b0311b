//! Internal to Dovetail, with no stable API: the independent audit of plans
