//! Internal to Dovetail, with no stable API: what an EC2 instance needs to join a cluster.

mod finding;

use std::net::IpAddr;

use dovetail_api::ec2::Spec;
use dovetail_model::{Labels, Taint};

pub use finding::{Error, Finding, Findings, Place};

/// EC2's limit on user data, before base64.
pub const MAX_BYTES: usize = 16 * 1024;

/// What user data holds beyond the class's own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    pub cluster_name: String,
    /// The API server's URL.
    pub endpoint: String,
    /// Base64 of the PEM certificates.
    pub ca_bundle: Option<String>,
    /// Only AL2023 needs it.
    pub service_cidr: Option<String>,
    /// The address of `kube-dns`. The class's `kubelet.clusterDNS` wins over it. An IPv6 address selects IPv6.
    pub cluster_dns: Option<IpAddr>,
    /// The claim's labels and its capacity type. Those that a kubelet may not set are left out here, and
    /// `karpenter.sh/do-not-sync-taints` is added.
    pub labels: Labels,
    /// The claim's taints and startup taints. `karpenter.sh/unregistered` is added here.
    pub taints: Vec<Taint>,
    /// The instance type's pod capacity. The class's `kubelet.maxPods` wins over it.
    pub max_pods: u32,
    /// The AMI's name, if known. It tells Bottlerocket's version where no alias does.
    pub image_name: Option<String>,
}

/// The user data of an instance, as plain text. Equal arguments give equal text.
///
/// Empty for a Custom class that has none.
pub fn render(_spec: &Spec, _inputs: &Inputs) -> Result<String, Error> {
    Err(Error::Input("user data is not implemented yet".to_owned()))
}

/// What can be said of a class's user data without a cluster.
///
/// The size that it checks is a lower bound, so validation should also [`render`] with the real cluster's details.
pub fn check(_spec: &Spec) -> Findings {
    Findings::default()
}
