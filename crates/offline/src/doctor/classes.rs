//! Whether each pool has a class, and each class would be ready.

use dovetail_api::ec2::Spec;
use dovetail_aws::LookupFault;
use dovetail_aws::doctor::ClassSurvey;
use dovetail_model::{Cluster, PoolProblem};
use serde_json::Value;

use super::{one_or_many, subject_of_class};
use crate::checks::{Findings, Topic, objects};

pub(super) fn check_pools(cluster: &Cluster, findings: &mut Findings) {
    if cluster.pools.is_empty() {
        let remedy = "Write one with `dovetail init`, and pass it with -f";
        findings.warn(Topic::Object, "NodePools", "there are none, so no launch can be checked", remedy);
    }
    for (name, pool) in &cluster.pools {
        if let Err(problem @ PoolProblem::ClassMissing(_)) = cluster.catalog_for(pool) {
            findings.fail(Topic::Object, format!("NodePool {name}"), problem, "Apply the class, or pass it with -f");
        }
    }
}

/// Checks what the object itself says.
pub(super) fn check_written(class: &Value, findings: &mut Findings) {
    let subject = subject_of_class(class["metadata"]["name"].as_str().unwrap_or_default());
    if let Ok(spec) = serde_json::from_value::<Spec>(class["spec"].clone()) {
        objects::check_user_data(&subject, &spec, findings);
    }
    // Unlike the other checks, these conditions come from the controller's own role.
    for condition in one_or_many(&class["status"]["conditions"]) {
        let [kind, status, reason, message] =
            ["type", "status", "reason", "message"].map(|field| condition[field].as_str().unwrap_or_default());
        if status == "False" && kind != "Ready" && reason != "DependenciesNotReady" {
            let detail = format!("its controller reports {kind}: {message}");
            findings.fail(Topic::Object, &subject, detail, "Correct the class, or the controller's IAM policy");
        }
    }
}

pub(super) fn check_resolved(class: &ClassSurvey, findings: &mut Findings) {
    let subject = subject_of_class(&class.name);
    if class.pools.is_empty() && !class.faults.as_ref().is_ok_and(Vec::is_empty) {
        let remedy = "Run this again once the class resolves";
        findings.unknown(Topic::Quota, &subject, "the types and quotas of its pools were not checked", remedy);
    }
    let faults = match &class.faults {
        Ok(faults) => faults,
        Err(cause) => return findings.unknown(Topic::Aws, subject, cause, "Run this again once AWS answers"),
    };
    if faults.is_empty() {
        findings.pass(Topic::Aws, &subject, "its images, subnets and security groups were found");
    }
    for fault in faults {
        if fault.is_denied() {
            findings.unknown(Topic::Aws, &subject, fault.for_caller(), "This check needs that action");
        } else if !is_of_written_user_data(fault, &class.spec) {
            findings.fail(Topic::Aws, &subject, fault.for_caller(), remedy_for(fault));
        }
    }
    for pool in class.pools.iter().filter(|pool| !pool.allows_some_type) {
        let detail = "no instance type in its class's zones meets its requirements and has an image";
        let remedy = "Widen spec.template.spec.requirements. `dovetail explain pool` shows what each rules out";
        findings.fail(Topic::Aws, format!("NodePool {}", pool.name), detail, remedy);
    }
}

/// [`check_written`] reports these.
fn is_of_written_user_data(LookupFault(condition): &LookupFault, spec: &Spec) -> bool {
    matches!(condition.reason.as_str(), "UserDataInvalid" | "UnsupportedKubeletConfiguration")
        && !dovetail_aws_userdata::check(spec).errors.is_empty()
}

fn remedy_for(LookupFault(condition): &LookupFault) -> &'static str {
    match condition.kind.as_str() {
        "AMIsReady" => "Correct spec.amiSelectorTerms",
        "SubnetsReady" => "Tag the subnets, or correct spec.subnetSelectorTerms",
        "SecurityGroupsReady" => "Tag the groups, or correct spec.securityGroupSelectorTerms",
        "PlacementGroupReady" => "Correct spec.placementGroupSelector",
        "CapacityReservationsReady" => "Correct spec.capacityReservationSelectorTerms",
        _ => "Correct the field or setting that it names",
    }
}
