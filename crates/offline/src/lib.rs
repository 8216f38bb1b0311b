//! The work of the commands that run outside the controller. Internal to Dovetail, with no stable API.
//!
//! This crate reads files, a live cluster and the cloud, and changes none of them. It parses no flags and prints
//! nothing.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod checks;
mod commitments;
pub mod cost;
pub mod doctor;
pub mod input;
pub mod preview;
pub mod scenario;
pub mod snapshot;
pub mod takeover;
