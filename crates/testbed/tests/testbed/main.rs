//! The testbed's own promises, against the real control plane.

mod cleanup;
mod cluster;
mod program;
