//! Compares what a lookup finds with what Karpenter has put in a class's status. Nothing is written.

use std::collections::BTreeSet;

use dovetail_cloud::{ClusterFacts, Error, Lookup, Provider, Resolution};
use dovetail_model::Name;
use serde_json::Value;

use crate::api::{self, Aws};
use crate::fault::UNAUTHORIZED;
use crate::instances::provider_id;
use crate::{Class, Ec2};

/// The lists of the status that decide drift.
const LISTS: [&str; 4] = ["amis", "subnets", "securityGroups", "capacityReservations"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Difference {
    /// IAM denied the lookup of a part.
    Denied(String),
    /// A part could not be looked up for another reason, or nothing matches.
    Failed(String),
    /// This list of the status would change at once.
    AtOnce { list: &'static str, from: BTreeSet<String>, to: BTreeSet<String> },
    /// The alias now leads to other images. Karpenter's are kept for a day.
    Alias { from: BTreeSet<String>, to: BTreeSet<String> },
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
        let failed = reading.findings.iter().filter(|each| each.status != Some(true));
        let failed = failed.filter(|each| each.reason != "DependenciesNotReady");
        let mut differences: Vec<_> = failed
            .map(|it| {
                let cause = format!("{}: {}", it.kind, it.message);
                if it.reason == UNAUTHORIZED { Difference::Denied(cause) } else { Difference::Failed(cause) }
            })
            .collect();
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
