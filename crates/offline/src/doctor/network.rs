//! A class's subnets and security groups.

use std::collections::BTreeSet;

use dovetail_aws::api::{Instance, Subnet};
use dovetail_aws::doctor::{ClassSurvey, Survey, TRIAL_KEY};
use dovetail_model::{Cluster, counted};

use super::{subject_of_class, unanswered};
use crate::checks::{Findings, Severity, Topic};

/// Under the VPC CNI, a full m5.large holds 30 addresses. A zone should have room for two such nodes.
const FEW_WITH_PODS: u32 = 60;
const FEW_WITHOUT_PODS: u32 = 8;

fn listed<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(items).join(", ")
}

pub(super) fn check_subnets(class: &ClassSurvey, survey: &Survey, findings: &mut Findings) {
    const MORE: &str = "Free some addresses, or add a subnet in that zone to spec.subnetSelectorTerms";
    if class.subnets.is_empty() {
        return;
    }
    let subject = subject_of_class(&class.name);
    let zones: BTreeSet<_> = class.subnets.iter().map(|subnet| subnet.zone.as_str()).collect();
    // A node takes all its addresses from one subnet.
    let room = |subnets: &[Subnet], zone: &str| {
        let in_zone = subnets.iter().filter(|subnet| subnet.zone == zone);
        in_zone.map(|subnet| if subnet.ipv6_only { u32::MAX } else { subnet.free_addresses }).max().unwrap_or(0)
    };
    let holds_pods = |zone| class.pods_share_subnet && room(&class.pod_subnets, zone) < FEW_WITH_PODS;
    let is_full = |zone| room(&class.subnets, zone) < 1 + u32::from(holds_pods(zone));
    let describe = |subnet: &Subnet| match subnet.ipv6_only {
        true => format!("{} in {} has only IPv6", subnet.id, subnet.zone),
        false => format!("{} in {} has {} free", subnet.id, subnet.zone, subnet.free_addresses),
    };
    let in_zones = |is_wanted: &dyn Fn(&str) -> bool| {
        class.subnets.iter().filter(|subnet| is_wanted(&subnet.zone)).map(describe).collect::<Vec<_>>().join(", ")
    };
    findings.or_pass(Topic::Subnet, &subject, format!("there are addresses: {}", in_zones(&|_| true)), |findings| {
        let if_full = if zones.iter().all(|&zone| is_full(zone)) { Severity::Failed } else { Severity::Warning };
        for &zone in &zones {
            let subnets = in_zones(&|each| each == zone);
            if is_full(zone) {
                findings.add(if_full, Topic::Subnet, &subject, format!("no node fits in {zone}: {subnets}"), MORE);
            } else if room(&class.subnets, zone) < if holds_pods(zone) { FEW_WITH_PODS } else { FEW_WITHOUT_PODS } {
                findings.warn(Topic::Subnet, &subject, format!("{zone} is short of addresses: {subnets}"), MORE);
            }
        }
        check_vpc(class, survey, findings);
    });
}

fn check_vpc(class: &ClassSurvey, survey: &Survey, findings: &mut Findings) {
    const REMEDY: &str = "Narrow the class's selector terms to the cluster's VPC";
    let subject = subject_of_class(&class.name);
    let of_groups = class.security_groups.iter().map(|group| group.vpc_id.as_str());
    let vpcs: BTreeSet<_> = class.subnets.iter().map(|subnet| subnet.vpc_id.as_str()).chain(of_groups).collect();
    let of_cluster = survey.cluster.as_ref().ok().and_then(|cluster| cluster.vpc_id.as_deref());
    if vpcs.len() > 1 {
        let detail = format!("its subnets and security groups are in several VPCs, so launches fail: {}", listed(vpcs));
        findings.fail(Topic::Subnet, subject, detail, REMEDY);
    } else if let Some(vpc) = of_cluster.filter(|vpc| !vpcs.contains(vpc)) {
        let detail = format!("its subnets are in {}, and the cluster is in {vpc}", listed(vpcs));
        findings.warn(Topic::Subnet, subject, detail, REMEDY);
    }
}

pub(super) fn check_security_groups(class: &ClassSurvey, survey: &Survey, cluster: &Cluster, findings: &mut Findings) {
    if class.security_groups.is_empty() {
        return;
    }
    let (topic, subject) = (Topic::SecurityGroup, subject_of_class(&class.name));
    let key = format!("kubernetes.io/cluster/{}", survey.settings.cluster_name);
    let tagged: Vec<_> =
        class.security_groups.iter().filter(|it| it.tags.contains_key(&key)).map(|it| &*it.id).collect();
    if tagged.len() > 1 {
        let detail = format!(
            "{} all have the tag {key}, and the AWS Load Balancer Controller refuses a node with more than one such group",
            listed(tagged)
        );
        findings.warn(topic, &subject, detail, "Select only one of them in spec.securityGroupSelectorTerms");
    }
    let instances = match &survey.instances {
        Ok(instances) => instances,
        Err(error) => return unanswered(topic, &subject, error, findings),
    };
    let ids = cluster.nodes().values().filter_map(|node| node.provider_id.as_deref()?.rsplit('/').next());
    let ids: BTreeSet<_> = ids.collect();
    let is_node = |it: &&Instance| ids.contains(it.id.as_str()) && !it.tags.contains_key(TRIAL_KEY);
    let nodes: Vec<_> = instances.iter().filter(is_node).filter(|it| !it.security_group_ids.is_empty()).collect();
    compare_with_nodes(class, &nodes, findings);
}

/// The groups' rules are not read. Nodes that share a group are taken to reach each other, as under EKS's own group.
fn compare_with_nodes(class: &ClassSurvey, nodes: &[&Instance], findings: &mut Findings) {
    let (topic, subject) = (Topic::SecurityGroup, subject_of_class(&class.name));
    let ours: BTreeSet<_> = class.security_groups.iter().map(|group| group.id.as_str()).collect();
    let Some(first) = nodes.first() else {
        let remedy = "Make sure that the groups admit the control plane, and reach CoreDNS's pods";
        return findings.unknown(topic, subject, "no node on EC2 was found to compare its groups with", remedy);
    };
    let apart: Vec<_> = nodes.iter().filter(|node| groups_of(node).all(|id| !ours.contains(id))).collect();
    let is_everywhere = |id: &&str| nodes.iter().all(|node| groups_of(node).any(|each| each == *id));
    let lacking: Vec<_> = groups_of(first).filter(|id| !ours.contains(id)).filter(is_everywhere).collect();
    let add = |ids: String| {
        format!("Add {ids} to spec.securityGroupSelectorTerms, unless rules already admit the class's groups")
    };
    if let Some(node) = apart.first() {
        let (count, id) = (counted(apart.len(), "existing node"), &node.id);
        let detail =
            format!("it shares no group with {count}, such as {id}, so pods may not reach CoreDNS or each other");
        findings.warn(topic, subject, detail, add(listed(groups_of(node))));
    } else if !lacking.is_empty() {
        let lacking = listed(lacking);
        findings.warn(
            topic,
            subject,
            format!("it lacks {lacking}, which every existing node has"),
            add(lacking.clone()),
        );
    } else {
        let count = counted(nodes.len(), "existing node");
        findings.pass(topic, subject, format!("its groups {} match those of {count}", listed(ours)));
    }
}

fn groups_of(instance: &Instance) -> impl Iterator<Item = &str> {
    instance.security_group_ids.iter().map(String::as_str)
}
