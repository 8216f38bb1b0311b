//! Leaving a cluster as Karpenter expects to find it. No controller runs meanwhile.

use std::collections::BTreeMap;

use dovetail_model::{Claim, ClassHash, Cluster, DisruptionReason, ExpectedLabels, LabelSource, Machine, Name, Pool};
use dovetail_model::{Timestamp, keys};

use crate::conditions::{DISRUPTION_REASON, REGISTERED};
use crate::disruption::rollout::HALTED;
use crate::disruption::{EffectivePolicy, Rollout, allowance, is_replacement};
use crate::draft::{ClaimDraft, NodeDraft, has_taint};
use crate::lifecycle::expiry;
use crate::{MetaPatch, Request, drift_of, steering};

/// What a simulated machine's provider ID begins with. Until its Node exists, it lives in its controller's memory.
const SIMULATED: &str = "kwok://";

/// The next write for each object. Ask again once they are done, until there are none.
///
/// A pool keeps the record of its rollout, so that a halt still holds if Dovetail comes back.
pub fn hand_back(cluster: &Cluster, now: Timestamp) -> Vec<Request> {
    let has_pending = cluster.unbound_pods().any(|pod| pod.is_provisionable());
    let mut writes = Vec::new();
    for machine in cluster.machines().filter(|machine| !machine.is_unreadable()) {
        let is_done_for = !machine.is_deleting() && is_done_for(cluster, &machine, has_pending);
        let stays = !machine.is_deleting() && !is_done_for;
        if let Some(mut node) = machine.node.map(NodeDraft::new) {
            steering::lift_all(&mut node);
            if stays && machine.claim.is_some() {
                node.untaint(keys::DISRUPTED_TAINT);
            }
            writes.extend(node.into_write());
        }
        if let Some(seen) = machine.claim.filter(|_| !machine.is_deleting()) {
            let mut claim = ClaimDraft::new(seen, now);
            claim.delete = is_done_for;
            claim.wanted.planned_pods.clear();
            claim.wanted.meta.annotations.retain(|key, _| ![keys::MOVE, keys::BUFFER_ROOM].contains(&key.as_str()));
            claim.conditions().clear(DISRUPTION_REASON);
            if let Some(pool) = seen.pool().and_then(|pool| cluster.pools.get(pool)) {
                add_required_labels(pool, &machine, &mut claim.wanted);
            }
            writes.extend(claim.into_write());
        }
    }
    for pool in cluster.pools.values().filter(|pool| pool.status.conditions.get(HALTED).is_some()) {
        let mut status = pool.status.clone();
        status.conditions.0.retain(|condition| condition.kind != HALTED);
        writes.push(Request::SetPoolStatus { pool: (&pool.meta).into(), status });
    }
    // Its absence is how the next takeover is told from a restart.
    for class in cluster.classes.values().filter(|class| class.meta.annotations.contains_key(ClassHash::FIELDS)) {
        let meta = MetaPatch { annotations: [(ClassHash::FIELDS.into(), None)].into(), ..MetaPatch::default() };
        writes.push(Request::PatchClass { class: (&class.meta).into(), meta });
    }
    writes
}

/// A source that has been drained, a replacement that no pod has a use for, or a machine that no longer exists.
fn is_done_for(cluster: &Cluster, machine: &Machine<'_>, has_pending: bool) -> bool {
    let Some(claim) = machine.claim else { return false };
    let is_simulated = claim.status.provider_id.as_ref().is_some_and(|id| id.starts_with(SIMULATED));
    if is_simulated && machine.node.is_none() && !claim.status.conditions.is_true(REGISTERED) {
        return true;
    }
    let mut pods = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
    if pods.any(|pod| pod.is_movable()) || crate::blocker(cluster, machine, Timestamp::MIN).is_some() {
        return false;
    }
    let is_sealed = machine.node.is_some_and(|node| has_taint(node, keys::DISRUPTED_TAINT));
    (is_sealed && claim.meta.annotations.contains_key(keys::MOVE)) || (is_replacement(claim) && !has_pending)
}

/// Karpenter judges a pool's requirements by the claim's labels alone, where we also accept the Node's.
fn add_required_labels(pool: &Pool, machine: &Machine<'_>, claim: &mut Claim) {
    for requirement in pool.template.requirements.iter().map(|each| &each.requirement) {
        let key = &requirement.key;
        let is_lacking = !requirement.allows(None) && ExpectedLabels(&[&claim.meta.labels]).label(key).is_none();
        let on_node = machine.node.and_then(|node| node.meta.labels.get(key));
        if let Some(value) = on_node.filter(|value| is_lacking && requirement.allows(Some(value))) {
            claim.meta.labels.insert(key.clone(), value.clone());
        }
    }
}

/// What Karpenter would do with some claims that Dovetail would not, or not yet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum HandBackWarning {
    /// It would replace them, although this holds them back now.
    HeldDrift(String),
    /// It would delete them at once, all together.
    Overdue,
    /// It goes on replacing them, with no canary.
    Drift,
    /// It launches them, perhaps a second time.
    Unlaunched,
    Unreadable,
}

/// By pool and kind, the claims concerned.
pub fn hand_back_warnings(cluster: &Cluster, now: Timestamp) -> BTreeMap<(Name, HandBackWarning), Vec<Name>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (name, pool) in &cluster.pools {
        let machines = || cluster.machines().filter(|machine| machine.pool() == Some(name));
        let may_drift = allowance(pool, machines(), DisruptionReason::Drifted, now).budget > 0;
        let halt = Rollout::of(cluster, pool).and_then(|it| Some(format!("its rollout is halted: {}", it.halt()?)));
        let rules = EffectivePolicy::of(cluster, pool);
        let brake = rules.stops(DisruptionReason::Drifted, now).next().map(|brake| brake.to_string());
        let of_drift = halt.or(brake).map_or(HandBackWarning::Drift, HandBackWarning::HeldDrift);
        for (machine, claim) in machines().filter(|it| !it.is_deleting()).filter_map(|it| Some((it, it.claim?))) {
            let surprise = if machine.is_unreadable() {
                HandBackWarning::Unreadable
            } else if expiry(claim).is_some_and(|deadline| deadline <= now) {
                HandBackWarning::Overdue
            } else if !claim.is_launched() {
                HandBackWarning::Unlaunched
            } else if may_drift && drift_of(cluster, &machine, now).is_some() {
                of_drift.clone()
            } else {
                continue;
            };
            found.entry((name.clone(), surprise)).or_default().push(claim.meta.name.clone());
        }
    }
    found
}
