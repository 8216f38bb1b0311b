//! Machines as their cloud knows them.

use crate::{Labels, Name, OfferingKey, Resources, Timestamp};

/// A machine that a provider launched for this cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: Name,
    /// The name of the claim that it was launched for.
    pub claim: Name,
    /// Those of its type and its offering.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub image: Option<Name>,
    pub launched: Timestamp,
}

/// Why a launch gave no instance.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    /// Nothing that the claim allows could be bought. These are the offerings that were tried.
    #[error("out of capacity for every offering that the claim allows")]
    OutOfCapacity(Vec<OfferingKey>),
    #[error("the node class is not ready: {0}")]
    ClassNotReady(String),
    /// The instance may or may not exist. Launching the same claim again is safe.
    #[error("{0}")]
    Other(String),
}
