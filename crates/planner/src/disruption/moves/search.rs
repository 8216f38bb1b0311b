//! When to look for moves.

use std::collections::BTreeMap;

use dovetail_model::{ConsolidationPolicy, DisruptionReason, MachineId, Name, SignedDuration, Timestamp};
use dovetail_solver::ConsolidationParams;

use super::Mover;
use crate::conditions::INITIALIZED;
use crate::context::Context;
use crate::disruption::ledger::Ledger;
use crate::disruption::{DisruptionInputs, DisruptionPlan, Purpose, Savings};
use crate::job::Question;
use crate::provisioning::Provisioner;
use crate::time::{after, seconds};

const PERIOD: SignedDuration = seconds(10);
/// Between searches, when the next wave of a renewal is due.
const URGENT_PERIOD: SignedDuration = seconds(2);
/// Nodes that can be sources this soon are waited for, so that one search plans for them all.
const RIPENING: SignedDuration = seconds(15);
/// From when the first of them is ripe.
const LONGEST_WAIT: SignedDuration = seconds(30);
/// With steering, a pool's sources may number this many times its budget.
const WAVES_PLANNED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Searcher {
    pub(super) is_outdated: bool,
    /// The next wave of a renewal may be due.
    pub(super) is_urgent: bool,
    pub(super) answer: Option<DisruptionPlan>,
    is_running: bool,
    not_before: Timestamp,
    /// When the clock alone may change the answer.
    next_change: Option<Timestamp>,
    waits_until: Option<Timestamp>,
    began: Timestamp,
}

impl Mover {
    pub(super) fn search(&mut self, cx: &mut Context<'_>, provisioner: &Provisioner) {
        let searcher = &mut self.searcher;
        searcher.is_outdated |= searcher.next_change.is_some_and(|time| cx.reached(time));
        let not_before = if searcher.is_urgent { after(searcher.began, URGENT_PERIOD) } else { searcher.not_before };
        if searcher.is_running || !searcher.is_outdated || !cx.reached(not_before) {
            return;
        }
        if !provisioner.has_solved() {
            return cx.poll(seconds(1));
        }
        if !searcher.is_urgent && searcher.waits_for_ripening(cx, provisioner) {
            return;
        }
        self.restraint.review(cx, &self.moves);
        let lapses = [self.restraint.next_lapse(cx.now), self.successors.next_lapse(cx.now)];
        let next_change = lapses.into_iter().flatten().chain(provisioner.next_lapse(cx.now)).min();
        self.searcher = Searcher {
            is_running: true,
            not_before: after(cx.now, PERIOD),
            next_change,
            began: cx.now,
            ..Searcher::default()
        };
        let (cluster, question) =
            (provisioner.with_buffers(cx.cluster), Question::Search(self.situation(cx, provisioner)));
        cx.ask_about(cluster.into_owned(), question, provisioner.options(cx));
    }

    pub(super) fn situation(&self, cx: &Context<'_>, provisioner: &Provisioner) -> DisruptionInputs {
        let mut reserved = BTreeMap::<Name, usize>::new();
        for (pool, nodes) in self.queued(cx.cluster).map(|(pool, _)| (pool, 1)).chain(self.unsaved.unseen(cx.cluster)) {
            *reserved.entry(pool.clone()).or_default() += nodes;
        }
        let mut situation = DisruptionInputs {
            terms: cx.settings.terms.clone(),
            gates: cx.settings.gates,
            busy: self.marks.machines().chain(provisioner.nominations.machines(cx.now)).cloned().collect(),
            pools_backing_off: self.restraint.pools(cx.now),
            machines_backing_off: self.restraint.machines(cx.now),
            recently_moved: self.successors.recently_moved(),
            reserved,
            renewing: self.moves.iter().map(|each| (each.pool.clone(), each.record.purpose)).collect(),
            resized: self.renewals.resized.clone(),
            is_live: true,
        };
        let mut ledger = situation.ledger(cx.cluster, cx.now);
        let most_removed = cx.cluster.pools.keys().map(|pool| (pool.clone(), self.most_removed(cx, &mut ledger, pool)));
        situation.terms = ConsolidationParams { most_removed: most_removed.collect(), ..situation.terms };
        situation
    }

    /// Nothing while the sources of earlier consolidations still queue for the budget.
    fn most_removed(&self, cx: &Context<'_>, ledger: &mut Ledger<'_>, pool: &Name) -> usize {
        let queued = self.queued(cx.cluster).filter(|each| *each == (pool, Purpose::Consolidation)).count();
        let reasons = [DisruptionReason::Underutilized, DisruptionReason::Empty];
        let allowances = reasons.map(|reason| ledger.limit_ahead(pool, reason).allowance);
        let Some(allowance) = allowances.into_iter().find(|each| each.budget > 0) else { return 0 };
        let most = match allowance.left().saturating_sub(queued) {
            spare @ 1.. if cx.settings.steering => {
                spare.saturating_add(allowance.budget.saturating_mul(WAVES_PLANNED - 1))
            }
            spare => spare,
        };
        most.min(ledger.left_this_hour(pool))
    }

    pub(super) fn take_proposal(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner) {
        let Some(proposal) = self.searcher.answer.take() else { return };
        self.searcher.is_running = false;
        self.searcher.next_change = self.searcher.next_change.into_iter().chain(proposal.next_change).min();
        let has_moves = !proposal.moves.is_empty() || !proposal.renewals.is_empty();
        let mut savings = Savings::of(cx.cluster, &proposal);
        savings.open = savings.open + self.moves.iter().map(|each| each.saving_left(cx.cluster)).sum();
        self.verdicts.tell(cx, &proposal, has_moves || !self.moves.is_empty(), savings);
        if has_moves {
            // Whatever is not started now is worth another search.
            self.searcher.is_outdated = true;
            self.start(cx, provisioner, proposal);
        } else {
            self.stale_proposals = 0;
        }
    }
}

impl Searcher {
    fn waits_for_ripening(&mut self, cx: &mut Context<'_>, provisioner: &Provisioner) -> bool {
        let cluster = cx.cluster;
        let ripe_times = cluster.claims().values().filter(|claim| claim.meta.deleting.is_none()).filter_map(|claim| {
            let disruption = &cluster.pools.get(claim.pool()?)?.disruption;
            let since = claim.status.last_pod_event.or(claim.status.conditions.true_since(INITIALIZED))?;
            let span = disruption.consolidate_after.filter(|_| disruption.policy != ConsolidationPolicy::WhenEmpty)?;
            let free = provisioner.nominations.free_from(&MachineId::Claim(claim.meta.name.clone()))?;
            Some(after(since, span).max(free))
        });
        let Some(next) = ripe_times.filter(|time| cx.now < *time && *time <= after(cx.now, RIPENING)).min() else {
            return false;
        };
        self.not_before = next.min(*self.waits_until.get_or_insert(after(next, LONGEST_WAIT)));
        !cx.reached(self.not_before)
    }
}
