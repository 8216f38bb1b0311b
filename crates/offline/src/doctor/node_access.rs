//! Whether a class's nodes may join: by an access entry, or by the `aws-auth` ConfigMap.

use dovetail_aws::doctor::{ClassSurvey, NodeRole, Survey};
use serde::Deserialize;
use serde_json::Value;

use super::{subject_of_class, unanswered};
use crate::checks::{Findings, Topic};

pub const AWS_AUTH_PATH: &str = "/api/v1/namespaces/kube-system/configmaps/aws-auth";
const TOPIC: Topic = Topic::NodeAccess;

/// The ConfigMap if it exists, or why it cannot be read.
pub type AwsAuth = Result<Option<Value>, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mapping {
    rolearn: String,
    username: Option<String>,
    groups: Option<Vec<String>>,
}

/// A class's role, and what it needs.
struct Role<'a> {
    subject: String,
    arn: &'a str,
    cluster_name: &'a str,
    region: &'a str,
    is_windows: bool,
}

pub(super) fn check(class: &ClassSurvey, survey: &Survey, aws_auth: &AwsAuth, findings: &mut Findings) {
    let subject = subject_of_class(&class.name);
    let (arn, entry) = match &class.role {
        Ok(NodeRole::Found { arn, entry }) => (arn, entry),
        Ok(NodeRole::NoSuchRole(name)) => {
            let remedy = "Correct spec.role, or create the role with deploy/cloudformation or deploy/terraform";
            return findings.fail(TOPIC, subject, format!("IAM has no role {name}"), remedy);
        }
        Ok(NodeRole::NoSuchProfile(name)) => {
            let detail = format!("IAM has no instance profile {name} that holds a role");
            return findings.fail(TOPIC, subject, detail, "Correct spec.instanceProfile, or add the nodes' role to it");
        }
        Err(error) => return unanswered(TOPIC, &subject, error, findings),
    };
    let mode = match &survey.cluster {
        // Clusters from before access entries report no mode.
        Ok(cluster) => cluster.authentication_mode.as_deref().unwrap_or("CONFIG_MAP"),
        Err(error) => return unanswered(TOPIC, &subject, error, findings),
    };
    let role = Role {
        subject,
        arn,
        cluster_name: &survey.settings.cluster_name,
        region: &survey.region,
        is_windows: class.spec.family().is_windows(),
    };
    // An entry goes before a mapping of the same role.
    match (mode, entry) {
        ("CONFIG_MAP", _) => role.check_mapping(aws_auth, &role.add_mapping(), findings),
        (_, Err(error)) => unanswered(TOPIC, &role.subject, error, findings),
        (_, Ok(Some(kind))) => role.check_entry(kind, findings),
        ("API", Ok(None)) => {
            let detail = format!("{arn} has no access entry, so its nodes cannot join");
            findings.fail(TOPIC, &role.subject, detail, role.add_entry());
        }
        (_, Ok(None)) => role.check_mapping(aws_auth, &role.add_entry(), findings),
    }
}

impl Role<'_> {
    fn entry_type(&self) -> &'static str {
        if self.is_windows { "EC2_WINDOWS" } else { "EC2_LINUX" }
    }

    fn groups(&self) -> &'static [&'static str] {
        const GROUPS: [&str; 3] = ["system:bootstrappers", "system:nodes", "eks:kube-proxy-windows"];
        if self.is_windows { &GROUPS } else { &GROUPS[..2] }
    }

    /// `aws-auth` takes an ARN only without its path.
    fn arn_without_path(&self) -> String {
        let (account, name) = (self.arn.split('/').next(), self.arn.rsplit('/').next());
        format!("{}/{}", account.unwrap_or_default(), name.unwrap_or_default())
    }

    fn add_entry(&self) -> String {
        let (region, cluster, arn, kind) = (self.region, self.cluster_name, self.arn, self.entry_type());
        format!(
            "Run `aws eks create-access-entry --region {region} --cluster-name {cluster} --principal-arn {arn} \
             --type {kind}`"
        )
    }

    fn add_mapping(&self) -> String {
        let (arn, groups) = (self.arn_without_path(), self.groups().join(", "));
        format!(
            "In mapRoles of the ConfigMap kube-system/aws-auth, give rolearn {arn} the username \
             system:node:{{{{EC2PrivateDNSName}}}} and the groups {groups}"
        )
    }

    fn check_entry(&self, kind: &str, findings: &mut Findings) {
        let detail = format!("{} has an access entry of type {kind}", self.arn);
        // An entry for Windows has the groups of one for Linux too.
        if [self.entry_type(), "EC2_WINDOWS"].contains(&kind) {
            return findings.pass(TOPIC, &self.subject, detail);
        }
        let remedy = format!("Delete that entry, whose type cannot be changed. {}", self.add_entry());
        findings.fail(TOPIC, &self.subject, format!("{detail}, and its nodes need {}", self.entry_type()), remedy);
    }

    /// `if_absent` is the remedy for a role that is not mapped.
    fn check_mapping(&self, aws_auth: &AwsAuth, if_absent: &str, findings: &mut Findings) {
        let (subject, arn) = (&self.subject, self.arn_without_path());
        let text = match aws_auth {
            Ok(found) => found.as_ref().and_then(|it| it["data"]["mapRoles"].as_str()).unwrap_or_default(),
            Err(cause) => {
                return findings.unknown(
                    TOPIC,
                    subject,
                    cause,
                    "This check needs `get` on the ConfigMap kube-system/aws-auth",
                );
            }
        };
        let Ok(mappings) = serde_saphyr::from_str::<Option<Vec<Mapping>>>(text) else {
            return findings.fail(
                TOPIC,
                subject,
                "mapRoles in aws-auth is not a YAML list of roles",
                self.add_mapping(),
            );
        };
        let mappings = mappings.unwrap_or_default();
        // The authenticator ignores case, and takes the last of several.
        let find = |arn: &str| mappings.iter().rfind(|mapping| mapping.rolearn.eq_ignore_ascii_case(arn));
        let is_of_nodes = |mapping: &Mapping| {
            let has_groups =
                self.groups().iter().all(|group| mapping.groups.iter().flatten().any(|each| each == group));
            has_groups && mapping.username.as_deref().is_some_and(|name| name.starts_with("system:node:{{"))
        };
        match find(&arn) {
            Some(mapping) if is_of_nodes(mapping) => findings.pass(TOPIC, subject, format!("aws-auth maps {arn}")),
            Some(_) => {
                let detail = format!("aws-auth maps {arn}, but not to a node's username and groups");
                findings.fail(TOPIC, subject, detail, self.add_mapping());
            }
            None if find(self.arn).is_some() => {
                let detail = format!("aws-auth maps {} with its path, which never matches", self.arn);
                findings.fail(TOPIC, subject, detail, self.add_mapping());
            }
            None => {
                let detail = format!("{arn} has no access entry and is not in aws-auth, so its nodes cannot join");
                findings.fail(TOPIC, subject, detail, if_absent);
            }
        }
    }
}
