//! Finds what would keep Dovetail from working in a cluster and its AWS account.
//!
//! Only [`check_api`] makes calls. The checks of AWS are functions of a [`Survey`].

mod classes;
mod cluster;
mod iam;
mod network;
mod node_access;
mod queue;
mod quotas;
mod rules;
mod trial;

use dovetail_aws::CLASS_KIND;
use dovetail_aws::api::Error;
use dovetail_aws::doctor::Survey;
use dovetail_cloud::ClusterFacts;
use dovetail_controller::{Connection, Settings};
use dovetail_model::{Cluster, ObjectId};
pub use node_access::{AWS_AUTH_PATH, AwsAuth};
use serde_json::Value;
pub use trial::{choose_pool, remove_by_hand};

use crate::checks::{Findings, Installation, Severity, Topic, objects, rights};
use crate::input::Input;

/// What the checks of AWS need to know of Kubernetes.
pub struct Kubernetes<'a> {
    /// It is empty if it could not be read.
    pub cluster: &'a Cluster,
    pub facts: &'a ClusterFacts,
    pub aws_auth: AwsAuth,
    pub installation: &'a Installation,
}

/// Checks the API server's version, the CRDs, and the controller's replicas and rights.
pub async fn check_api(
    connection: &Connection,
    input: Option<&Input>,
    installation: &Installation,
    account: Option<&ObjectId>,
    settings: &Settings,
    findings: &mut Findings,
) -> ClusterFacts {
    let facts = connection.facts().await;
    cluster::check_version(&facts, findings);
    let class = input.map_or(CLASS_KIND, rights::class_kind_in);
    let crds = cluster::crds_for(class, settings.gated);
    let served = connection.served_kinds(&cluster::groups_of(&crds)).await;
    cluster::check_crds(&crds, &served, installation.deployment.is_some(), findings);
    cluster::check_replicas(installation, findings);
    // The chart gives a dry run no right to write.
    let severity = if installation.is_dry_run() { Severity::Warning } else { Severity::Failed };
    rights::check(rights::review(connection, account, class, settings).await, severity, findings);
    facts.unwrap_or_default()
}

/// Checks the pools and classes as far as that needs no cloud, and the DaemonSets if `checks_daemons`.
pub fn check_objects(input: &Input, checks_daemons: bool, findings: &mut Findings) {
    let cluster = input.cluster();
    findings.or_pass(Topic::Object, "pools and classes", "they are valid, and each pool has its class", |findings| {
        objects::check_readable(cluster, findings);
        classes::check_pools(cluster, findings);
        ec2_classes(input).into_iter().for_each(|class| classes::check_written(class, findings));
    });
    if checks_daemons {
        let check = |findings: &mut _| objects::check_steering(cluster, findings);
        findings.or_pass(Topic::Object, "DaemonSets", "none limits steering", check);
    }
}

pub fn check_aws(survey: &Survey, kubernetes: &Kubernetes<'_>, findings: &mut Findings) {
    iam::check_identity(survey, kubernetes.installation, findings);
    cluster::check_eks(survey, kubernetes.facts, findings);
    iam::check_actions(survey, findings);
    queue::check(survey, findings);
    for class in &survey.classes {
        classes::check_resolved(class, findings);
        node_access::check(class, survey, &kubernetes.aws_auth, findings);
        network::check_subnets(class, survey, findings);
        network::check_security_groups(class, survey, kubernetes.cluster, findings);
        class.pools.iter().for_each(|pool| quotas::check(pool, survey, kubernetes.cluster, findings));
    }
    iam::check_spot_role(survey, findings);
    trial::check_leftovers(survey, findings);
}

/// As JSON.
pub fn ec2_classes(input: &Input) -> Vec<&Value> {
    input.definitions(CLASS_KIND.kind).collect()
}

/// Whether the input has pools or classes of another provider, and none of EC2.
pub fn is_for_another_provider(input: &Input) -> bool {
    rights::class_kind_in(input).kind != CLASS_KIND.kind && ec2_classes(input).is_empty()
}

fn subject_of_class(name: &str) -> String {
    format!("{} {name}", CLASS_KIND.kind)
}

/// Reports a check that a failed call prevented.
fn unanswered(topic: Topic, subject: &str, error: &Error, findings: &mut Findings) {
    let remedy = match error.is_denied() {
        true => format!("This check needs {}", error.action),
        false => format!("Run this again once {} answers", error.action),
    };
    findings.unknown(topic, subject, error.brief(), remedy);
}

/// A field of an IAM policy, which may be one text or a list.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    one_or_many(value).iter().filter_map(Value::as_str)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
