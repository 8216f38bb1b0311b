//! Looking up subnets, security groups and the placement group.

use std::collections::BTreeMap;

use dovetail_api::ec2::Spec;
use dovetail_aws_catalog::PlacementGroup;
use jiff::Timestamp;

use super::lookup::is_fresh;
use super::selectors::{self, given, nothing_matches};
use crate::api::{Aws, Filter, SecurityGroup, Subnet};
use crate::fault::{Fault, optional};
use crate::{Class, Ec2};

/// The VPC CNI discovers a subnet by this tag, unless its value is 0.
const CNI_ROLE: &str = "kubernetes.io/role/cni";
/// With a cluster's name after it, this tag keeps other clusters out of such a subnet.
const CNI_CLUSTER: &str = "cni.networking.k8s.aws/cluster/";

#[derive(Debug, Clone)]
pub(crate) struct Subnets {
    /// By ID, so that the status does not change with their free addresses.
    pub list: Vec<Subnet>,
    /// Other subnets, from which the VPC CNI also gives pods their addresses.
    pub for_pods: Vec<Subnet>,
    read: Timestamp,
}

#[derive(Debug, Clone)]
pub(crate) struct SecurityGroups {
    pub list: Vec<SecurityGroup>,
    read: Timestamp,
}

impl<A: Aws> Ec2<A> {
    pub(crate) async fn find_subnets(&self, spec: &Spec, previous: Option<&Class>) -> Result<Subnets, Fault> {
        let now = self.now();
        if let Some(previous) = previous
            && previous.spec.subnet_selector_terms == spec.subnet_selector_terms
            && is_fresh(previous.subnets.read, self.settings.subnet_refresh_interval, now)
        {
            return Ok(previous.subnets.clone());
        }
        let queries = selectors::subnets(&spec.subnet_selector_terms);
        let mut by_id = BTreeMap::new();
        for query in &queries {
            let found = self.aws.describe_subnets(&query.filters).await?.into_iter();
            by_id.extend(found.filter(|each| query.admits(&each.tags)).map(|each| (each.id.clone(), each)));
        }
        let list: Vec<_> = by_id.into_values().collect();
        if list.is_empty() {
            return Err(nothing_matches("SubnetsNotFound", "subnet", self.aws.region(), &queries));
        }
        let for_pods = self.find_pod_subnets(&list).await?;
        self.addresses.lock().observe(&list, now);
        self.addresses.lock().observe(&for_pods, now);
        self.zones.lock().learn_from(&list);
        Ok(Subnets { list, for_pods, read: now })
    }

    async fn find_pod_subnets(&self, of_nodes: &[Subnet]) -> Result<Vec<Subnet>, Fault> {
        let mut found = self.aws.describe_subnets(&[Filter::new("tag-key", [CNI_ROLE])]).await?;
        found.retain(|subnet| {
            let clusters: Vec<_> = subnet.tags.keys().filter_map(|key| key.strip_prefix(CNI_CLUSTER)).collect();
            subnet.tags.get(CNI_ROLE).is_some_and(|value| value != "0")
                && (clusters.is_empty() || clusters.contains(&self.settings.cluster_name.as_str()))
                && of_nodes.iter().any(|own| own.vpc_id == subnet.vpc_id)
                && of_nodes.iter().all(|own| own.id != subnet.id)
        });
        Ok(found)
    }

    /// EC2 may leave an impaired zone out of its offerings.
    pub(super) fn bare_zone(&self, subnets: &Subnets) -> Option<String> {
        let inventory = self.region.inventory();
        let bare = subnets.list.iter().find(|subnet| !inventory.offered.contains_key(subnet.zone.as_str()))?;
        Some(format!("EC2 lists no instance types in {}", bare.zone))
    }

    pub(crate) async fn find_security_groups(
        &self,
        spec: &Spec,
        previous: Option<&Class>,
    ) -> Result<SecurityGroups, Fault> {
        if let Some(previous) = previous
            && previous.spec.security_group_selector_terms == spec.security_group_selector_terms
            && is_fresh(previous.security_groups.read, self.settings.security_group_refresh_interval, self.now())
        {
            return Ok(previous.security_groups.clone());
        }
        let queries = selectors::security_groups(&spec.security_group_selector_terms);
        let mut by_id = BTreeMap::new();
        for query in &queries {
            let found = self.aws.describe_security_groups(&query.filters).await?.into_iter();
            by_id.extend(found.filter(|each| query.admits(&each.tags)).map(|each| (each.id.clone(), each)));
        }
        if by_id.is_empty() {
            return Err(nothing_matches("SecurityGroupsNotFound", "security group", self.aws.region(), &queries));
        }
        Ok(SecurityGroups { list: by_id.into_values().collect(), read: self.now() })
    }

    pub(super) async fn find_placement_group(&self, spec: &Spec) -> Result<Option<PlacementGroup>, Fault> {
        let Some(selector) = &spec.placement_group_selector else { return Ok(None) };
        let (ids, names, sought) = match (given(&selector.id), given(&selector.name)) {
            (Some(id), _) => (vec![id.to_owned()], Vec::new(), format!("the ID {id}")),
            (None, Some(name)) => (Vec::new(), vec![name.to_owned()], format!("the name {name:?}")),
            (None, None) => return Ok(None),
        };
        let found = optional(self.aws.describe_placement_groups(&ids, &names).await)?.unwrap_or_default();
        let Some(group) = found.into_iter().find(|group| group.state == "available") else {
            let message = format!("no available placement group in {} has {sought}", self.aws.region());
            return Err(Fault::Absent { reason: "PlacementGroupNotFound", message });
        };
        let unknown = |message| Fault::Refused { reason: "PlacementGroupResolutionFailed", message };
        let strategy = group.strategy.parse().map_err(unknown)?;
        Ok(Some(PlacementGroup { id: group.id.into(), strategy, partitions: group.partition_count }))
    }
}
