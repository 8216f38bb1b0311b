//! What a cloud provider must do. Internal to Dovetail, with no stable API.

use std::sync::Arc;

use dovetail_model::{Catalog, Claim, Instance, LaunchError, Name};

/// A source of machines.
///
/// The controller may die between any two calls, and may drop a call that takes too long. So each call must be safe
/// to repeat, and what it leaves behind must be found again from the claim alone.
pub trait Provider: Send + Sync + 'static {
    /// A node class, with all that it refers to looked up.
    type Class: Send + Sync + 'static;

    /// As metrics label it.
    const NAME: &'static str;
    const CLASS_KIND: ClassKind;

    /// Reads one version of a node class, given as JSON. An error makes the class not ready, and says why.
    fn resolve(&self, class: &str) -> impl Future<Output = Result<Self::Class, Error>> + Send;

    /// What can be bought with the class. An unchanged catalog should be the same `Arc`.
    fn catalog(&self, class: &Self::Class) -> Arc<Catalog>;

    /// Called at start for each claim that was launched and has no Node yet, before any other call about a machine.
    /// A cloud whose machines boot without the controller has nothing to do.
    fn resume(&self, _claim: &Claim, _class: Option<&Self::Class>) {}

    /// Buys the cheapest offering in stock that the claim allows. One claim UID always gives the same instance.
    fn launch(&self, claim: &Claim, class: &Self::Class) -> impl Future<Output = Result<Instance, LaunchError>> + Send;

    fn terminate(&self, target: &Target) -> impl Future<Output = Result<Termination, Error>> + Send;

    /// Every instance of this cluster that has not ended. A partial list is an error.
    fn list(&self) -> impl Future<Output = Result<Vec<Instance>, Error>> + Send;
}

/// The custom resource that holds a provider's node classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClassKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

/// The instance to end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    ProviderId(Name),
    /// Whatever was launched for a claim that has no record of a launch.
    Claim {
        name: Name,
        uid: Name,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Termination {
    /// The instance has been told to end, and still exists.
    Begun,
    /// The instance is gone, or never was.
    Complete,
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
