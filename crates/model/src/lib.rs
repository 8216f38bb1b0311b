//! Internal to Dovetail, with no stable API: the cluster as decisions see it
