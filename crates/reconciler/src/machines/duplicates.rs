//! Several Nodes or claims that name one instance. The end of one must not take the instance from the others.

use dovetail_model::{Claim, Machine, Name, Node};

use crate::decision::DecisionKind;
use crate::runtime::{Context, has_finalizer};

pub(super) fn report_duplicates(cx: &mut Context<'_>, machine: &Machine<'_>) {
    let cluster = cx.cluster;
    let Some(claim) = machine.claim else { return };
    let Some(id) = &claim.status.provider_id else { return };
    let text = if let Some(owner) = owner_before(cx, claim) {
        format!("NodeClaim {owner} has the same provider ID, so this one is removed and the instance stays")
    } else if let Some((first, second)) = machine.node_name().zip(cluster.nodes_with_provider_id(id).nth(1)) {
        format!("the Nodes {first} and {} have the same provider ID, and only the first is managed", second.meta.name)
    } else {
        return;
    };
    cx.emit_once(claim, DecisionKind::Inconsistent(text));
}

/// Whether the instance belongs to another claim or Node.
pub(super) fn is_duplicate(cx: &Context<'_>, claim: Option<&Claim>, node: Option<&Node>) -> bool {
    let is_second = |node: &Node| {
        let first = node.provider_id.as_ref().and_then(|id| cx.cluster.node_with_provider_id(id));
        first.is_some_and(|first| first.meta.name != node.meta.name)
    };
    claim.is_some_and(|claim| owner_before(cx, claim).is_some()) || node.is_some_and(is_second)
}

/// Whether another Node of the same instance is still being drained.
pub(super) fn is_twin_draining(cx: &Context<'_>, node: &Node) -> bool {
    let mut twins = node.provider_id.iter().flat_map(|id| cx.cluster.nodes_with_provider_id(id)).skip(1);
    twins.any(|twin| twin.meta.deleting.is_some() && has_finalizer(&twin.meta) && cx.index.is_ours(twin))
}

fn owner_before<'a>(cx: &Context<'a>, claim: &Claim) -> Option<&'a Name> {
    let first = cx.cluster.claim_with_provider_id(claim.status.provider_id.as_ref()?)?;
    Some(&first.meta.name).filter(|name| **name != claim.meta.name)
}
