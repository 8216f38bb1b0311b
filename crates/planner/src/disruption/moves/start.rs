//! From a proposal to moves that are under way.

use dovetail_model::{MachineId, Name, Placement, Target};
use dovetail_solver::Move;

use super::recheck::Recheck;
use super::record::{Record, Role};
use super::restraint::Baseline;
use super::{Mover, Source, Underway, tell};
use crate::What;
use crate::context::Context;
use crate::disruption::{Field, budget_reason};
use crate::provisioning::Provisioner;

/// When this many proposals in a row came too late, the next may be trimmed to what has not changed.
const STALE_PROPOSALS: u32 = 2;

impl Mover {
    pub(super) fn start(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner, proposed: Vec<Move>) {
        let mut situation = self.situation(cx, provisioner);
        let field = Field::survey(cx.cluster, &situation, &provisioner.options(cx), cx.now);
        let mut cluster = cx.cluster.clone();
        for claim in provisioner.claims_in_creation() {
            cluster.insert_claim(claim.clone());
        }
        let removals = |moves: &[Move]| moves.iter().map(|each| each.sources.len()).sum::<usize>();
        let (wanted, may_trim) = (removals(&proposed), self.stale_proposals >= STALE_PROPOSALS);
        let mut moves = Recheck { cluster: &cluster, field: &field, terms: &situation.terms, may_trim }.sound(proposed);
        self.stale_proposals = if removals(&moves) < wanted { self.stale_proposals.saturating_add(1) } else { 0 };
        moves.retain(|each| {
            each.sources.iter().filter_map(|id| cluster.machine(id)?.pool()).all(|pool| {
                let left = situation.terms.most_removed.entry(pool.clone()).or_default();
                left.checked_sub(1).map(|rest| *left = rest).is_some()
            })
        });
        let baselines = Baseline::of_each(cx.cluster, &moves);
        for (each, baseline) in moves.into_iter().zip(baselines) {
            self.begin(cx, provisioner, each, baseline);
        }
    }

    fn begin(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner, each: Move, baseline: Baseline) {
        let (cluster, now) = (cx.cluster, cx.now);
        let source = |id| {
            let machine = cluster.machine(id)?;
            Some(Source::new(machine.claim?.meta.name.clone(), budget_reason(cluster, &machine), now))
        };
        let sources: Vec<_> = each.sources.iter().filter_map(source).collect();
        let Some(subject) = sources.first().map(|source| source.claim.clone()) else { return };
        let Move { plan, before, toll, .. } = &each;
        let record = Record {
            id: provisioner.random_name("move"),
            is_draining: false,
            sources: sources.len(),
            replacements: plan.new_nodes.len(),
            before: *before,
            toll: *toll,
        };
        let annotation = record.annotation(Role::Replacement);
        let replacements: Vec<Name> = (plan.new_nodes.iter().zip(plan.pods_by_new_node()))
            .filter_map(|(node, pods)| provisioner.buy_replacement(cx, node, pods.len(), annotation.clone()))
            .collect();
        for Placement { pod, target } in &plan.placements {
            let target = match target {
                Target::Existing(id) => Some(id.clone()),
                Target::New(index) => replacements.get(*index).cloned().map(MachineId::Claim),
            };
            self.targets.extend(target.clone());
            self.slots.extend(target.map(|target| (pod.id.clone(), target)));
        }
        let what = What::MoveStarted {
            id: record.id.clone(),
            sources: sources.iter().map(|source| source.claim.clone()).collect(),
            replacements: replacements.len(),
            evictions: plan.placements.len(),
            saving: each.saving(),
        };
        tell(cx, &subject, what);
        self.moves.push(Underway {
            record,
            sources,
            replacements,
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
