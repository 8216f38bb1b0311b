//! The IAM role of a class's nodes, and its access entry.

use dovetail_api::ec2::Spec;

use crate::Ec2;
use crate::api::{Diagnostics, Error};
use crate::fault::optional;

#[derive(Debug)]
pub enum NodeRole {
    /// The name that IAM does not know.
    NoSuchRole(String),
    /// The name of a profile that does not exist, or holds no role.
    NoSuchProfile(String),
    Found {
        arn: String,
        /// The type of its access entry, if it has one. This is an error on a cluster that has only `aws-auth`.
        entry: Result<Option<String>, Error>,
    },
}

impl<A: Diagnostics> Ec2<A> {
    pub(super) async fn survey_role(&self, spec: &Spec) -> Result<NodeRole, Error> {
        let name = match spec.role.as_deref().filter(|role| !role.is_empty()) {
            Some(role) => role.rsplit('/').next().unwrap_or(role).to_owned(),
            None => {
                let profile = spec.instance_profile.clone().unwrap_or_default();
                match optional(self.aws.get_instance_profile(&profile).await)?.and_then(|found| found.role) {
                    Some(role) => role,
                    None => return Ok(NodeRole::NoSuchProfile(profile)),
                }
            }
        };
        let Some(arn) = optional(self.aws.get_role(&name).await)? else { return Ok(NodeRole::NoSuchRole(name)) };
        let entry = optional(self.aws.describe_access_entry(&self.settings.cluster_name, &arn).await);
        Ok(NodeRole::Found { arn, entry })
    }
}
