//! Finds what would differ if Dovetail took a cluster over from Karpenter.

#[cfg(feature = "aws")]
mod aws;
mod findings;
mod installation;
mod objects;

use anyhow::Result;
use dovetail_cloud::ClusterFacts;
use dovetail_controller::Connection;
use dovetail_model::{ClassKind, ObjectId};
pub use findings::{Finding, Findings, Severity, Topic};
pub use installation::Installation;
pub use objects::check_objects;

use crate::input::Input;

/// The settings that Dovetail would run with.
pub struct Settings {
    pub controller: dovetail_controller::Settings,
    /// An error says which setting AWS needs and lacks. That matters only if the cluster has an EC2NodeClass.
    pub aws: Result<dovetail_aws::Settings>,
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
    aws::check(input, &settings.aws, &facts, findings).await;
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
    let class_kinds = input.class_kinds();
    match connection.unknown_kinds(&class_kinds).await {
        Ok(kinds) => kinds.iter().for_each(|kind| findings.differs(Topic::Kind, kind, "Dovetail ignores this kind")),
        Err(error) => findings.unchecked(Topic::Kind, "the API", error),
    }
    let Some(account) = account else {
        return findings.unchecked(Topic::Permission, "the service account", "name it with --service-account");
    };
    let is_used = |kind: &&ClassKind| input.cluster().classes.keys().any(|class| kind.includes(class));
    let class = class_kinds.iter().find(is_used).copied().unwrap_or(dovetail_aws::CLASS_KIND);
    let subject = format!("ServiceAccount {account}");
    match connection.missing_rights(account, (class, settings.gated), settings.reconciler.steering).await {
        Ok(missing) if missing.is_empty() => {}
        Ok(missing) => {
            let detail = format!("it may not {}. Dovetail's chart grants that", missing.join(", "));
            findings.differs(Topic::Permission, subject, detail);
        }
        Err(error) => findings.unchecked(Topic::Permission, subject, error),
    }
}
