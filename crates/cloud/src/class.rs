//! Node classes, on their way to a provider and back.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use dovetail_model::{Claim, LaunchSpec, ProviderCondition};
use serde_json::{Map, Value};

/// What a machine must know to join. It is read again every few minutes, since clusters are upgraded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterFacts {
    /// The API server's, such as `1.34`.
    pub version: String,
    /// The client's certificate authority: base64 of its PEM file, byte for byte.
    pub ca_bundle: Option<String>,
    /// The address of the Service `kube-system/kube-dns`, if there is one and it may be read.
    pub dns: Option<IpAddr>,
}

/// One class to look up.
#[derive(Debug)]
pub struct Lookup<'a, C> {
    /// The whole object as last seen, with its status.
    pub json: &'a str,
    /// The last class that this process resolved for the same object, perhaps of an earlier spec.
    pub previous: Option<&'a C>,
    pub cluster: &'a ClusterFacts,
    /// Nothing in the cloud may be created, changed or deleted. Only the catalog of the result is used.
    pub read_only: bool,
}

/// What a lookup found.
#[derive(Debug)]
pub struct Resolution<C> {
    /// `None` if too little was found to make one. Then nothing launches, and the last catalog stays.
    pub class: Option<C>,
    /// The class's conditions but `Ready`, which holds when all of these do. Only then does anything launch.
    pub findings: Vec<ProviderCondition>,
    /// Replaces all of the status but its conditions. Lists need a stable order. `None` leaves it as it is.
    pub status: Option<Map<String, Value>>,
    /// What claims are compared with for drift. With `None`, nothing drifts from the class.
    pub launch_spec: Option<LaunchSpec>,
    /// When to look again. `None` is only after a change.
    pub again_in: Option<Duration>,
}

impl<C> Resolution<C> {
    /// The result for a class that refers to nothing, and so has no status of its own.
    pub fn of(class: C) -> Self {
        Self { class: Some(class), findings: Vec::new(), status: None, launch_spec: None, again_in: None }
    }
}

/// Every class and claim of the provider, those that are being deleted included.
#[derive(Debug)]
pub struct InUse<C> {
    pub classes: Vec<ClassInUse<C>>,
    pub claims: Vec<Claim>,
}

#[derive(Debug)]
pub struct ClassInUse<C> {
    /// The whole object, with its status.
    pub json: Arc<str>,
    /// The result of the last lookup that gave one. It may be ahead of the status.
    pub class: Option<Arc<C>>,
}
