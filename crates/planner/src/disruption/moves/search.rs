//! When to look for moves, and what to say of the nodes that stay.

use std::collections::BTreeMap;

use dovetail_model::{ConsolidationPolicy, DisruptionReason, Machine, MachineId, Name, SignedDuration, Timestamp};
use dovetail_solver::Terms;

use super::{Mover, machine_named, tell};
use crate::conditions::INITIALIZED;
use crate::context::Context;
use crate::disruption::worth::movable_pods;
use crate::disruption::{Kept, Proposal, Situation};
use crate::job::Question;
use crate::provisioning::Provisioner;
use crate::time::{after, seconds};
use crate::{Notice, What};

const PERIOD: SignedDuration = seconds(10);
/// Nodes that can be sources this soon are waited for, so that one search plans for them all.
const RIPENING: SignedDuration = seconds(15);
/// From when the first of them is ripe.
const LONGEST_WAIT: SignedDuration = seconds(30);
/// With steering, a pool's sources may number this many times its budget.
const WAVES_PLANNED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Searcher {
    pub(super) is_outdated: bool,
    pub(super) answer: Option<Proposal>,
    is_running: bool,
    not_before: Timestamp,
    /// When the clock alone may change the answer.
    next_change: Option<Timestamp>,
    waits_until: Option<Timestamp>,
    /// What was last said of each machine that stays.
    told: BTreeMap<Name, What>,
}

impl Mover {
    pub(super) fn search(&mut self, cx: &mut Context<'_>, provisioner: &Provisioner) {
        let searcher = &mut self.searcher;
        searcher.is_outdated |= searcher.next_change.is_some_and(|time| cx.reached(time));
        if searcher.is_running || !searcher.is_outdated || !cx.reached(searcher.not_before) {
            return;
        }
        if !provisioner.has_solved() {
            return cx.poll(seconds(1));
        }
        if searcher.waits_for_ripening(cx, provisioner) {
            return;
        }
        self.restraint.review(cx, &self.moves);
        let lapses = [self.restraint.next_lapse(cx.now), self.successors.next_lapse(cx.now)];
        let next_change = lapses.into_iter().flatten().chain(provisioner.next_lapse(cx.now)).min();
        self.searcher = Searcher {
            is_running: true,
            not_before: after(cx.now, PERIOD),
            next_change,
            told: std::mem::take(&mut self.searcher.told),
            ..Searcher::default()
        };
        cx.ask(Question::Search(self.situation(cx, provisioner)), provisioner.options(cx));
    }

    pub(super) fn situation(&self, cx: &Context<'_>, provisioner: &Provisioner) -> Situation {
        let most_removed = cx.cluster.pools.keys().map(|pool| (pool.clone(), self.most_removed(cx, pool))).collect();
        Situation {
            terms: Terms { most_removed, ..cx.settings.terms.clone() },
            busy: self.marks.machines().chain(provisioner.nominations.machines(cx.now)).cloned().collect(),
            pools_backing_off: self.restraint.pools(cx.now),
            machines_backing_off: self.restraint.machines(cx.now),
            recently_moved: self.successors.recently_moved(),
            leave_empty: true,
        }
    }

    /// Nothing while the sources of earlier moves still queue for the budget.
    fn most_removed(&self, cx: &Context<'_>, pool: &Name) -> usize {
        let is_of_pool = |machine: Machine<'_>| machine.pool() == Some(pool);
        let queued =
            self.sources().filter(|each| !each.is_admitted && each.machine(cx.cluster).is_some_and(is_of_pool)).count();
        let allowances =
            [DisruptionReason::Underutilized, DisruptionReason::Empty].map(|each| cx.allowance(pool, each));
        let Some(allowance) = allowances.into_iter().find(|each| each.budget > 0) else { return 0 };
        match allowance.left().saturating_sub(queued) {
            spare @ 1.. if cx.settings.steering => {
                spare.saturating_add(allowance.budget.saturating_mul(WAVES_PLANNED - 1))
            }
            spare => spare,
        }
    }

    pub(super) fn take_proposal(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner) {
        let Some(Proposal { moves, kept, next_change }) = self.searcher.answer.take() else { return };
        self.searcher.is_running = false;
        self.searcher.next_change = self.searcher.next_change.into_iter().chain(next_change).min();
        self.searcher.explain(cx, &kept, !moves.is_empty() || !self.moves.is_empty());
        if moves.is_empty() {
            self.stale_proposals = 0;
        } else {
            // Whatever is not started now is worth another search.
            self.searcher.is_outdated = true;
            self.start(cx, provisioner, moves);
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

    /// Each verdict is told once, and again only after another has taken its place.
    fn explain(&mut self, cx: &mut Context<'_>, kept: &[(MachineId, Kept)], is_moving: bool) {
        let cluster = cx.cluster;
        let kept: BTreeMap<_, _> = kept.iter().map(|(id, why)| (id, why)).collect();
        self.told.retain(|name, _| cluster.claims().contains_key(name));
        let (mut eligible, mut empty) = (0, 0);
        for name in cluster.claims().keys() {
            let id = MachineId::Claim(name.clone());
            let what = match kept.get(&id) {
                None => {
                    eligible += 1;
                    // While moves go on, much of the room is spoken for, and the verdict is not final.
                    if is_moving {
                        continue;
                    }
                    What::Unconsolidatable("removing it would not save enough to repay its evictions".into())
                }
                Some(Kept::Empty) => {
                    empty += 1;
                    continue;
                }
                Some(Kept::Leaving | Kept::Busy | Kept::NotInitialized | Kept::AwaitsPod(_)) => continue,
                Some(Kept::Settling { .. } | Kept::BackingOff | Kept::NotManaged) => continue,
                Some(Kept::PoolBudget { allowance, .. }) if allowance.budget > 0 => continue,
                // The removal of empty nodes gives its own reasons.
                Some(Kept::Blocked(_) | Kept::PoolBudget { .. }) if !has_movable_pods(cx, name) => continue,
                Some(why @ (Kept::Blocked(_) | Kept::PoolBudget { .. } | Kept::ToleratesDisruption(_))) => {
                    What::DisruptionBlocked(why.to_string())
                }
                Some(why) => What::Unconsolidatable(why.to_string()),
            };
            if self.told.insert(name.clone(), what.clone()).is_none_or(|before| before != what) {
                tell(cx, name, what);
            }
        }
        cx.notices.push(Notice::general(What::Searched { eligible, empty }));
    }
}

fn has_movable_pods(cx: &Context<'_>, claim: &Name) -> bool {
    let machine = machine_named(cx.cluster, claim);
    machine.is_some_and(|machine| movable_pods(cx.cluster, &machine).next().is_some())
}
