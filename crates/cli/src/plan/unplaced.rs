//! The pods that a plan has no place for, and what would give them one.

use std::collections::BTreeMap;
use std::fmt;

use dovetail_model::{Cluster, Name, Plan, UnschedulableReason, VolumeProblem};
use serde::Serialize;

use super::names::{PodName, workload};

/// The pods of one workload that have no place, for one reason.
#[derive(Debug, Serialize)]
pub(super) struct Unplaced<'a> {
    pub(super) workload: String,
    pub(super) pods: Vec<PodName<'a>>,
    reason: String,
    pub(super) causes: Vec<Obstacle>,
}

/// Why one pool cannot help or, with no pool, why none can.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Obstacle {
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<Name>,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remedy: Option<String>,
}

pub(super) fn unplaced<'a>(cluster: &Cluster, plan: &'a Plan) -> Vec<Unplaced<'a>> {
    let mut groups: BTreeMap<(String, String), (&UnschedulableReason, Vec<PodName<'_>>)> = BTreeMap::new();
    for dovetail_model::Unplaced { pods, reason } in &plan.unplaced {
        let text = reason.to_string();
        for pod in pods {
            groups
                .entry((workload(cluster, pod), text.clone()))
                .or_insert((reason, Vec::new()))
                .1
                .push(PodName(&pod.id));
        }
    }
    let groups = groups.into_iter().map(|((workload, text), (reason, mut pods))| {
        pods.sort();
        Unplaced { workload, pods, reason: text, causes: obstacles(reason) }
    });
    groups.collect()
}

pub(crate) fn obstacles(reason: &UnschedulableReason) -> Vec<Obstacle> {
    let remedy = match reason {
        UnschedulableReason::Pools(verdicts) if !verdicts.is_empty() => {
            let obstacles = verdicts.iter().map(|verdict| Obstacle {
                pool: Some(verdict.pool.clone()),
                reason: verdict.to_string(),
                remedy: verdict.decisive().map(|refusal| refusal.remedy()),
            });
            return obstacles.collect();
        }
        UnschedulableReason::Pools(_) => Some("add a NodePool"),
        UnschedulableReason::Unreadable(_) => Some("correct that field"),
        UnschedulableReason::Gang(_) => Some("make room for the whole gang, or lower its minimum"),
        UnschedulableReason::Volume(VolumeProblem::MissingClaim(_)) => Some("add the claim"),
        UnschedulableReason::Volume(VolumeProblem::MissingVolume(_)) => Some("add the PersistentVolume"),
        UnschedulableReason::Volume(VolumeProblem::Unbound(_)) => {
            Some("add a StorageClass with volumeBindingMode: WaitForFirstConsumer, or bind the claim")
        }
        _ => None,
    };
    vec![Obstacle { pool: None, reason: reason.to_string(), remedy: remedy.map(str::to_owned) }]
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {}", self.reason)?;
        self.remedy.iter().try_for_each(|remedy| writeln!(f, "    to fix: {remedy}"))
    }
}
