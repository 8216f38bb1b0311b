//! The testbed's own promises, against the real control plane.

mod aws;
mod cleanup;
mod cluster;
mod program;
