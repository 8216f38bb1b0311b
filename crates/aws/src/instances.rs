//! Finding, tagging and ending instances.

use std::collections::BTreeMap;

use dovetail_cloud::{Error, Presence, Target, Termination};
use dovetail_model::{Claim, Name, Network, keys};

use crate::api::{self, Aws, Filter, Instance, InstanceState, Tags};
use crate::fault::optional;
use crate::{Ec2, tags};

pub(crate) const NOT_ENDED: [&str; 5] = ["pending", "running", "stopping", "stopped", "shutting-down"];

/// By ID.
pub(crate) type Listing = BTreeMap<String, Instance>;

pub(crate) fn provider_id(zone: &str, id: &str) -> Name {
    format!("aws:///{zone}/{id}").into()
}

/// The zone and the instance's ID.
fn parse_provider_id(provider_id: &str) -> Result<(&str, &str), Error> {
    let parts = provider_id.strip_prefix("aws:///").and_then(|rest| rest.split_once('/'));
    let parts = parts.filter(|(_, id)| id.starts_with("i-"));
    parts.ok_or_else(|| Error::Unavailable(format!("{provider_id:?} is not the provider ID of an EC2 instance")))
}

/// An instance that EC2 put in an open reservation of its own accord was still bought on demand.
pub(crate) fn capacity_type(instance: &Instance) -> &'static str {
    let asked_for_it = instance.reservation_preference.as_deref() == Some("capacity-reservations-only");
    match instance.lifecycle.as_deref() {
        Some("spot") => keys::SPOT,
        Some("capacity-block" | "interruptible-capacity-reservation") => keys::RESERVED,
        _ if asked_for_it && instance.reservation_id.is_some() => keys::RESERVED,
        _ => keys::ON_DEMAND,
    }
}

/// EC2 leaves these out while it attaches or detaches an instance's interface.
fn network(instance: &Instance) -> Option<Network> {
    let Instance { subnet_id, security_group_ids: groups, .. } = instance;
    let network = || Network { subnet: subnet_id.into(), security_groups: groups.iter().map(Name::from).collect() };
    (!subnet_id.is_empty() && !groups.is_empty()).then(network)
}

impl<A: Aws> Ec2<A> {
    /// This cluster's instances that have not ended: all of them, or those with a claim's tag.
    pub(crate) async fn our_instances(&self, claim: Option<&str>) -> Result<Vec<Instance>, api::Error> {
        let cluster = &self.settings.cluster_name;
        let mut filters = vec![tags::filter(tags::CLUSTER, cluster), Filter::new("instance-state-name", NOT_ENDED)];
        filters.extend(claim.map(|claim| tags::filter(tags::CLAIM, claim)));
        let mut instances = self.aws.describe_instances(&filters).await?;
        instances.retain(|instance| {
            instance.state != InstanceState::Terminated
                && tags::is_ours(&instance.tags, cluster)
                && claim.is_none_or(|claim| tags::has(&instance.tags, tags::CLAIM, claim))
        });
        Ok(instances)
    }

    pub(crate) async fn list_instances(&self) -> Result<Vec<dovetail_model::Instance>, Error> {
        let found = self.our_instances(None).await?;
        let mut zones = self.zones.lock();
        for instance in &found {
            instance.zone_id.iter().for_each(|id| zones.learn(id, &instance.zone));
        }
        let shifted = zones.shifted(self.now());
        drop(zones);
        let mut listing = self.listing.lock();
        // EC2 may leave an impaired zone out of its answer.
        listing.retain(|_, instance| shifted.contains(&instance.zone));
        listing.extend(found.into_iter().map(|instance| (instance.id.clone(), instance)));
        let summary = |instance: &Instance| dovetail_model::Instance {
            provider_id: provider_id(&instance.zone, &instance.id),
            claim: instance.tags.get(tags::CLAIM).map(Name::from).unwrap_or_default(),
            labels: [
                (keys::INSTANCE_TYPE, instance.instance_type.as_str()),
                (keys::ZONE, &instance.zone),
                (keys::CAPACITY_TYPE, capacity_type(instance)),
            ]
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
            image: Some(instance.image_id.as_str().into()),
            launched: instance.launched,
            network: network(instance),
            ..Default::default()
        };
        Ok(listing.values().map(summary).collect())
    }

    pub(crate) async fn presence_of(&self, provider_id: &str) -> Result<Presence, Error> {
        let (zone, id) = parse_provider_id(provider_id)?;
        self.refuse_if_shifted(zone)?;
        Ok(match self.aws.describe_instance(id).await?.map(|instance| instance.state) {
            Some(InstanceState::Terminated) => Presence::Ended,
            Some(_) => Presence::Exists,
            None => Presence::Unknown,
        })
    }

    pub(crate) async fn end(&self, target: &Target) -> Result<Termination, Error> {
        let instances = match target {
            Target::ProviderId(provider_id) => {
                let (zone, id) = parse_provider_id(provider_id)?;
                self.refuse_if_shifted(zone)?;
                self.aws.describe_instance(id).await?.into_iter().collect()
            }
            Target::Claim { name, .. } => self.our_instances(Some(name)).await?,
        };
        let mut outcome = Termination::NotFound;
        for instance in &instances {
            let state = self.end_instance(instance).await?;
            if outcome != Termination::Begun {
                outcome = state;
            }
        }
        Ok(outcome)
    }

    async fn end_instance(&self, instance: &Instance) -> Result<Termination, Error> {
        let (Instance { id, tags, zone, .. }, cluster) = (instance, &self.settings.cluster_name);
        let state = match instance.state {
            InstanceState::Terminated | InstanceState::ShuttingDown => Some(instance.state),
            _ if !tags::is_owned_by(tags, cluster) && !tags::is_ours(tags, cluster) => {
                return Err(Error::Unavailable(format!(
                    "{id} lacks the tags of cluster {cluster}, so it is left alone"
                )));
            }
            _ => {
                self.refuse_if_shifted(zone)?;
                self.aws.terminate_instance(id).await.inspect_err(|_| self.count_failed_termination(zone))?
            }
        };
        // An instance that was just described and is unknown to TerminateInstances is new, not gone.
        Ok(if state == Some(InstanceState::Terminated) { Termination::Complete } else { Termination::Begun })
    }

    pub(crate) async fn restart(&self, provider_id: &str) -> Result<(), Error> {
        let (zone, id) = parse_provider_id(provider_id)?;
        self.refuse_if_shifted(zone)?;
        Ok(self.aws.reboot_instance(id).await?)
    }

    /// Adds only tags that are absent, and only those that the stock policy allows after creation.
    pub(crate) async fn name_instance(&self, claim: &Claim) -> Result<(), Error> {
        let (Some(provider_id), Some(node)) = (&claim.status.provider_id, &claim.status.node_name) else {
            return Ok(());
        };
        let (zone, id) = parse_provider_id(provider_id)?;
        self.refuse_if_shifted(zone)?;
        let Some(instance) = self.aws.describe_instance(id).await? else { return Ok(()) };
        let wanted = [
            (tags::NAME, node.as_str()),
            (tags::CLAIM, &claim.meta.name),
            (tags::CLUSTER, &self.settings.cluster_name),
        ];
        let absent = wanted.into_iter().filter(|(key, _)| !instance.tags.contains_key(*key));
        let absent: Tags = absent.map(|(key, value)| (key.into(), value.into())).collect();
        if !absent.is_empty() {
            optional(self.aws.create_tags(id, &absent).await)?;
        }
        Ok(())
    }

    fn refuse_if_shifted(&self, zone: &str) -> Result<(), Error> {
        match self.zones.lock().shifted(self.now()).contains(zone) {
            true => Err(Error::Unavailable(format!("instances in {zone} are left alone during its zonal shift"))),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_provider_ids_are_written_as_they_were_read() {
        let samples = ["aws:///us-east-1a/i-0123456789abcdef0", "aws:///us-west-2-lax-1b/i-1"];
        dovetail_fuzz::mutations(&samples, 3000, |text| match parse_provider_id(text) {
            Ok((zone, id)) => assert_eq!(provider_id(zone, id).as_str(), text),
            Err(_) => assert!(!samples.contains(&text)),
        });
    }
}
