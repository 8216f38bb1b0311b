//! How operations begin: from a plan, from an empty node, or from the claims after a restart.

use dovetail_model::{Cause, KeepReason, Kind, MachineId, Name, Placement, Plan, Price, Target};
use dovetail_planner::recorded_moves;
use dovetail_planner::{DisruptionPlan, Move, MovePhase, MoveRecord, Revalidation, needs_wave};

use super::DisruptionExecutor;

use super::operation::Operation;
use crate::decision::{About, DecisionKind, Phase, SourceState};
use crate::machines::Machines;
use crate::provisioning::Provisioner;
use crate::runtime::Context;

/// When this many plans in a row were outdated on arrival, the next is trimmed to the sources that have not changed.
const STALE_PLANS: u32 = 2;

impl DisruptionExecutor {
    pub(crate) fn start(&mut self, cx: &mut Context<'_>, machines: &mut Machines) {
        let cluster = cx.cluster;
        self.operations
            .moves
            .extend(recorded_moves(cluster).into_iter().filter_map(|each| Operation::resume(cx, each)));
        self.rollouts.recover(cluster);
        self.scale_in.recover(cx);
        self.review_outgoing(cx);
        self.publish_markers(cx, machines);
        self.changed(cx);
    }

    /// Begins or withdraws the removal of an empty node. The machine's own task calls this after every change to it.
    pub(crate) fn set_empty(&mut self, cx: &mut Context<'_>, machines: &mut Machines, claim: &Name, is_due: bool) {
        let empty = &mut self.operations.empty;
        if is_due == empty.contains_key(claim) {
            return;
        }
        if let Some(mut operation) = empty.remove(claim) {
            if !operation.notice_deletions(cx, &mut self.backoff) {
                operation.set_state(cx, claim, SourceState::Released(KeepReason::NoLongerEmpty));
            }
            operation.end(cx);
            if !machines.markers().in_moves.contains_key(&MachineId::Claim(claim.clone())) {
                machines.unchoose(&MachineId::Claim(claim.clone()));
            }
        } else {
            let record = MoveRecord {
                id: claim.clone(),
                cause: Cause::Empty,
                phase: MovePhase::Draining,
                sources: 1,
                replacements: 0,
                before: Price::ZERO,
                eviction_cost: Price::ZERO,
                deletes_first: false,
            };
            let Some(operation) = Operation::new(cx.cluster, record, std::slice::from_ref(claim), Vec::new(), cx.now)
            else {
                return;
            };
            // What kept the node while it had pods no longer holds, so the next reason is news.
            let about = operation.subject(cx.cluster);
            cx.reported.forget(&about.object, |it| matches!(it, DecisionKind::DisruptionBlocked(_)));
            cx.emit(about, DecisionKind::PhaseChanged { id: claim.clone(), phase: Phase::Draining });
            empty.insert(claim.clone(), operation);
        }
        self.budgets_changed(cx);
    }

    /// Begins the moves of a plan that are still valid.
    pub(super) fn start_plan(
        &mut self,
        cx: &mut Context<'_>,
        machines: &Machines,
        provisioner: &mut Provisioner,
        plan: DisruptionPlan,
    ) {
        let (cluster, mut inputs) = (cx.cluster, self.inputs(cx, machines, provisioner));
        inputs.pacing.making_room = plan.at_limit.iter().filter(|it| it.1.is_some()).map(|it| it.0.clone()).collect();
        let with_buffers = provisioner.buffers.room.assumed_in(cluster);
        let revalidation = Revalidation::new(&with_buffers, &plan, &inputs, &provisioner.options(cx), cx.now);
        for planned in plan.replacements {
            let Some(pool) = cluster.pools.get(&planned.pool) else { continue };
            let (cause, rollout, deletes_first) = (planned.cause, planned.rollout.clone(), planned.deletes_first);
            let moves = revalidation.replacements(&provisioner.with_assumed_claims(&with_buffers), pool, planned);
            let sources = moves.iter().flat_map(|each| &each.sources).filter_map(|id| cluster.machine(id));
            let wave: Vec<_> = sources.filter(|machine| needs_wave(cluster, machine, pool, cx.now)).collect();
            if cause == Cause::Drifted && !wave.is_empty() && !self.rollouts.begin_wave(cx, pool, &rollout, &wave) {
                continue;
            }
            for each in moves {
                self.begin(cx, provisioner, cause, each, deletes_first);
            }
        }

        for (pool, each) in plan.at_limit.into_iter().filter_map(|(pool, each)| Some((pool, each?))) {
            if each.sources.iter().all(|id| revalidation.may_consolidate(id)) {
                self.backoff.began_making_room(cx, pool);
                self.begin(cx, provisioner, Cause::Underutilized, each, true);
            }
        }

        let count = |moves: &[Move]| moves.iter().map(|each| each.sources.len()).sum::<usize>();
        let (planned, stale_plans) = (count(&plan.moves), &mut self.searcher.stale_plans);
        let with_claims = provisioner.with_assumed_claims(&with_buffers);
        let mut moves = revalidation.consolidation(&with_claims, plan.moves, *stale_plans >= STALE_PLANS);
        *stale_plans = if count(&moves) < planned { stale_plans.saturating_add(1) } else { 0 };
        let mut most_removed = inputs.params.most_removed.clone();
        moves.retain(|each| {
            each.sources.iter().filter_map(|id| cluster.machine(id)?.pool()).all(|pool| {
                let left = most_removed.entry(pool.clone()).or_default();
                left.checked_sub(1).map(|rest| *left = rest).is_some()
            })
        });
        for each in moves {
            self.begin(cx, provisioner, Cause::Underutilized, each, false);
        }
    }

    fn begin(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        cause: Cause,
        each: Move,

        deletes_first: bool,
    ) {
        // If the sources go first, the node is launched as any other, once their deletion has made room for it.
        let each = if deletes_first { Move { plan: Plan::default(), after: Price::ZERO, ..each } } else { each };
        let (cluster, Move { plan, before, eviction_cost, .. }) = (cx.cluster, &each);
        let sources: Vec<_> =
            each.sources.iter().filter_map(|id| Some(cluster.machine(id)?.claim?.meta.name.clone())).collect();
        let id = provisioner.random_name("move");
        let record = MoveRecord {
            id: id.clone(),
            cause,
            phase: MovePhase::Launching,
            sources: sources.len(),
            replacements: plan.new_nodes.len(),
            before: *before,
            eviction_cost: *eviction_cost,
            deletes_first,
        };
        let Some(mut operation) = Operation::new(cluster, record, &sources, Vec::new(), cx.now) else { return };

        operation.replacements = (plan.new_nodes.iter().zip(plan.pods_by_new_node()))
            .filter_map(|(node, pods)| provisioner.launch_replacement(cx, node, pods.len(), &operation.record))
            .collect();
        for Placement { pod, target } in &plan.placements {
            let destination = match target {
                Target::Existing(id) => id.clone(),
                Target::New(index) if let Some(claim) = operation.replacements.get(*index) => {
                    MachineId::Claim(claim.clone())
                }
                Target::New(_) => continue,
            };
            self.drain.destinations.insert(destination.clone());
            if pod.is_placeholder() {
                provisioner.plan_buffer_move(pod, destination);
            } else {
                self.drain.by_pod.insert(pod.id.clone(), destination);
            }
        }
        let machines = each.sources.iter().filter_map(|id| cluster.machine(id));
        let evictions = match deletes_first {
            true => machines.map(|machine| cluster.movable_pods(&machine).count()).sum(),
            false => plan.placements.iter().filter(|each| !each.pod.is_placeholder()).count(),
        };
        let (replacements, saving) = (operation.replacements.len(), each.saving());
        operation.predicted_saving = (cause == Cause::Underutilized && !deletes_first).then_some(saving);
        let started = DecisionKind::MoveStarted {
            id: id.clone(),
            cause,
            sources: sources.clone(),
            replacements,
            evictions,
            saving,
            deletes_first,
        };
        cx.emit(operation.subject(cluster), started);
        for claim in &sources {
            // A node is the source of one operation at most.
            self.operations.empty.remove(claim);
            if cause == Cause::Underutilized {
                cx.emit(About::named(cluster, Kind::NodeClaim, claim), DecisionKind::Chosen(id.clone()));
            }
        }
        self.operations.moves.push(operation);
    }
}
