//! Carries out moves, of consolidation and of renewal alike: `search`, `start`, `launch`, `admit`, `waves`, `finish`.
//!
//! One task steers them all. It writes to no claim or Node, but for the deletion that ends a source: it says in
//! `marks` how each machine should look, and the machine's own task makes it so. A machine that is in no move loses
//! its marks, so undoing a move is forgetting it.

mod admit;
mod finish;
mod launch;
mod marks;
mod recheck;
mod record;
mod refit;
mod renewals;
mod restraint;
mod search;
mod source;
mod start;
mod successors;
mod verdicts;
mod waves;

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, Kind, Machine, MachineId, Name, Node, ObjectId, ObjectRef, Pod, Price};
use dovetail_model::{SignedDuration, Timestamp};

use super::rollout::Rollouts;
use super::turns::Turns;
use super::{Empties, Purpose, hourly, price_of};
use crate::agenda::Task;
use crate::context::Context;
use crate::job::{Finding, QueryResult};
use crate::lifecycle::Memo;
use crate::provisioning::Provisioner;
use crate::time::{after, seconds};
use crate::{Decision, DecisionKind, Reconciler};
pub(crate) use marks::{is_replacement, is_spare};
use record::Record;
pub(crate) use refit::{Refit, Refitted};
use source::Source;

/// While moves are under way: how often to look at the clocks of budgets and deadlines.
const POLL: SignedDuration = seconds(1);
/// A turn looks at every machine that a move involves. So a move of thousands has fewer turns, and leaves the thread to
/// pending pods.
const REST_PER_MACHINE: SignedDuration = SignedDuration::from_micros(50);

type Memos = BTreeMap<MachineId, Memo>;

#[derive(Debug, Default)]
pub(crate) struct Mover {
    pub(crate) marks: marks::Marks,
    /// Oldest first.
    moves: Vec<Underway>,
    /// Where each pod of a source was last meant to go.
    slots: BTreeMap<ObjectId, MachineId>,
    /// The machines that `slots` name.
    targets: BTreeSet<MachineId>,
    /// Empty machines that wait for their budget. An evicted pod that landed there would be evicted again.
    idle: BTreeSet<MachineId>,
    /// They look the emptiest to kube-scheduler, so they would draw the pods of every wave.
    buffer_hosts: BTreeSet<MachineId>,
    /// By pool, when a source was last admitted or a pod evicted.
    progress: BTreeMap<Name, Timestamp>,
    /// How many proposals in a row the cluster had outgrown by the time that they came.
    stale_proposals: u32,
    rests_until: Option<Timestamp>,
    searcher: search::Searcher,
    waves: waves::Waves,
    successors: successors::Successors,
    restraint: restraint::Restraint,
    verdicts: verdicts::Verdicts,
    pub(super) turns: Turns,
    unsaved: hourly::Unsaved,
    rollouts: Rollouts,
    renewals: renewals::Renewals,
}

#[derive(Debug)]
struct Underway {
    record: Record,
    /// Those that are neither deleted nor released, best first.
    sources: Vec<Source>,
    replacements: Vec<Name>,
    /// That of its first source. A renewal has sources in no other.
    pool: Name,
    /// The claim that its events are about.
    subject: Name,
    began: Timestamp,
    /// When it last admitted a source or evicted a pod, or else when it could begin to.
    progress: Timestamp,
    /// A pod has been evicted or a source deleted, so going back has a cost too.
    is_committed: bool,
    has_removed: bool,
    /// Why a source was last released.
    setback: Option<String>,
    baseline: restraint::Baseline,
}

impl Mover {
    pub(crate) fn run(
        &mut self,
        cx: &mut Context<'_>,
        memos: &Memos,
        provisioner: &mut Provisioner,
        empties: &Empties,
    ) {
        if self.rests_until.is_some_and(|end| !cx.reached(end)) {
            return;
        }
        self.take_proposal(cx, provisioner);
        self.follow_rollouts(cx);
        let mut is_outdated = self.review_outgoing(cx);
        if !self.moves.is_empty() {
            self.idle = empties.machines().collect();
            self.drop_departed(cx);
            self.review_launches(cx, provisioner);
            self.take_wave(cx);
            self.release_stalled(cx);
            self.admit(cx, empties);
            self.sources().filter(|each| each.is_admitted).for_each(|each| provisioner.vacate(cx, &each.id()));
            self.buffer_hosts = provisioner.buffers.hosts();
            self.delete_sources(cx, memos, provisioner);
            self.drain(cx, memos);
            self.conclude(cx);
            is_outdated = true;
            cx.poll(POLL);
        }
        if is_outdated {
            self.publish_marks(cx);
        }
        self.unsaved.save(cx);
        self.watch_successors(cx);
        self.search(cx, provisioner);
        let rest = REST_PER_MACHINE.saturating_mul(self.marks.machines().len().try_into().unwrap_or(i32::MAX));
        self.rests_until = (rest > Reconciler::GATHERING).then(|| after(cx.now, rest));
    }

    pub(crate) fn answered(&mut self, cx: &mut Context<'_>, QueryResult(finding): QueryResult) {
        match finding {
            Finding::Search(proposal) => self.searcher.answer = Some(proposal),
            Finding::Wave(refitted) => self.waves.answered(refitted, !self.moves.is_empty()),
        }
        cx.agenda.wake(Task::Consolidate);
    }

    /// Something has changed that a search or a wave depends on.
    pub(crate) fn changed(&mut self, cx: &mut Context<'_>) {
        self.searcher.is_outdated = true;
        self.waves.is_outdated = true;
        cx.agenda.wake(Task::Consolidate);
    }

    pub(crate) fn pod_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Pod>, current: Option<&Pod>) {
        if let Some(pod) = current.filter(|pod| previous.is_none_or(|previous| previous.uid != pod.uid)) {
            self.successors.pod_came(pod, cx.now);
        }
        let has_place = |pod: &Pod| pod.node.is_some() || pod.nominated_node.is_some() || pod.is_daemon();
        if previous != current && previous.into_iter().chain(current).any(has_place) {
            self.changed(cx);
        }
        cx.agenda.wake(Task::Consolidate);
    }

    /// A kubelet's heartbeat changes nothing but the version.
    pub(crate) fn node_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Node>, current: Option<&Node>) {
        fn substance(node: &Node) -> impl PartialEq {
            let Node { meta, taints, cordoned, allocatable, problem, .. } = node;
            (&meta.labels, &meta.annotations, meta.deleting, taints, cordoned, allocatable, problem, node.ready_since())
        }
        if previous.map(substance) != current.map(substance) {
            self.changed(cx);
        }
    }

    /// The machines that provisioning must not count on.
    pub(crate) fn source_machines(&self) -> impl Iterator<Item = MachineId> {
        self.sources().map(Source::id)
    }

    pub(crate) fn purpose_of(&self, source: &MachineId) -> Option<Purpose> {
        self.moves.iter().find(|each| each.sources.iter().any(|it| it.id() == *source)).map(|each| each.record.purpose)
    }

    /// The replacements that stand beside a source that has yet to go.
    pub(crate) fn surge<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Name> {
        let stays = |source: &Source| source.machine(cluster).is_some_and(|machine| !machine.is_deleting());
        self.moves.iter().filter(move |each| each.sources.iter().any(stays)).flat_map(|each| &each.replacements)
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.moves.iter().flat_map(|each| &each.sources)
    }

    fn sources_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        self.moves.iter_mut().flat_map(|each| &mut each.sources)
    }

    /// Takes a source out of its move. The rest goes on, unless it has yet to begin and no longer repays.
    fn release(&mut self, cx: &mut Context<'_>, claim: &Name, why: String) {
        let holds = |each: &Underway| each.sources.iter().position(|source| source.claim == *claim);
        let Some((each, index)) = self.moves.iter_mut().find_map(|each| holds(each).map(|index| (each, index))) else {
            return;
        };
        let source = each.sources.remove(index);
        self.restraint.machine_failed(source.id(), cx.now);
        if !each.is_committed {
            let price = source.machine(cx.cluster).and_then(|machine| price_of(cx.cluster, &machine));
            each.record.leave_out(price.unwrap_or_default());
            if each.sources.is_empty() || launch::shortfall(cx.cluster, each).is_some() {
                return each.undo(cx, &mut self.restraint, format!("{claim} stays: {why}"));
            }
        }
        each.setback = Some(format!("{claim} stays: {why}"));
        tell(cx, claim, DecisionKind::DisruptionBlocked(why));
    }
}

impl Underway {
    /// The share of its saving that falls to the sources that are still there.
    fn saving_left(&self, cluster: &Cluster) -> Price {
        let price = |claim| machine_named(cluster, claim).and_then(|it| price_of(cluster, &it)).unwrap_or_default();
        let saving = self.record.before.saturating_sub(self.replacements.iter().map(price).sum());
        let left: Price = self.sources.iter().map(|source| price(&source.claim)).sum();
        match saving {
            Price::ZERO => saving,
            _ => Price::from_dollars(saving.per_hour() * left.per_hour() / self.record.before.per_hour()),
        }
    }

    fn undo(&mut self, cx: &Context<'_>, restraint: &mut restraint::Restraint, why: String) {
        self.sources.drain(..).for_each(|source| restraint.machine_failed(source.id(), cx.now));
        self.setback = Some(why);
    }
}

fn machine_named<'a>(cluster: &'a Cluster, claim: &Name) -> Option<Machine<'a>> {
    cluster.claims().get(claim).map(|claim| cluster.machine_of_claim(claim))
}

fn tell(cx: &mut Context<'_>, claim: &Name, what: DecisionKind) {
    cx.decisions.push(Decision::about_object(
        cx.cluster,
        ObjectRef::cluster_scoped(Kind::NodeClaim, claim.clone()),
        what,
    ));
}
