//! When a node's pods last changed, and whether that is long enough ago to consolidate it.

use dovetail_model::{Phase, Pod, SignedDuration};

use super::Memo;
use crate::conditions::{CONSOLIDATABLE, INITIALIZED};
use crate::context::Context;
use crate::draft::ClaimDraft;
use crate::time::{after, seconds, whole_seconds};

const DEBOUNCE: SignedDuration = seconds(10);

/// A pod other than a daemon has bound, finished, begun to terminate or vanished without doing so.
pub(crate) fn is_pod_event(previous: Option<&Pod>, current: Option<&Pod>) -> bool {
    fn is_active(pod: &Pod) -> bool {
        pod.node.is_some() && pod.phase != Phase::Finished && pod.deleting.is_none() && !pod.is_daemon()
    }
    previous.filter(|pod| is_active(pod)).map(|pod| &pod.uid)
        != current.filter(|pod| is_active(pod)).map(|pod| &pod.uid)
}

pub(super) fn run(cx: &mut Context<'_>, memo: &Memo, claim: &mut ClaimDraft<'_>) {
    let recorded = claim.seen.status.last_pod_event;
    if let Some(event) = memo.pod_event.map(whole_seconds).filter(|event| Some(*event) > recorded)
        && recorded.is_none_or(|recorded| cx.reached(after(recorded, DEBOUNCE)))
    {
        claim.wanted.status.last_pod_event = Some(event);
    }
    let pool = claim.seen.pool().and_then(|pool| cx.cluster.pools.get(pool));
    let quiet_for = pool.filter(|pool| pool.replicas.is_none()).and_then(|pool| pool.disruption.consolidate_after);
    let initialized = claim.wanted.status.conditions.true_since(INITIALIZED);
    let quiet_since = initialized.map(|initialized| memo.pod_event.max(recorded).unwrap_or(initialized));
    match quiet_since.zip(quiet_for) {
        Some((since, span)) if cx.reached(after(since, span)) => claim.conditions().affirm(CONSOLIDATABLE),
        _ => claim.conditions().clear(CONSOLIDATABLE),
    }
}
