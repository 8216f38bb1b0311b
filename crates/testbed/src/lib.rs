//! A real Kubernetes control plane on loopback, for Dovetail's tests
