//! The planner, driven against a small cluster and cloud in memory.

mod crashes;
mod lifecycle;
mod proposals;
mod provisioning;
mod removal;
mod status;
mod steering;
mod termination;
mod world;
