//! What the mock tells a test.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

/// The EKS cluster that the account starts with. Its subnets and groups have the tag `karpenter.sh/discovery=NAME`.
/// One more of each belongs to `another-cluster`, and the default VPC exists too.
#[derive(Debug, Clone, Deserialize)]
pub struct Cluster {
    pub name: String,
    pub arn: String,
    pub vpc: String,
    /// One in each of `us-east-1a`, `b` and `c`.
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<String>,
    pub node_role: String,
    pub queue_name: String,
    pub queue_url: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    pub zone_id: String,
}

/// One request to AWS. Each retry is one more.
#[derive(Debug, Clone, Deserialize)]
pub struct Request {
    /// As IAM names it, such as `ec2:CreateFleet`.
    pub action: String,
    /// By the names of AWS's API model, as boto3 takes them.
    pub params: Value,
    /// `Code: message`, if the answer was an error.
    pub error: Option<String>,
    /// `throttle`, `error`, `hang`, `lose_reply` or `hold_reply`, if a [`Fault`](super::Fault) applied.
    pub fault: Option<String>,
}

impl Request {
    pub fn is_dry_run(&self) -> bool {
        self.params["DryRun"] == true
    }

    pub fn failed_with(&self, code: &str) -> bool {
        self.error.as_ref().is_some_and(|error| error.split(':').next() == Some(code))
    }
}

/// The system on an image, which decides how user data is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Al2023,
    Al2,
    Bottlerocket,
    Windows,
    /// Its instances never join the cluster.
    Other,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Instance {
    pub id: String,
    /// `pending`, `running`, `shutting-down` or `terminated`.
    pub state: String,
    pub instance_type: String,
    pub zone: String,
    pub zone_id: String,
    pub subnet: String,
    pub security_groups: Vec<String>,
    pub image: String,
    pub image_name: String,
    pub family: Family,
    /// `x86_64` or `arm64`.
    pub architecture: String,
    /// `on-demand`, or EC2's `InstanceLifecycle`.
    pub lifecycle: String,
    pub reservation: Option<String>,
    pub private_dns_name: String,
    pub private_ip: String,
    pub tags: BTreeMap<String, String>,
    /// The `LaunchTemplateData` that it was launched from.
    pub template_data: Value,
    pub vcpus: u64,
    pub memory_mib: u64,
    pub network_interfaces: u64,
    pub addresses_per_interface: u64,
}

impl Instance {
    pub fn is_live(&self) -> bool {
        matches!(self.state.as_str(), "pending" | "running")
    }

    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    /// Empty if it has none.
    pub fn user_data(&self) -> Result<String> {
        let bytes = BASE64_STANDARD.decode(self.template_data["UserData"].as_str().unwrap_or_default())?;
        String::from_utf8(bytes).context("the user data is not UTF-8")
    }
}
