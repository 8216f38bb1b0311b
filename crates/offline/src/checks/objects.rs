//! The checks that read only the cluster's objects.

use dovetail_api::ec2::Spec;
use dovetail_model::{Cluster, Kind};
use dovetail_planner::daemons_that_limit_steering;

use super::{Findings, Topic};

pub(crate) fn check_readable(cluster: &Cluster, findings: &mut Findings) {
    const REMEDY: &str = "Correct that field";
    for (object, problem) in &cluster.problems {
        match object.kind {
            Kind::NodePool | Kind::NodeClass | Kind::NodeClaim => findings.fail(Topic::Object, object, problem, REMEDY),
            _ => findings.warn(Topic::Object, object, format!("it keeps the nodes that it touches: {problem}"), REMEDY),
        }
    }
    for (object, warning) in &cluster.ignored_fields {
        findings.warn(Topic::Object, object, warning, "Make sure that you can do without it");
    }
}

pub(crate) fn check_user_data(subject: &str, spec: &Spec, findings: &mut Findings) {
    for error in dovetail_aws_userdata::check(spec).errors {
        let detail = format!("the class would not be ready: {error}");
        findings.fail(Topic::UserData, subject, detail, "Correct it, and check it with `dovetail validate`");
    }
}

pub(crate) fn check_steering(cluster: &Cluster, findings: &mut Findings) {
    for (daemon, text) in daemons_that_limit_steering(cluster) {
        // Its last sentence says what to do.
        let (detail, remedy) = text.rsplit_once(". ").unwrap_or((&text, "Add that toleration"));
        findings.warn(Topic::Object, format!("DaemonSet {}", daemon.id), detail, remedy);
    }
}
