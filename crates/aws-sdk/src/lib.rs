//! Internal to Dovetail, with no stable API: calls to AWS, through its SDK.
