//! Internal to Dovetail, with no stable API: placement and packing
