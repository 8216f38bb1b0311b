//! The status and the hash annotations of pools and classes.

mod class_hash;
mod classes;
mod pool_hash;
mod pools;
mod transitions;

pub(crate) use class_hash::annotate_claim;
pub(crate) use classes::ClassStatuses;
pub(crate) use pools::PoolStatuses;
pub(crate) use transitions::ObservedConditions;
