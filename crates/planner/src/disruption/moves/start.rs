//! From a proposal, which is stale by now, to moves that are under way.

use std::collections::BTreeSet;

use dovetail_check::audit;
use dovetail_model::{MachineId, Name, Placement, Plan, Target};
use dovetail_solver::Move;

use super::record::{Record, Role};
use super::restraint::Baseline;
use super::{Mover, Source, Underway, tell};
use crate::What;
use crate::context::Context;
use crate::disruption::budget_reason;
use crate::disruption::candidates::Field;
use crate::disruption::worth::movable_pods;
use crate::provisioning::Provisioner;

impl Mover {
    pub(super) fn start(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner, mut moves: Vec<Move>) {
        let mut situation = self.situation(cx, provisioner);
        let field = Field::survey(cx.cluster, &situation, &provisioner.options(cx), cx.now);
        let candidates: BTreeSet<_> = field.candidates.iter().map(|each| &each.machine).collect();
        moves.retain_mut(|each| {
            let is_closed =
                |each: &Placement| matches!(&each.target, Target::Existing(id) if field.options.closed.contains(id));
            each.sources.iter().all(|id| candidates.contains(id))
                && !each.plan.placements.iter().any(is_closed)
                && bring_up_to_date(cx, each)
                && each.sources.iter().filter_map(|id| cx.cluster.machine(id)?.pool()).all(|pool| {
                    let left = situation.terms.most_removed.entry(pool.clone()).or_default();
                    left.checked_sub(1).map(|rest| *left = rest).is_some()
                })
        });
        let are_sound = passes_audit(cx, provisioner, &moves);
        let baselines = Baseline::of_each(cx.cluster, &moves);
        for (each, baseline) in moves.into_iter().zip(baselines) {
            if are_sound || passes_audit(cx, provisioner, std::slice::from_ref(&each)) {
                self.begin(cx, provisioner, each, baseline);
            }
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
        self.progress = now;
        self.moves.push(Underway {
            record,
            sources,
            replacements,
            subject,
            began: now,
            is_committed: false,
            has_removed: false,
            setback: None,
            baseline,
        });
    }
}

/// Gives the placements their pods as they are now. Returns whether every pod of the sources still has one.
fn bring_up_to_date(cx: &Context<'_>, each: &mut Move) -> bool {
    let cluster = cx.cluster;
    let sources = each.sources.iter().filter_map(|id| cluster.machine(id));
    let mut pods: BTreeSet<_> = sources.flat_map(|each| movable_pods(cluster, &each)).map(|pod| &pod.id).collect();
    // A pod that has gone leaves a new node larger than it need be, so the move is planned again.
    each.plan.placements.iter_mut().all(|placement| {
        let current = cluster.pods().get(&placement.pod.id).filter(|pod| pods.remove(&pod.id));
        current.map(|pod| placement.pod = pod.clone()).is_some()
    }) && pods.is_empty()
}

/// Claims that are being created count against limits, and so do the sources: replacements are launched first.
fn passes_audit(cx: &Context<'_>, provisioner: &Provisioner, moves: &[Move]) -> bool {
    let (mut afterwards, mut whole) = (cx.cluster.clone(), Plan::default());
    for claim in provisioner.claims_in_creation() {
        afterwards.insert_claim(claim.clone());
    }
    for each in moves {
        for mut node in each.sources.iter().filter_map(|id| cx.cluster.machine(id)?.node.cloned()) {
            node.meta.deleting = Some(cx.now);
            afterwards.insert_node(node);
        }
        let offset = whole.new_nodes.len();
        whole.new_nodes.extend(each.plan.new_nodes.iter().cloned());
        whole.placements.extend(each.plan.placements.iter().map(|placement| match placement.target {
            Target::New(index) => Placement { pod: placement.pod.clone(), target: Target::New(offset + index) },
            Target::Existing(_) => placement.clone(),
        }));
    }
    audit(&afterwards, &whole).is_empty()
}
