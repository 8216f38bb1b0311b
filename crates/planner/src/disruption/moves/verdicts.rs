//! What to say of the nodes that stay. Each verdict is told once, and again only after another has taken its place.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{MachineId, Name, ObjectId, Timestamp};

use super::{machine_named, tell};
use crate::context::Context;
use crate::disruption::worth::movable_pods;
use crate::disruption::{Blocker, DisruptionPlan, Due, KeepReason, Outdated, Savings, crowded_out_daemons};
use crate::{Decision, DecisionKind};

#[derive(Debug, Default)]
pub(super) struct Verdicts {
    by_claim: BTreeMap<Name, DecisionKind>,
    /// The UIDs of the daemons' pods that have been told that they have no room.
    crowded_out: BTreeSet<Name>,
    /// The pods that have been told until when they keep their nodes.
    protected: BTreeMap<ObjectId, Timestamp>,
}

impl Verdicts {
    pub(super) fn tell(&mut self, cx: &mut Context<'_>, proposal: &DisruptionPlan, is_moving: bool, savings: Savings) {
        let cluster = cx.cluster;
        let kept: BTreeMap<_, _> = proposal.kept.iter().map(|(id, why)| (id, why)).collect();
        let outdated: BTreeMap<_, _> = proposal.outdated.iter().map(|each| (&each.machine, each)).collect();
        self.by_claim.retain(|name, _| cluster.claims().contains_key(name));
        let (mut eligible, mut empty) = (0, 0);
        for name in cluster.claims().keys() {
            let id = MachineId::Claim(name.clone());
            eligible += usize::from(!kept.contains_key(&id));
            empty += usize::from(kept.get(&id) == Some(&&KeepReason::Empty));
            let what = match (outdated.get(&id), kept.get(&id)) {
                (Some(Outdated { due, hold: Some(why), .. }), _) if !why.is_passing() => {
                    DecisionKind::NotReplaced { due: due.to_string(), why: why.to_string() }
                }
                (Some(_), _) => continue,
                // While moves go on, much of the room is spoken for, and the verdict is not final.
                (None, None) if is_moving => continue,
                (None, None) => {
                    DecisionKind::Unconsolidatable("removing it would not save enough to repay its evictions".into())
                }
                (None, Some(why)) if why.is_passing() || **why == KeepReason::NotManaged => continue,
                // The removal of empty nodes gives its own reasons.
                (None, Some(KeepReason::Blocked(_) | KeepReason::PoolBudget { .. } | KeepReason::Braked(_)))
                    if is_empty(cx, name) =>
                {
                    continue;
                }
                (
                    None,
                    Some(
                        why @ (KeepReason::Blocked(_)
                        | KeepReason::PoolBudget { .. }
                        | KeepReason::Braked(_)
                        | KeepReason::ToleratesDisruption(_)),
                    ),
                ) => DecisionKind::DisruptionBlocked(why.to_string()),
                (None, Some(why)) => DecisionKind::Unconsolidatable(why.to_string()),
            };
            if self.by_claim.insert(name.clone(), what.clone()).is_none_or(|before| before != what) {
                tell(cx, name, what);
            }
        }
        let may_go = |each: &&Outdated| each.hold.as_ref().is_none_or(KeepReason::is_passing);
        let drifted = proposal.outdated.iter().filter(|it| matches!(it.due, Due::Drifted(_))).filter(may_go).count();
        cx.decisions.push(Decision::general(DecisionKind::Searched { eligible, empty, drifted, savings }));
        self.tell_daemons(cx);
        self.tell_protected(cx, proposal);
    }

    fn tell_protected(&mut self, cx: &mut Context<'_>, proposal: &DisruptionPlan) {
        let (pods, now) = (cx.cluster.pods(), cx.now);
        for (id, _) in self.protected.extract_if(.., |id, end| *end <= now || !pods.contains_key(id)) {
            pods.get(&id).inspect(|pod| cx.tell_pod(pod, DecisionKind::ProtectionElapsed));
        }
        for (_, why) in &proposal.kept {
            if let KeepReason::Blocked(Blocker::PodProtected { pod, until: Some(end) }) = why
                && let Some(pod) = pods.get(pod).filter(|_| now < *end)
                && self.protected.insert(pod.id.clone(), *end) != Some(*end)
            {
                cx.tell_pod(pod, DecisionKind::ProtectedUntil(*end));
            }
        }
    }

    fn tell_daemons(&mut self, cx: &mut Context<'_>) {
        let before = std::mem::take(&mut self.crowded_out);
        for (node, (pod, due)) in crowded_out_daemons(cx.cluster) {
            self.crowded_out.insert(pod.uid.clone());
            if let Due::NoRoom { resource, .. } = due
                && !before.contains(&pod.uid)
            {
                cx.tell_pod(pod, DecisionKind::NoRoomForDaemon { node: node.clone(), resource });
            }
        }
    }
}

fn is_empty(cx: &Context<'_>, claim: &Name) -> bool {
    machine_named(cx.cluster, claim).is_none_or(|machine| movable_pods(cx.cluster, &machine).next().is_none())
}
