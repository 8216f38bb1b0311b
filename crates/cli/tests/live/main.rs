//! The product against a real control plane.

mod crds;
