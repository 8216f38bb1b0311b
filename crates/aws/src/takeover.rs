//! Compares what a lookup finds with what Karpenter has put in a class's status. Nothing is written.

use std::collections::BTreeSet;

use dovetail_cloud::{ClusterFacts, Error, Lookup, Provider, ProviderCondition, Resolution};
use dovetail_model::Name;
use serde_json::Value;

use crate::api::{self, Aws};
use crate::fault::{CONTROLLER, UNAUTHORIZED};
use crate::instances::provider_id;
use crate::{Class, Ec2};

/// The lists of the status that decide drift.
const LISTS: [&str; 4] = ["amis", "subnets", "securityGroups", "capacityReservations"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Difference {
    Fault(LookupFault),
    /// This list of the status would change at once.
    AtOnce {
        list: &'static str,
        from: BTreeSet<String>,
        to: BTreeSet<String>,
    },
    /// The alias now leads to other images. Karpenter's are kept for a day.
    Alias {
        from: BTreeSet<String>,
        to: BTreeSet<String>,
    },
}

/// A condition of a class that does not hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LookupFault(pub ProviderCondition);

impl LookupFault {
    pub fn is_denied(&self) -> bool {
        self.0.reason == UNAUTHORIZED
    }

    /// Worded for a command, which has the user's credentials and not the controller's.
    pub fn for_caller(&self) -> String {
        format!("{}: {}", self.0.kind, self.0.message.replace(CONTROLLER, "the caller"))
    }
}

/// Leaves out a condition that only waits for the others.
pub(crate) fn faults_of(conditions: &[ProviderCondition]) -> Vec<LookupFault> {
    let failed = conditions.iter().filter(|each| each.status != Some(true) && each.reason != "DependenciesNotReady");
    failed.cloned().map(LookupFault).collect()
}

impl<A: Aws> Ec2<A> {
    /// The provider IDs of the instances that have this cluster's tags.
    pub async fn provider_ids(&self) -> Result<BTreeSet<Name>, api::Error> {
        let instances = self.our_instances(None).await?;
        Ok(instances.iter().map(|instance| provider_id(&instance.zone, &instance.id)).collect())
    }

    pub async fn differences(&self, class: &Value, cluster: &ClusterFacts) -> Result<Vec<Difference>, Error> {
        let read = async |class: &Value| {
            self.resolve(Lookup { json: &class.to_string(), previous: None, cluster, read_only: true }).await
        };
        let found =
            |reading: &Resolution<Class>, list| ids(reading.status.as_ref().and_then(|status| status.get(list)));
        let reading = read(class).await?;
        let mut differences: Vec<_> = faults_of(&reading.findings).into_iter().map(Difference::Fault).collect();
        for list in LISTS {
            let (from, to) = (ids(class["status"].get(list)), found(&reading, list));
            differences.extend((from != to).then_some(Difference::AtOnce { list, from, to }));
        }
        let mut afresh = class.clone();
        afresh["status"]["amis"] = Value::Null;
        let (from, to) = (found(&reading, "amis"), found(&read(&afresh).await?, "amis"));
        differences.extend((from != to && !to.is_empty()).then_some(Difference::Alias { from, to }));
        Ok(differences)
    }
}

fn ids(list: Option<&Value>) -> BTreeSet<String> {
    list.and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(|each| each["id"].as_str().map(Into::into))
        .collect()
}
