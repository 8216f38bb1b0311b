//! Internal to Dovetail, with no stable API: every decision, as pure steps
