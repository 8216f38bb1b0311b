//! From a proposal to moves that are under way.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, MachineId, Name, Placement, Target};
use dovetail_solver::Move;

use super::recheck::Recheck;
use super::record::{Record, Role};
use super::renewals::needs_wave;
use super::restraint::Baseline;
use super::{Mover, Source, Underway, tell};
use crate::DecisionKind;
use crate::context::Context;
use crate::disruption::field::Judge;
use crate::disruption::{DisruptionInputs, DisruptionPlan, Field, Purpose, ReplacementPlan, budget_reason};
use crate::provisioning::Provisioner;

/// When this many proposals in a row came too late, the next may be trimmed to what has not changed.
const STALE_PROPOSALS: u32 = 2;

impl Mover {
    pub(super) fn start(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner, proposal: DisruptionPlan) {
        let situation = self.situation(cx, provisioner);
        let mut field =
            Field::survey(&provisioner.with_buffers(cx.cluster), &situation, &provisioner.options(cx), cx.now);
        for renewal in proposal.renewals {
            self.start_renewal(cx, provisioner, (&field, &situation), renewal);
        }
        field.close_unsettled(cx.cluster, cx.now);
        self.start_consolidation(cx, provisioner, &field, proposal.moves);
    }

    fn start_renewal(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        (field, situation): (&Field, &DisruptionInputs),
        ReplacementPlan { purpose, pool, mut moves, rollout }: ReplacementPlan,
    ) {
        let cluster = cx.cluster;
        let Some(pool) = cluster.pools.get(&pool) else { return };
        let judge = Judge::new(cluster, situation, cx.now);
        let may_go = |id: &&MachineId| {
            let Some((machine, claim)) = cluster.machine(id).and_then(|it| Some((it, it.claim?))) else { return false };
            let mut dues = field.dues.claims.get(&claim.meta.name).into_iter().flatten();
            dues.any(|due| due.purpose() == purpose) && judge.renewable_pool(&machine, purpose).is_ok()
        };
        let candidates: BTreeSet<_> = moves.iter().flat_map(|it| &it.sources).filter(may_go).cloned().collect();
        if pool.replicas.is_some() {
            moves.retain(|each| each.sources.iter().all(|id| candidates.contains(id)));
        } else {
            let closed = &field.options.closed.difference(&field.only_outgoing).cloned().collect();
            let cluster = &with_claims_in_creation(cx, provisioner, field);
            moves = Recheck { cluster, candidates, closed, terms: None, may_trim: true }.sound(moves);
        }
        let is_tested = |id: &&MachineId| cluster.machine(id).is_some_and(|it| needs_wave(cluster, &it, pool));
        let wave: Vec<_> = moves.iter().flat_map(|each| &each.sources).filter(is_tested).cloned().collect();
        if purpose != Purpose::Drift || wave.is_empty() || self.rollouts.begin_wave(cx, pool, &rollout, &wave) {
            moves.into_iter().for_each(|each| self.begin(cx, provisioner, purpose, each, Baseline::default()));
        }
    }

    fn start_consolidation(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        field: &Field,
        proposed: Vec<Move>,
    ) {
        let (cluster, mut most_removed) =
            (with_claims_in_creation(cx, provisioner, field), field.terms.most_removed.clone());
        let removals = |moves: &[Move]| moves.iter().map(|each| each.sources.len()).sum::<usize>();
        let wanted = removals(&proposed);
        let recheck = Recheck {
            cluster: &cluster,
            candidates: field.candidates.iter().map(|each| each.machine.clone()).collect(),
            closed: &field.options.closed,
            terms: Some(&field.terms),
            may_trim: self.stale_proposals >= STALE_PROPOSALS,
        };
        let mut moves = recheck.sound(proposed);
        self.stale_proposals = if removals(&moves) < wanted { self.stale_proposals.saturating_add(1) } else { 0 };
        moves.retain(|each| {
            each.sources.iter().filter_map(|id| cluster.machine(id)?.pool()).all(|pool| {
                let left = most_removed.entry(pool.clone()).or_default();
                left.checked_sub(1).map(|rest| *left = rest).is_some()
            })
        });
        let baselines = Baseline::of_each(cx.cluster, &moves);
        for (each, baseline) in moves.into_iter().zip(baselines) {
            self.begin(cx, provisioner, Purpose::Consolidation, each, baseline);
        }
    }

    fn begin(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        purpose: Purpose,
        each: Move,
        baseline: Baseline,
    ) {
        let (cluster, now) = (cx.cluster, cx.now);
        let source = |id| {
            let machine = cluster.machine(id)?;
            Some(Source::new(machine.claim?.meta.name.clone(), purpose, budget_reason(cluster, &machine), now))
        };
        let sources: Vec<_> = each.sources.iter().filter_map(source).collect();
        let Some(subject) = sources.first().map(|source| source.claim.clone()) else { return };
        let Move { plan, before, eviction_cost, .. } = &each;
        let record = Record {
            id: provisioner.random_name("move"),
            purpose,
            is_draining: false,
            sources: sources.len(),
            replacements: plan.new_nodes.len(),
            before: *before,
            eviction_cost: *eviction_cost,
        };
        let annotation = record.annotation(Role::Replacement);
        let replacements: Vec<Name> = (plan.new_nodes.iter().zip(plan.pods_by_new_node()))
            .filter_map(|(node, pods)| provisioner.buy_replacement(cx, node, pods.len(), purpose, annotation.clone()))
            .collect();
        for Placement { pod, target } in &plan.placements {
            let target = match target {
                Target::Existing(id) => Some(id.clone()),
                Target::New(index) => replacements.get(*index).cloned().map(MachineId::Claim),
            };
            self.targets.extend(target.clone());
            match target {
                Some(target) if pod.is_placeholder() => provisioner.plan_reseating(pod, target),
                _ => self.slots.extend(target.map(|target| (pod.id.clone(), target))),
            }
        }
        let what = DecisionKind::MoveStarted {
            id: record.id.clone(),
            purpose,
            sources: sources.iter().map(|source| source.claim.clone()).collect(),
            replacements: replacements.len(),
            evictions: plan.placements.iter().filter(|each| !each.pod.is_placeholder()).count(),
            saving: each.saving(),
        };
        tell(cx, &subject, what);
        for source in sources.iter().filter(|_| !purpose.is_renewal()) {
            tell(cx, &source.claim, DecisionKind::Chosen(record.id.clone()));
        }
        self.moves.push(Underway {
            record,
            sources,
            replacements,
            pool: cluster.claims().get(&subject).and_then(|claim| claim.pool()).cloned().unwrap_or_default(),
            subject,
            began: now,
            progress: now,
            is_committed: false,
            has_removed: false,
            setback: None,
            baseline,
        });
    }
}

/// They count against limits.
fn with_claims_in_creation(cx: &Context<'_>, provisioner: &Provisioner, field: &Field) -> Cluster {
    let mut cluster = field.shop(&provisioner.with_buffers(cx.cluster)).into_owned();
    for claim in provisioner.claims_in_creation() {
        cluster.insert_claim(claim.clone());
    }
    cluster
}
