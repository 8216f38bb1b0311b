//! The planner, driven against a small cluster and cloud in memory.

mod attempts;
mod buffers;
mod class_drift;
mod classes;
mod consolidation;
mod crashes;
mod drift_marks;
mod election;
mod expiry;
mod interruptions;
mod latecomers;
mod lifecycle;
mod policies;
mod proposals;
mod provisioning;
mod removal;
mod renewals;
mod repair;
mod replicas;
mod rollouts;
mod setbacks;
mod status;
mod steering;
mod stuck;
mod termination;
mod world;
