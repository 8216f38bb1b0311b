//! How the last wave has turned out so far.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, Machine, Pod, Pool, SignedDuration, Timestamp};

use super::record::{Halt, HaltReason, Rollout, owner_hash};
use crate::drift;
use crate::time::{after, seconds};

/// The API server's clock, which dates pods, may be behind ours.
const SKEW: SignedDuration = seconds(5);
/// A pod that is made later than this after a wave is not that wave's, unless its workload has no better one.
const AFTERMATH: SignedDuration = seconds(30);

pub(super) struct Health {
    /// What the rollout halts for, should it last.
    pub(super) trouble: Option<Halt>,
    /// A new pod is Ready on a node that shows what the pool launches now.
    pub(super) has_proof: bool,
}

#[derive(Default)]
struct Workload<'a> {
    has_ready_pod: bool,
    oldest_unready: Option<&'a Pod>,
}

pub(super) fn of(cluster: &Cluster, pool: &Pool, rollout: &Rollout) -> Health {
    let since = after(rollout.began, -SKEW);
    let is_new = |pod: &&Pod| pod.created >= since && pod.deleting.is_none() && pod.is_movable();
    let shows_spec = |machine: &Machine<'_>| {
        machine.pool() == Some(&pool.meta.name) || machine.claim.is_some_and(|claim| claim.meta.created >= since)
    };
    let mut pods: Vec<&Pod> = cluster.unbound_pods().map(|pod| &**pod).filter(is_new).collect();
    let mut has_proof = false;
    for machine in cluster.machines().filter(|machine| !machine.is_deleting() && drift::recorded(machine).is_none()) {
        let before = pods.len();
        pods.extend(
            machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node)).map(|pod| &**pod).filter(is_new),
        );
        has_proof |= shows_spec(&machine) && pods[before..].iter().any(|pod| pod.ready);
    }
    let mut workloads = BTreeMap::<_, Workload<'_>>::new();
    for pod in pods.into_iter().filter(|pod| rollout.watches(pod)) {
        let workload = workloads.entry(owner_hash(pod)).or_default();
        workload.has_ready_pod |= pod.ready;
        if !pod.ready && workload.oldest_unready.is_none_or(|oldest| pod.created < oldest.created) {
            workload.oldest_unready = Some(pod);
        }
    }
    let until = rollout.ended.map_or(Timestamp::MAX, |ended| after(ended, AFTERMATH));
    let ailing =
        |each: &Workload<'_>| each.oldest_unready.is_some_and(|pod| pod.created <= until || !each.has_ready_pod);
    let ailing: Vec<_> =
        workloads.values().filter(|each| ailing(each)).filter_map(|each| each.oldest_unready).collect();
    Health { trouble: missing_replica(cluster, pool, since).or_else(|| unready(&ailing)), has_proof }
}

/// A static pool that deletes first buys its successors outside any move.
fn missing_replica(cluster: &Cluster, pool: &Pool, since: Timestamp) -> Option<Halt> {
    let replicas = pool.replicas?;
    let machines = || cluster.machines().filter(|it| it.pool() == Some(&pool.meta.name) && !it.is_deleting());
    let joined = machines().filter(|machine| !machine.is_starting()).count();
    let late = machines().filter(Machine::is_starting).filter_map(|it| it.claim).find(|it| it.meta.created >= since);
    let which = late.map_or(String::new(), |claim| format!(", and {} has not joined", claim.meta.name));
    ((joined as i64) < replicas).then(|| Halt {
        reason: HaltReason::NodesFailedToJoin,
        evidence: format!("the pool has {joined} of {replicas} nodes{which}"),
    })
}

fn unready(pods: &[&Pod]) -> Option<Halt> {
    let pod = pods.iter().min_by_key(|pod| &pod.id)?;
    let place = pod.node.as_ref().map_or("has found no node".into(), |node| format!("is not Ready on node {node}"));
    let owner = pod.owner.as_ref().map_or(String::new(), |owner| format!("{} {}", owner.kind, owner.name));
    let others = match pods.len() - 1 {
        0 => String::new(),
        1 => "; so it is with 1 other workload".into(),
        count => format!("; so it is with {count} other workloads"),
    };
    let evidence = format!("pod {} {place}, though {owner} was Ready before it was moved{others}", pod.id);
    Some(Halt { reason: HaltReason::PodsNotReady, evidence })
}
