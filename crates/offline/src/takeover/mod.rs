//! Finds what would differ if Dovetail took a cluster over from Karpenter.

#[cfg(feature = "aws")]
mod aws;
mod findings;
mod objects;

use anyhow::Result;
use dovetail_api::crd;
use dovetail_cloud::ClusterFacts;
use dovetail_controller::Connection;
use dovetail_model::ObjectId;
pub use objects::check_objects;

use crate::checks::{Findings, Severity, Topic, rights};
use crate::input::Input;

/// The settings that Dovetail would run with.
pub struct Settings {
    pub controller: dovetail_controller::Settings,
    /// An error says which setting AWS needs and lacks. That matters only if the cluster has an EC2NodeClass.
    pub aws: Result<dovetail_aws::Settings>,
    /// `None` leaves it to the AWS settings.
    pub region: Option<String>,
}

/// Runs the checks that ask the API server and AWS. Returns the cluster's facts, whose CA bundle [`check_objects`] needs.
pub async fn check_cluster(
    connection: &Connection,
    input: &Input,
    account: Option<&ObjectId>,
    settings: &Settings,
    findings: &mut Findings,
) -> Result<ClusterFacts> {
    check_api(connection, input, account, &settings.controller, findings).await;
    let facts = connection.facts().await?;
    #[cfg(feature = "aws")]
    aws::check(input, settings, &facts, findings).await;
    #[cfg(not(feature = "aws"))]
    if input.definitions(dovetail_aws::CLASS_KIND.kind).next().is_some() {
        findings.unchecked(Topic::Aws, "AWS", "this binary was built without the feature `aws`");
    }
    Ok(facts)
}

/// Looks for kinds that Dovetail ignores, and for rights that the service account lacks.
async fn check_api(
    connection: &Connection,
    input: &Input,
    account: Option<&ObjectId>,
    settings: &dovetail_controller::Settings,
    findings: &mut Findings,
) {
    let groups: Vec<_> = input.class_kinds().iter().map(|class| class.group).chain(["karpenter.sh"]).collect();
    match connection.served_kinds(&groups).await {
        Ok(served) => {
            for (version, kind) in served.iter().filter(|(version, kind)| crd::find(version, kind).is_none()) {
                findings.differs(Topic::Kind, format!("{version} {kind}"), "Dovetail ignores this kind");
            }
        }
        Err(error) => findings.unchecked(Topic::Kind, "the API", error),
    }
    let rights = rights::review(connection, account, rights::class_kind_in(input), settings).await;
    rights::check(rights, Severity::Warning, findings);
}
