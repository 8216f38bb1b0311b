//! How a source leaves its move, and how a move ends.

use std::collections::BTreeSet;

use dovetail_model::{Kind, MachineId, SignedDuration, Timestamp};

use super::{Memos, Mover, Underway, tell};
use crate::context::Context;
use crate::disruption::worth::movable_pods;
use crate::draft::is_unreadable;
use crate::provisioning::Provisioner;
use crate::time::{after, minutes};
use crate::{DecisionKind, Request};

/// How long an admitted source may go without an eviction,
const STALL: SignedDuration = minutes(3);
/// and how long the others wait for their turn while what they wait for does not move.
const QUEUE_STALL: SignedDuration = minutes(5);

impl Mover {
    /// Whoever deleted a source, its termination takes over from here.
    pub(super) fn drop_departed(&mut self, cx: &mut Context<'_>) {
        let mut unusable = Vec::new();
        for each in &mut self.moves {
            each.sources.retain(|source| {
                let Some(machine) = source.machine(cx.cluster).filter(|machine| !machine.is_deleting()) else {
                    each.has_removed |= source.is_admitted;
                    each.is_committed |= source.is_admitted;
                    if !each.record.is_draining {
                        each.setback = Some(format!("{} was deleted", source.claim));
                    }
                    return false;
                };
                if machine.node.is_none() || is_unreadable(&machine) {
                    unusable.push(source.claim.clone());
                }
                true
            });
        }
        for claim in unusable {
            self.release(cx, &claim, "its Node is gone, or cannot be read".into());
        }
    }

    pub(super) fn release_stalled(&mut self, cx: &mut Context<'_>) {
        let (cluster, mut stalled) = (cx.cluster, Vec::new());
        let draining = self.moves.iter().filter(|each| each.record.is_draining);
        for (each, source) in draining.flat_map(|each| each.sources.iter().map(move |source| (each, source))) {
            let Some(machine) = source.machine(cluster) else { continue };
            let blocked = || source.blocker(cx).map(|it| it.to_string());
            let why = if source.is_admitted {
                // A pod that has been evicted may take its grace period.
                let ends = movable_pods(cluster, &machine).filter_map(|pod| pod.deleting);
                let has_stalled = cx.now >= after(ends.fold(source.stirred, Timestamp::max), STALL);
                has_stalled.then(|| blocked().unwrap_or_else(|| "its drain has stalled".into()))
            } else if cx.now >= after(each.progress, QUEUE_STALL) {
                // Other moves of its pool free the budget that it queues for, but they lift no blocker.
                let of_pool = machine.pool().and_then(|pool| self.progress.get(pool));
                let has_stalled = of_pool.is_none_or(|last| cx.now >= after(*last, QUEUE_STALL));
                blocked().or_else(|| has_stalled.then(|| "its turn at the disruption budget did not come".into()))
            } else {
                None
            };
            stalled.extend(why.map(|why| (source.claim.clone(), why)));
        }
        for (claim, why) in stalled {
            if !self.hand_over_stalled(cx, &claim) {
                self.release(cx, &claim, why);
            }
        }
    }

    /// Deletes the claim of each source that is handed over, or is still empty when its pods are read again.
    pub(super) fn delete_sources(&mut self, cx: &mut Context<'_>, memos: &Memos, provisioner: &mut Provisioner) {
        let (cluster, mut blocked) = (cx.cluster, Vec::new());
        for Underway { sources, replacements, .. } in &mut self.moves {
            for source in sources {
                let Some(machine) = source.machine(cluster) else { continue };
                let is_ready = source.is_handed_over || movable_pods(cluster, &machine).next().is_none();
                if !source.is_sealed(cx, memos) || !is_ready {
                    source.emptied = None;
                    continue;
                }
                let since = *source.emptied.get_or_insert(cx.now);
                let (Some(claim), Some(node), Some(memo)) =
                    (machine.claim, machine.node_name(), memos.get(&source.id()))
                else {
                    continue;
                };
                if !memo.has_read_pods(cx, node, since) {
                    continue;
                }
                if source.blocker(cx).is_none() {
                    // They must not go as spare before provisioning has planned the source's pods on them.
                    for name in replacements.iter().filter(|_| source.is_handed_over) {
                        provisioner.nominations.linger(MachineId::Claim(name.clone()), cx.now);
                    }
                    cx.send(Request::Delete { kind: Kind::NodeClaim, object: (&claim.meta).into() });
                } else if let Some(blocker) = source.lasting_blocker(cx) {
                    blocked.push((source.claim.clone(), blocker));
                }
            }
        }
        for (claim, blocker) in blocked {
            self.release(cx, &claim, blocker.to_string());
        }
    }

    /// A move ends when it has no source left and its last pods have landed.
    pub(super) fn conclude(&mut self, cx: &mut Context<'_>) {
        let is_over =
            |each: &mut Underway| each.sources.is_empty() && !self.successors.are_awaited(cx, Some(&each.record.id));
        let ended: Vec<_> = self.moves.extract_if(.., is_over).collect();
        if ended.is_empty() {
            return;
        }
        for each in ended {
            let purpose = each.record.purpose;
            self.renewals.move_ended(&each, cx.now);
            self.searcher.is_urgent |= purpose.is_renewal() && each.has_removed;
            if each.is_committed && !purpose.is_renewal() {
                self.restraint.watch(each.baseline, cx.now);
            }
            if let Some(why) = each.setback.filter(|_| !each.has_removed) {
                let replaces = each.record.replacements > 0;
                tell(cx, &each.subject, DecisionKind::MoveUndone { id: each.record.id, purpose, replaces, why });
            }
        }
        let sources: BTreeSet<_> =
            self.sources().filter_map(|source| source.machine(cx.cluster)?.node_name()).collect();
        let home = |pod: &_| cx.cluster.pods().get(pod).and_then(|pod| pod.node.as_ref());
        self.slots.retain(|pod, _| home(pod).is_some_and(|node| sources.contains(node)));
        self.targets = self.slots.values().cloned().collect();
        if self.moves.is_empty() {
            self.waves.stop();
            self.give_up_turns(cx);
        }
        self.turns.tidy(cx.cluster);
        self.searcher.is_outdated = true;
    }
}
