//! Leader election, which ensures that only one replica writes.

mod elector;
mod foreign_leases;
mod guard;

pub(crate) use elector::LeaderElector;
pub use elector::LeaseName;
pub(crate) use foreign_leases::ForeignLeaseWatcher;
pub(crate) use guard::LeaderGuard;
