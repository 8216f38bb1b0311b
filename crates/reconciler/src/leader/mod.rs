//! Which replica may act, and whether another autoscaler is running.

mod election;
mod foreign_leases;

pub use election::{Election, Lease, LeaseAction};
pub use foreign_leases::{ForeignLease, ForeignLeases};
