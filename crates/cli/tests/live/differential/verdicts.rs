//! Pod by pod and node by node, Dovetail allows exactly what the scheduler allows.

use anyhow::{Context, Result};
use dovetail_model::{Cluster, FilterFailure, UnschedulableReason, keys};
use serde_json::Value;

use super::Findings;
use super::oracle::{Oracle, id};

/// What [`kind`] must have said at least once for a run to count.
pub(super) const KINDS: [&str; 18] = [
    "allowed",
    "refused: affinity",
    "refused: another pod's anti-affinity",
    "refused: anti-affinity",
    "refused: attach limit",
    "refused: cordon",
    "refused: host port",
    "refused: node affinity",
    "refused: spread",
    "refused: taint",
    "refused: too little cpu",
    "refused: too little ephemeral-storage",
    "refused: too little example.com/gpu",
    "refused: too little hugepages-2Mi",
    "refused: too little memory",
    "refused: too little pods",
    "refused: unusable volume claim",
    "refused: volume affinity",
];

pub(super) async fn compare(
    cluster: &Cluster,
    probes: &[Value],
    oracle: &mut Oracle<'_>,
    findings: &mut Findings,
) -> Result<()> {
    for probe in probes {
        let pod = cluster.pods().get(&id(probe)).context("a probe was not read back")?;
        let (feasible, account) = oracle.feasible_nodes(&pod.id).await?;
        let verdicts = dovetail_solver::machine_verdicts(cluster, pod);
        for node in cluster.nodes().keys() {
            let verdict = verdicts.as_ref().map(|verdicts| verdicts.iter().find(|(id, _)| id.to_string() == *node));
            let (kind, ours) = match verdict {
                Ok(Some((_, None))) => ("allowed".to_owned(), None),
                Ok(Some((_, Some(refusal)))) => (format!("refused: {}", kind(refusal)), Some(refusal.to_string())),
                Err(UnschedulableReason::Volume(problem)) => {
                    ("refused: unusable volume claim".to_owned(), Some(problem.to_string()))
                }
                _ => anyhow::bail!("there is no verdict on {} for {node}: {verdicts:?}", pod.id),
            };
            findings.count(kind);
            match (ours, feasible.contains(node.as_str())) {
                (Some(why), true) => {
                    findings.disagree(format!("only the scheduler allows {} on {node}: {why}", pod.id))
                }
                (None, false) => findings.disagree(format!("only Dovetail allows {} on {node}: {account}", pod.id)),
                _ => {}
            }
        }
    }
    Ok(())
}

fn kind(refusal: &FilterFailure) -> String {
    match refusal {
        FilterFailure::Resources { resource, .. } => return format!("too little {resource}"),
        FilterFailure::Taint(taint) if taint.key == keys::UNSCHEDULABLE_TAINT => "cordon",
        FilterFailure::Taint(_) => "taint",
        FilterFailure::NodeAffinity(_) => "node affinity",
        FilterFailure::VolumeAffinity(_) => "volume affinity",
        FilterFailure::HostPort(_) => "host port",
        FilterFailure::AttachLimit { .. } => "attach limit",
        FilterFailure::Spread { .. } => "spread",
        FilterFailure::Affinity { .. } => "affinity",
        FilterFailure::AntiAffinity { .. } => "anti-affinity",
        FilterFailure::ExistingPodAntiAffinity { .. } => "another pod's anti-affinity",
        other => return other.to_string(),
    }
    .to_owned()
}
