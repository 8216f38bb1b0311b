//! Draining, one target at a time: refit, shun every other target, evict, and wait for the pods to land.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Machine, MachineId, Name, ObjectId, Placement, Plan, Pod, SignedDuration, Target, Timestamp};
use dovetail_solver::Drain;

use super::refit::{Permits, Refit, Refitted, bar_to_waves};
use super::{Memos, Mover, Source};
use crate::context::Context;
use crate::disruption::worth::movable_pods;
use crate::job::Question;
use crate::plan::audited;
use crate::time::{after, seconds};
use crate::{Outcome, Request};

/// For kube-scheduler to hear of a taint.
const PROPAGATION: SignedDuration = SignedDuration::from_millis(100);
/// A soft taint that cannot be written is no reason to stop.
const LONGEST_AIM: SignedDuration = seconds(5);
/// Between refits that lead to no eviction: if the cluster has changed, and if not.
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_millis(100);
const LONGEST_PAUSE: SignedDuration = seconds(5);
/// More would queue in the outbox, and go out long after they were checked.
const LARGEST_BATCH: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Waves {
    /// The one unfinished target that has no soft taint.
    pub(super) target: Option<MachineId>,
    pub(super) is_outdated: bool,
    stage: Stage,
    /// The sources that had pods ready to go at the last refit.
    eager: BTreeSet<MachineId>,
    /// How many sources the last refit could take pods from.
    sealed: usize,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Landing,
    Paused(Timestamp),
    Refitting,
    Refitted(Box<Refitted>),
    Aiming {
        pods: Vec<Arc<Pod>>,
        since: Timestamp,
        /// When the taints can be taken to have reached kube-scheduler. `None` while they are being written.
        steady: Option<Timestamp>,
    },
}

impl Waves {
    pub(super) fn answered(&mut self, refitted: Refitted, is_wanted: bool) {
        self.stage = if is_wanted { Stage::Refitted(Box::new(refitted)) } else { Stage::Landing };
    }

    /// No move is left. A refit that still runs is waited for, so that there are never two.
    pub(super) fn stop(&mut self) {
        self.target = None;
        if !matches!(self.stage, Stage::Refitting) {
            self.stage = Stage::Landing;
        }
    }
}

impl Mover {
    pub(super) fn take_wave(&mut self, cx: &mut Context<'_>) {
        let Refitted { wave, sources, blocked, eager } = match std::mem::take(&mut self.waves.stage) {
            Stage::Refitted(refitted) => *refitted,
            other => return self.waves.stage = other,
        };
        if !cx.settings.steering {
            wave.stranded.iter().for_each(|(id, _)| self.restraint.crowded_out(id.clone(), cx.now));
        }
        let mut homeless = BTreeMap::new();
        homeless.extend(wave.stranded.into_iter().map(|(id, pod)| (id, format!("pod {} has nowhere to go", pod.id))));
        let mut released = Vec::new();
        for (id, why) in blocked {
            // Its pods have room elsewhere, and what bars its waves does not bar its deletion.
            let can_go = |source: &&mut Source| source.purpose.is_renewal() && source.lasting_blocker(cx).is_none();
            match self.sources_mut().find(|source| source.id() == id).filter(can_go) {
                Some(source) => source.is_handed_over = !homeless.contains_key(&id),
                None => released.push((id, why.to_string())),
            }
        }
        for (id, why) in released.into_iter().chain(homeless) {
            let (MachineId::Claim(name) | MachineId::Node(name)) = id;
            self.release(cx, &name, why);
        }
        let refitted: BTreeSet<_> = sources.into_iter().collect();
        let others = self.sources().filter(|source| !refitted.contains(&source.id()));
        let pods = others.filter_map(|source| source.machine(cx.cluster)).flat_map(|it| movable_pods(cx.cluster, &it));
        let mut slots: BTreeMap<_, _> =
            pods.filter_map(|pod| Some((pod.id.clone(), self.slots.get(&pod.id)?.clone()))).collect();
        slots.extend(wave.slots);
        self.targets = slots.values().cloned().collect();
        (self.slots, self.waves.eager) = (slots, eager);
        self.waves.stage = match wave.batch {
            Some((target, pods)) => {
                self.waves.target = Some(target);
                Stage::Aiming { pods, since: cx.now, steady: Some(cx.now) }
            }
            None => Stage::Paused(cx.now),
        };
    }

    pub(super) fn drain(&mut self, cx: &mut Context<'_>, memos: &Memos) {
        let is_drained = |source: &&Source| !source.is_handed_over && source.is_sealed(cx, memos);
        let sealed: Vec<_> = self.sources().filter(is_drained).map(Source::id).collect();
        self.waves.is_outdated |= sealed.len() != self.waves.sealed;
        if matches!(self.waves.stage, Stage::Aiming { .. }) {
            self.publish_marks(cx);
        }
        let is_due = match &mut self.waves.stage {
            Stage::Landing => !self.successors.are_awaited(cx, None),
            Stage::Paused(since) => {
                cx.reached(after(*since, if self.waves.is_outdated { SHORTEST_PAUSE } else { LONGEST_PAUSE }))
            }
            Stage::Refitting | Stage::Refitted(_) => false,
            Stage::Aiming { pods, since, steady } => {
                *steady = self.marks.are_in_place(cx).then(|| steady.unwrap_or(after(cx.now, PROPAGATION)));
                if cx.reached(steady.unwrap_or(after(*since, LONGEST_AIM))) {
                    let pods = std::mem::take(pods);
                    let has_evicted = self.evict(cx, &pods, &sealed);
                    self.waves.stage = if has_evicted { Stage::Landing } else { Stage::Paused(cx.now) };
                    cx.poll(SHORTEST_PAUSE);
                }
                false
            }
        };
        if is_due && !sealed.is_empty() {
            self.ask_for_refit(cx, sealed);
        }
    }

    fn ask_for_refit(&mut self, cx: &mut Context<'_>, sealed: Vec<MachineId>) {
        let cluster = cx.cluster;
        let draining = || self.moves.iter().filter(|each| each.record.is_draining);
        // Where a pool deletes first, the pods have no room to be found in.
        let mut sources: Vec<_> =
            draining().filter(|each| !each.deletes_first(cluster)).flat_map(|each| &each.sources).collect();
        sources.sort_by_key(|source| (!source.has_evicted, !source.is_admitted));
        let sources = sources.into_iter().map(Source::id).collect();
        let mut options = cx.settings.solver.clone();
        for each in self.moves.iter().filter(|each| !each.record.is_draining) {
            options.closed.extend(each.sources.iter().map(Source::id));
            options.closed.extend(each.replacements.iter().cloned().map(MachineId::Claim));
        }
        options.closed.extend(cluster.machines().filter(|machine| !is_fit(machine)).map(|machine| machine.id()));
        options.closed.extend(draining().flat_map(|each| &each.sources).map(Source::id));
        // A pod that is sent to one of these is evicted twice, so only a plan may choose them.
        options
            .closed
            .extend(self.renewals.outgoing.union(&self.idle).filter(|id| !self.targets.contains(id)).cloned());
        let pods = sealed.iter().filter_map(|id| cluster.machine(id)).flat_map(|each| movable_pods(cluster, &each));
        let must_wait = |pod: &Pod| cx.outbox.holds(&pod.id, cx.now) || self.successors.holds_back(cluster, pod);
        let withheld = pods.filter(|pod| must_wait(pod)).map(|pod| pod.id.clone()).collect();
        let (slots, target) = (self.slots.clone(), self.waves.target.clone());
        let drain = Drain { sources, slots, target, is_unsteered: !cx.settings.steering, ..Drain::default() };
        (self.waves.stage, self.waves.is_outdated, self.waves.sealed) = (Stage::Refitting, false, sealed.len());
        cx.ask(Question::Wave(Refit { drain, sealed, withheld }), options);
    }

    /// Evicts those of the batch that may still go, and still fit the target. Returns whether there were any.
    fn evict(&mut self, cx: &mut Context<'_>, batch: &[Arc<Pod>], sealed: &[MachineId]) -> bool {
        let cluster = cx.cluster;
        // While the refit ran, its target may have failed, or become a source of a newer move.
        let is_usable = |id: &&MachineId| {
            cluster.machine(id).is_some_and(|machine| is_fit(&machine)) && self.sources().all(|it| it.id() != **id)
        };
        let Some(target) = self.waves.target.as_ref().filter(is_usable) else { return false };
        let home = |pod: &Pod| Some(cluster.machine_of_node(cluster.nodes().get(pod.node.as_ref()?)?));
        let (mut permits, mut free_to_go) = (Permits::default(), BTreeMap::new());
        let pods = batch.iter().filter_map(|pod| cluster.pods().get(&pod.id).filter(|current| current.uid == pod.uid));
        let may_go = |pod: &&Arc<Pod>| {
            let Some(home) = home(pod).filter(|home| sealed.contains(&home.id())) else { return false };
            pod.deleting.is_none()
                && *free_to_go.entry(home.id()).or_insert_with(|| bar_to_waves(cluster, &home, cx.now).is_none())
                && permits.take(cluster, pod)
        };
        let onto_target = |pod: &Arc<Pod>| Placement { pod: pod.clone(), target: Target::Existing(target.clone()) };
        let placements = pods.filter(may_go).take(LARGEST_BATCH).map(onto_target).collect();
        let Plan { placements, .. } = audited(cluster, Plan { placements, ..Plan::default() });
        for Placement { pod, .. } in &placements {
            let Some(claim) = home(pod).and_then(|home| home.claim) else { continue };
            for each in self.moves.iter_mut().filter(|each| each.sources.iter().any(|it| it.claim == claim.meta.name)) {
                each.is_committed = true;
                self.successors.expect(pod, &each.record.id, each.baseline.pools(), cx.now);
                cx.send(Request::Evict { pod: pod.id.clone(), uid: pod.uid.clone() });
            }
        }
        !placements.is_empty()
    }

    pub(crate) fn eviction_finished(&mut self, cx: &Context<'_>, pod: &ObjectId, uid: &Name, outcome: &Outcome) {
        let Some(pod) = self.successors.eviction_finished(pod, uid, outcome) else { return };
        let node = pod.node.as_ref().and_then(|node| cx.cluster.nodes().get(node));
        let Some(home) = node.map(|node| cx.cluster.machine_of_node(node)) else { return };
        let (id, is_done) = (home.id(), *outcome == Outcome::Done);
        for each in &mut self.moves {
            let Some(source) = each.sources.iter_mut().find(|source| source.id() == id) else { continue };
            source.has_evicted |= source.is_admitted;
            each.progress = if is_done { cx.now } else { each.progress };
        }
        if is_done {
            self.progress.extend(home.pool().map(|pool| (pool.clone(), cx.now)));
            let eager = std::mem::take(&mut self.waves.eager);
            self.sources_mut().filter(|source| eager.contains(&source.id())).for_each(|source| source.stirred = cx.now);
        }
    }
}

fn is_fit(machine: &Machine<'_>) -> bool {
    machine.is_in_service() && machine.is_ready()
}
