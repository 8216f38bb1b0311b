//! The pods of removed nodes that are not simply evicted.

use std::fmt;

use dovetail_model::{Cause, Cluster, MachineId, Name, ObjectId, counted};
use dovetail_planner::{Forecast, PodHandling};
use serde::{Serialize, Serializer};

use super::names::{PodName, machine_name, workload};
use super::table::{MAX_ROWS, write_remainder};
use crate::output::table;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SpecialPods {
    pods_going_down: Vec<SpecialPod>,
    pods_starting_first: Vec<SpecialPod>,
    pods_awaited: Vec<SpecialPod>,
}

#[derive(Debug, Serialize)]
struct SpecialPod {
    #[serde(serialize_with = "pod_name")]
    pod: ObjectId,
    workload: String,
    node: Name,
    /// Why no successor can start first, for a pod that goes down.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

fn pod_name<S: Serializer>(pod: &ObjectId, serializer: S) -> Result<S::Ok, S::Error> {
    PodName(pod).serialize(serializer)
}

impl SpecialPods {
    pub(crate) fn new(
        cluster: &Cluster,
        forecast: &Forecast,
        removals: impl IntoIterator<Item = (MachineId, Cause)>,
    ) -> Self {
        let mut special = Self::default();
        for (machine, id, handling) in forecast.special_pods(removals) {
            // A CapacityBuffer's placeholder exists only in the forecast.
            let Some(pod) = cluster.pods().get(&id) else { continue };
            let (list, reason) = match handling {
                PodHandling::GoesDown(why) => (&mut special.pods_going_down, Some(why.to_string())),
                PodHandling::StartsFirst => (&mut special.pods_starting_first, None),
                PodHandling::IsAwaited => (&mut special.pods_awaited, None),
            };
            let (workload, node) = (workload(cluster, pod), machine_name(cluster, &machine));
            list.push(SpecialPod { pod: id, workload, node, reason });
        }
        special
    }

    pub(super) fn awaited(&self) -> impl Iterator<Item = &ObjectId> {
        self.pods_awaited.iter().map(|each| &each.pod)
    }
}

/// The pods that harm a workload or delay a node are all named. Of those that start first, one is.
impl fmt::Display for SpecialPods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pods_going_down: down, pods_starting_first: first, pods_awaited: awaited } = self;
        if !down.is_empty() {
            let pods = counted(down.len(), "pod");
            writeln!(f, "\nThe move of {pods} leaves a workload with no Ready pod until a successor is Ready.\n")?;
            let rows = down.iter().take(MAX_ROWS).map(|SpecialPod { pod, node, reason, .. }| {
                [pod.to_string(), node.to_string(), reason.clone().unwrap_or_default()]
            });
            writeln!(f, "{}", table(["GOES DOWN", "NODE", "WHY NO SUCCESSOR STARTS FIRST"], rows))?;
            write_remainder(f, down.len())?;
        }
        if !awaited.is_empty() {
            let pods = counted(awaited.len(), "pod");
            writeln!(f, "\nDraining waits for {pods} to end, up to the node's expiry or terminationGracePeriod.\n")?;
            let rows = awaited
                .iter()
                .take(MAX_ROWS)
                .map(|SpecialPod { pod, node, workload, .. }| [pod.to_string(), node.to_string(), workload.clone()]);
            writeln!(f, "{}", table(["AWAITED", "NODE", "WORKLOAD"], rows))?;
            write_remainder(f, awaited.len())?;
        }
        match &first[..] {
            [] => Ok(()),
            [only] => writeln!(f, "\nPod {} is evicted only once its successor is Ready.", only.pod),
            [one, ..] => {
                let pods = counted(first.len(), "pod");
                writeln!(f, "\n{pods}, such as {}, are evicted only once their successors are Ready.", one.pod)
            }
        }
    }
}
