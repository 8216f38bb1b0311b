//! Looking up subnets, security groups and the placement group.

use std::collections::BTreeMap;

use dovetail_api::ec2::Spec;
use dovetail_aws_catalog::PlacementGroup;
use jiff::Timestamp;

use super::lookup::is_fresh;
use super::selectors::{self, given, nothing_matches};
use crate::api::{Aws, SecurityGroup, Subnet};
use crate::fault::{Fault, optional};
use crate::{Class, Ec2};

#[derive(Debug, Clone)]
pub(crate) struct Subnets {
    /// By ID, so that the status does not change with their free addresses.
    pub list: Vec<Subnet>,
    read: Timestamp,
}

impl<A: Aws> Ec2<A> {
    pub(super) async fn find_subnets(&self, spec: &Spec, previous: Option<&Class>) -> Result<Subnets, Fault> {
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
        self.addresses.lock().observe(&list, now);
        self.zones.lock().learn_from(&list);
        Ok(Subnets { list, read: now })
    }

    /// EC2 may leave an impaired zone out of its offerings.
    pub(super) fn bare_zone(&self, subnets: &Subnets) -> Option<String> {
        let inventory = self.region.inventory();
        let bare = subnets.list.iter().find(|subnet| !inventory.offered.contains_key(subnet.zone.as_str()))?;
        Some(format!("EC2 lists no instance types in {}", bare.zone))
    }

    pub(super) async fn find_security_groups(&self, spec: &Spec) -> Result<Vec<SecurityGroup>, Fault> {
        let queries = selectors::security_groups(&spec.security_group_selector_terms);
        let mut by_id = BTreeMap::new();
        for query in &queries {
            let found = self.aws.describe_security_groups(&query.filters).await?.into_iter();
            by_id.extend(found.filter(|each| query.admits(&each.tags)).map(|each| (each.id.clone(), each)));
        }
        if by_id.is_empty() {
            return Err(nothing_matches("SecurityGroupsNotFound", "security group", self.aws.region(), &queries));
        }
        Ok(by_id.into_values().collect())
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
