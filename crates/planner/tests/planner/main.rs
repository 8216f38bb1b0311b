//! The planner, driven against a small cluster and cloud in memory.

mod consolidation;
mod crashes;
mod lifecycle;
mod proposals;
mod provisioning;
mod removal;
mod setbacks;
mod status;
mod steering;
mod termination;
mod world;
