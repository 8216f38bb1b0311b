//! The takeover checks that ask AWS, with the user's credentials.

use std::collections::BTreeSet;

use dovetail_aws::{CLASS_KIND, Difference, Ec2};
use dovetail_cloud::{self as cloud, ClusterFacts};
use dovetail_model::counted;

use super::Settings;
use crate::checks::{Findings, Topic};
use crate::input::Input;

pub(super) async fn check(input: &Input, settings: &Settings, facts: &ClusterFacts, findings: &mut Findings) {
    let mut classes = input.definitions(CLASS_KIND.kind).peekable();
    if classes.peek().is_none() {
        return;
    }
    let of_aws = match &settings.aws {
        Ok(of_aws) => of_aws.clone(),
        Err(error) => return findings.unchecked(Topic::Aws, "AWS", error),
    };
    let ec2 = match dovetail_aws_sdk::Client::in_region(settings.region.clone()).await {
        Ok(client) => Ec2::new(client, of_aws),
        Err(error) => return findings.unchecked(Topic::Aws, "AWS", error),
    };
    match ec2.provider_ids().await {
        Err(error) if error.is_denied() => findings.blocks(Topic::Permission, "AWS", cloud::Error::from(error)),
        Err(error) => return findings.unchecked(Topic::Aws, "AWS", cloud::Error::from(error)),
        Ok(listed) => {
            let claims = input.cluster().claims().values().filter(|claim| claim.meta.deleting.is_none());
            let unlisted: Vec<_> =
                claims.filter_map(|it| it.status.provider_id.as_ref()).filter(|id| !listed.contains(*id)).collect();
            if let Some(first) = unlisted.first() {
                let detail = format!(
                    "EC2 lists none with this cluster's tags, such as {first}; check the name, region and account"
                );
                findings.blocks(Topic::Aws, format!("the instances of {}", counted(unlisted.len(), "claim")), detail);
            }
        }
    }
    for class in classes {
        let subject = format!("{} {}", CLASS_KIND.kind, class["metadata"]["name"].as_str().unwrap_or_default());
        match ec2.differences(class, facts).await {
            Ok(differences) => differences.into_iter().for_each(|each| add_finding(&subject, each, findings)),
            Err(error) => findings.unchecked(Topic::Aws, subject, error),
        }
    }
    let detail = "Dovetail needs none beyond Karpenter's stock policy. `dovetail doctor` tries them";
    findings.unchecked(Topic::Permission, "the rights to write to AWS", detail);
}

fn add_finding(subject: &str, difference: Difference, findings: &mut Findings) {
    let listed = |ids: BTreeSet<String>| if ids.is_empty() { "none".into() } else { Vec::from_iter(ids).join(", ") };
    match difference {
        Difference::Fault(fault) => {
            let topic = if fault.is_denied() { Topic::Permission } else { Topic::Aws };
            findings.blocks(topic, subject, fault.for_caller());
        }
        Difference::AtOnce { list, from, to } => {
            let detail = format!("status.{list} would go from {} to {}, and nodes may drift", listed(from), listed(to));
            findings.blocks(Topic::Aws, subject, detail);
        }
        Difference::Alias { from, to } => {
            let (from, to) = (listed(from), listed(to));
            let detail =
                format!("its alias now leads to {to}. Dovetail keeps {from} for 24 hours, and then nodes drift");
            findings.differs(Topic::Aws, subject, detail);
        }
    }
}
