//! Internal to Dovetail, with no stable API: Kubernetes objects to the model
