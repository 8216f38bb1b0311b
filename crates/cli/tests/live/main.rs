//! The product against a real control plane.

mod controller;
mod crds;
mod explain;
mod stage;
