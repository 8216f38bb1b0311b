//! The product against a real control plane.

mod consolidation;
mod controller;
mod crds;
mod differential;
mod explain;
mod stage;
