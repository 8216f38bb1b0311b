//! Machines as their cloud knows them.

use std::collections::BTreeSet;

use crate::{Labels, Name, OfferingKey, Resources, Timestamp};

/// A machine that a provider launched for this cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: Name,
    /// The name of the claim that it was launched for. Empty if it bears none, as Karpenter's do until they join.
    pub claim: Name,
    /// Those of its type and its offering.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub image: Option<Name>,
    pub launched: Timestamp,
    /// Only a listing gives it.
    pub network: Option<Network>,
}

/// How an instance is attached.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Network {
    pub subnet: Name,
    pub security_groups: BTreeSet<Name>,
}

/// One try at launching a claim's instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attempt {
    /// From 1. With the claim's UID, it makes the cloud's idempotency token.
    pub number: u32,
    /// It may have been sent before, with other parameters, so its instance may exist.
    pub may_be_repeat: bool,
}

/// A launch that gave an instance.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Launch {
    pub instance: Instance,
    /// To set on the claim.
    pub annotations: Labels,
    /// What was out of capacity on the way. An empty field of a key [covers](OfferingKey::covers) every value.
    pub shortages: Vec<OfferingKey>,
}

impl From<Instance> for Launch {
    fn from(instance: Instance) -> Self {
        Self { instance, ..Self::default() }
    }
}

/// Why a launch gave no instance. An empty field of a key [covers](OfferingKey::covers) every value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LaunchError {
    /// Nothing that the claim allows could be bought, and the attempt certainly launched nothing. These are the
    /// offerings that were tried. The claim is deleted.
    #[error("out of capacity for every offering that the claim allows")]
    OutOfCapacity(Vec<OfferingKey>),
    /// The attempt certainly launched nothing, for a want that only this class has, and that its catalog will show.
    /// The claim is deleted, and no offering backs off.
    #[error("{0}")]
    NoRoom(String),
    /// The claim is deleted.
    #[error("the node class is not ready: {0}")]
    ClassNotReady(String),
    /// The attempt certainly launched nothing, now or earlier. A new one follows.
    #[error("{cause}")]
    Refused { cause: String, shortages: Vec<OfferingKey> },
    /// The instance may or may not exist. The same attempt is sent again.
    #[error("{0}")]
    Other(String),
}

impl LaunchError {
    /// Whether the attempt is certain to have no instance, now or later.
    pub fn launched_nothing(&self) -> bool {
        matches!(self, Self::OutOfCapacity(_) | Self::NoRoom(_) | Self::Refused { .. })
    }
}
