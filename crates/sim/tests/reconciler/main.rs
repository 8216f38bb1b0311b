//! The reconciler, tested in the simulator.

mod buffers;
mod class_drift;
mod classes;
mod consolidation;
mod crashes;
mod empty_nodes;
mod expiry;
mod failed_moves;
mod interruptions;
mod keep_reasons;
mod late_pods;
mod launch_attempts;
mod lifecycle;
mod policies;
mod pool_drift;
mod provisioning;
mod repair;
mod replacements;
mod rollouts;
mod slow_nodes;
mod static_pools;
mod status;
mod steering;
mod stuck_machines;
mod support;
mod termination;
