//! What a cloud provider must do. Internal to Dovetail, with no stable API.
//!
//! A provider reports facts and performs calls. What follows from them is the planner's to decide, and only the
//! controller talks to Kubernetes.

mod catalog_source;
mod class;
mod inbox;
mod provider;

pub use catalog_source::{Assumption, CatalogSource, Catalogs, Fetch};
pub use class::{ClassInUse, ClusterFacts, InUse, Lookup, Resolution};
use dovetail_model::Name;
pub use dovetail_model::{Attempt, ClassKind, Interruption, InterruptionKind, Launch, LaunchError, ProviderCondition};
pub use inbox::{Delivery, Inbox};
pub use prometheus_client;
pub use provider::Provider;

/// The instance to end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    ProviderId(Name),
    /// Whatever any attempt launched for a claim that has no record of a launch.
    Claim {
        name: Name,
        uid: Name,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Termination {
    /// The instance has been told to end, and still exists.
    Begun,
    /// The instance has certainly ended.
    Complete,
    /// The cloud shows no such instance. Until [`Provider::VISIBILITY_LAG`] after a launch, it is asked again.
    NotFound,
}

/// What the cloud says of one instance when it is asked by ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// It has not ended, although it may be stopped or shutting down.
    Exists,
    Ended,
    /// The cloud shows no such instance. It may be too new, have ended long ago, or be left out by mistake.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Asking again will not help until the user changes this field of the class.
    #[error("{field}: {cause}")]
    InvalidClass { field: String, cause: String },
    /// The call may or may not have had its effect.
    #[error("{0}")]
    Unavailable(String),
}
