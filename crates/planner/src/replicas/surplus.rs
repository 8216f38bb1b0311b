//! Which nodes go when a static pool has too many.

use std::collections::BTreeMap;

use dovetail_model::{Claim, Cluster, LabelSource, Machine, MachineId, Name, Timestamp, keys};

use crate::Cause;
use crate::agenda::Task;
use crate::conditions::DRIFTED;
use crate::context::Context;
use crate::disruption::{pod_cost, protection};
use crate::lifecycle::{Memo, expiry};

/// Has the members beyond `wanted` deleted, and returns their claims. One that is wanted again in time is spared.
pub(super) fn remove<'a>(
    cx: &mut Context<'_>,
    memos: &mut BTreeMap<MachineId, Memo>,
    members: &[Machine<'a>],
    wanted: usize,
) -> Vec<&'a Name> {
    let (mut chosen, mut others) = (Vec::new(), Vec::new());
    for (machine, claim) in members.iter().filter_map(|machine| Some((machine, machine.claim?))) {
        match memos.get(&machine.id()).and_then(|memo| memo.removal) {
            Some(Cause::Overprovisioned) => chosen.push((machine, claim)),
            Some(_) => {}
            None => others.push((machine, claim)),
        }
    }
    let surplus = (chosen.len() + others.len()).saturating_sub(wanted);
    if surplus > chosen.len() {
        others.retain(|(machine, _)| !machine.is_unreadable());
        others.sort_by_cached_key(|(machine, claim)| loss(cx.cluster, machine, claim, cx.now));
        // Earlier choices stand: their deletion may have worked, although the cluster has yet to show it.
        chosen.extend(others.into_iter().take(surplus - chosen.len()));
    }
    for (index, (machine, _)) in chosen.iter().enumerate() {
        let removal = (index < surplus).then_some(Cause::Overprovisioned);
        if std::mem::replace(&mut memos.entry(machine.id()).or_default().removal, removal) != removal {
            cx.agenda.wake(Task::Machine(machine.id()));
        }
    }
    chosen.into_iter().take(surplus).map(|(_, claim)| &claim.meta.name).collect()
}

/// What is lost with a machine. The fields compare in this order, and the least goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Loss {
    is_launched: bool,
    is_protected: bool,
    has_pods: bool,
    /// It is not left over from a replacement that was undone.
    is_member: bool,
    /// In thousandths of an ordinary pod.
    disruption: i64,
    works: bool,
    is_current: bool,
    created: Timestamp,
}

pub(super) fn loss(cluster: &Cluster, machine: &Machine<'_>, claim: &Claim, now: Timestamp) -> Loss {
    let bound = || machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
    let pods = || bound().filter(|pod| pod.is_movable()).chain(cluster.planned_pods(claim));
    let meta = machine.node.map_or(&claim.meta, |node| &node.meta);
    Loss {
        is_launched: claim.is_launched(),
        is_protected: meta.annotations.label(keys::DO_NOT_DISRUPT) == Some("true")
            || bound().any(|pod| pod.deleting.is_none() && protection(pod, now).is_some()),
        has_pods: pods().next().is_some(),
        is_member: !claim.meta.annotations.contains_key(keys::MOVE),
        disruption: (1000.0 * pods().map(|pod| pod_cost(pod)).sum::<f64>() * life_left(claim, now)).round() as i64,
        works: !machine.is_starting() && machine.node.is_some_and(|node| node.ready_since().is_some()),
        is_current: !claim.status.conditions.is_true(DRIFTED),
        created: claim.meta.created,
    }
}

/// From 1 down to 0. Pods that expiry will soon move anyway cost little to move now.
fn life_left(claim: &Claim, now: Timestamp) -> f64 {
    let Some(end) = expiry(claim) else { return 1.0 };
    let whole = end.duration_since(claim.meta.created).as_secs_f64().max(1.0);
    (end.duration_since(now).as_secs_f64() / whole).clamp(0.0, 1.0)
}
