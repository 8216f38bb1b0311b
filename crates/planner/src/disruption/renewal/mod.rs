//! Planning the replacement of nodes that are drifted, near their expiry, or too full for a daemon.

mod due;
mod one_for_one;
mod waves;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Claim, Cluster, DisruptionReason, Machine, MachineId, Name, Pod, Pool, Target, Timestamp, keys};
use dovetail_solver::{Candidate, Move, Options, Replacement, replace};

use super::blockers::yields_to_grace_period;
use super::field::{Field, Judge};
use super::flaws::keep_sound;
use super::ledger::Ledger;
use super::rollout::{Phase, Rollout};
use super::worth::{movable_pods, price_of};
use super::{DisruptionInputs, EffectivePolicy, KeepReason, Purpose};
use crate::conditions::{CONSOLIDATABLE, DISRUPTION_REASON};
pub use due::Due;
pub(crate) use due::{Dues, crowded_out_daemons};
pub(crate) use waves::waves;

/// Nodes of one pool that go for one purpose.
#[derive(Debug, Clone, PartialEq)]
pub struct ReplacementPlan {
    pub purpose: Purpose,
    pub pool: Name,
    pub moves: Vec<Move>,
    /// The pool's rollout as it stood. A wave is not started if that has changed since.
    pub(crate) rollout: Rollout,
}

/// A node that should be replaced.
#[derive(Debug, Clone, PartialEq)]
pub struct Outdated {
    pub machine: MachineId,
    pub due: Due,
    /// Why it is not, for now. `None` if a move removes it.
    pub hold: Option<KeepReason>,
}

/// Each renewal is planned in the room that the earlier ones leave, which `field.options` then closes.
pub(super) fn plan(
    cluster: &Cluster,
    field: &mut Field,
    situation: &DisruptionInputs,
    now: Timestamp,
) -> (Vec<ReplacementPlan>, Vec<Outdated>) {
    if field.dues.claims.is_empty() {
        return Default::default();
    }
    let mut planner = ReplacementPlanner {
        judge: Judge::new(cluster, situation, now),
        ledger: situation.ledger(cluster, now),
        renewals: Vec::new(),
        outdated: BTreeMap::new(),
    };
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    for (name, dues) in &field.dues.claims {
        let Some(machine) = cluster.claims().get(name).map(|claim| cluster.machine_of_claim(claim)) else { continue };
        let mut verdicts = dues.iter().map(|due| (due, planner.admits(&machine, due.purpose())));
        let Some(first) = verdicts.next() else { continue };
        // Drift that is switched off must not keep a node from being replaced ahead of its deadline.
        let is_off = matches!(&first.1, Err(KeepReason::Braked(_)));
        let (due, verdict) = verdicts.find(|(_, verdict)| is_off && verdict.is_ok()).unwrap_or(first);
        if let Ok(pool) = &verdict {
            queues.entry((due.purpose(), &pool.meta.name)).or_default().push(machine);
        }
        let hold = Some(verdict.err().unwrap_or(KeepReason::Queued));
        planner.outdated.insert(machine.id(), Outdated { machine: machine.id(), due: due.clone(), hold });
    }
    for ((purpose, pool), queue) in queues {
        planner.renew(field, &cluster.pools[pool], purpose, queue);
    }
    (planner.renewals, planner.outdated.into_values().collect())
}

struct ReplacementPlanner<'a> {
    judge: Judge<'a>,
    ledger: Ledger<'a>,
    renewals: Vec<ReplacementPlan>,
    outdated: BTreeMap<MachineId, Outdated>,
}

impl<'a> ReplacementPlanner<'a> {
    fn admits(&mut self, machine: &Machine<'a>, purpose: Purpose) -> Result<&'a Pool, KeepReason> {
        let (cluster, pool) = (self.judge.cluster, self.judge.renewable_pool(machine, purpose)?);
        let name = &pool.meta.name;
        let limit = self.ledger.limit_ahead(name, DisruptionReason::Drifted);
        let is_live = self.judge.situation.is_live;
        let refusal = limit.refusal(name, DisruptionReason::Drifted);
        if let Some(why) = refusal.filter(|_| is_live || limit.allowance.budget == 0) {
            return Err(why);
        }
        let is_true = |kind| machine.claim.is_some_and(|claim| claim.status.conditions.is_true(kind));
        let goes_as_empty = is_live
            && is_true(CONSOLIDATABLE)
            && movable_pods(cluster, machine).next().is_none()
            && self.ledger.limit(name, DisruptionReason::Empty).allowance.budget > 0;
        if goes_as_empty {
            return Err(KeepReason::Empty);
        }
        if is_live && is_true(DISRUPTION_REASON) { Err(KeepReason::Busy) } else { Ok(pool) }
    }

    fn renew(&mut self, field: &mut Field, pool: &'a Pool, purpose: Purpose, mut queue: Vec<Machine<'a>>) {
        let Judge { cluster, situation, .. } = self.judge;
        let (name, rules) = (&pool.meta.name, EffectivePolicy::of(cluster, pool));
        let rollout = Rollout::or_new(cluster, pool);
        let is_loaded = |machine: &Machine<'_>| movable_pods(cluster, machine).next().is_some();
        let needs_wave = |machine: &Machine<'_>| pool.replicas.is_some() || is_loaded(machine);
        queue.sort_by_cached_key(|machine| {
            let is_suffering = movable_pods(cluster, machine).any(|pod| !pod.ready && rollout.watches(pod));
            let is_forced = self.judge.blocker(machine, |_| true).is_some_and(|it| yields_to_grace_period(&it));
            let created = machine.claim.map(|claim| claim.meta.created);
            (needs_wave(machine), !is_suffering, !is_loaded(machine), is_forced, created)
        });
        let room = self.ledger.limit_ahead(name, DisruptionReason::Drifted).allowance.left();
        let free = queue.iter().take_while(|machine| !needs_wave(machine)).count();
        let is_guarded = purpose == Purpose::Drift;
        let is_waiting = situation.renewing.contains(&(name.clone(), purpose));
        let most = |wave: usize| if is_guarded { room.min(free.saturating_add(wave)) } else { room };
        // Until an edit is stamped, the nodes of the last revision do not show as drifted, and they may be the worst.
        let is_stamped = pool.meta.annotations.get(keys::POOL_HASH) == Some(&pool.template_hash);
        if situation.is_live && is_guarded && (rollout.phase != Phase::Ready || !is_stamped) {
            queue.truncate(free);
        }
        if queue.is_empty() || is_waiting {
            return;
        }
        let shop = field.shop(cluster);
        // A plan of all waves tries the first alone only to see whether limits let the rollout begin.
        let is_trial = !situation.is_live && shop.pools.values().any(|pool| !pool.limits.is_empty());
        let first = if situation.is_live {
            most(rollout.next_size(&rules))
        } else if is_trial {
            1
        } else {
            queue.len()
        };
        let mut found = self.find(&shop, field, pool, &queue, first);
        let canary = most(rules.canary_nodes());
        if is_guarded
            && situation.is_live
            && !rollout.is_proven
            && first > canary
            && found.moves.iter().any(|it| tries_spec(cluster, it, name))
        {
            found = self.find(&shop, field, pool, &queue, canary.max(1));
        }
        // Sources give their share of a limit back as they go, so only the first wave must fit beside them.
        let mut shop = shop;
        if is_trial && !found.moves.is_empty() {
            give_back_limits(shop.to_mut(), name, &queue);
            found = self.find(&shop, field, pool, &queue, queue.len());
        }
        let Found { mut moves, mut holds } = found;
        if pool.replicas.is_none() {
            holds.extend(keep_sound(&shop, &[], &mut moves));
            if !field.earlier.is_empty() {
                // What does not go with an earlier renewal is planned again when that has begun.
                let together = if situation.is_live { shop } else { without_limits(shop) };
                keep_sound(&together, &field.earlier, &mut moves);
            }
            field.earlier.extend(moves.iter().cloned());
        }
        let removed = moves.iter().flat_map(|each| &each.sources).map(|id| (id.clone(), None));
        for (id, hold) in holds.into_iter().map(|(id, why)| (id, Some(why))).chain(removed) {
            if hold.is_none() && situation.is_live {
                self.ledger.promise(name);
            }
            self.outdated.entry(id).and_modify(|each| each.hold = hold);
        }
        if !moves.is_empty() {
            field.count_on(&moves);
            self.renewals.push(ReplacementPlan { purpose, pool: name.clone(), moves, rollout });
        }
    }

    fn find(&self, shop: &Cluster, field: &Field, pool: &Pool, queue: &[Machine<'_>], most: usize) -> Found {
        let candidates: Vec<_> = queue.iter().map(|machine| candidate(shop, machine)).collect();
        if pool.replicas.is_some() {
            return one_for_one::replace(shop, pool, &candidates, most, &field.options, self.judge.situation.is_live);
        }
        let found = Found::from(replace(shop, &candidates, most, &field.options));
        if !found.moves.is_empty() {
            return found;
        }
        // A pool at its limit can only make room by filling nodes that go later.
        let closed = field.options.closed.difference(&field.only_outgoing).cloned().collect();
        let crowded = Found::from(replace(shop, &candidates, most, &Options { closed, ..field.options.clone() }));
        if crowded.moves.is_empty() { found } else { crowded }
    }
}

#[derive(Default)]
struct Found {
    moves: Vec<Move>,
    holds: Vec<(MachineId, KeepReason)>,
}

impl From<Replacement> for Found {
    fn from(Replacement { moves, stuck }: Replacement) -> Self {
        let homeless = |(id, pod, reason): (_, Arc<Pod>, _)| (id, KeepReason::Homeless { pod: pod.id.clone(), reason });
        Self { moves, holds: stuck.into_iter().map(homeless).collect() }
    }
}

fn candidate(cluster: &Cluster, machine: &Machine<'_>) -> Candidate {
    let price = price_of(cluster, machine).unwrap_or_default();
    Candidate { machine: machine.id(), price, eviction_weight: 0.0, replaceable: true }
}

/// Whether the move puts pods on what the pool launches today.
fn tries_spec(cluster: &Cluster, each: &Move, pool: &Name) -> bool {
    let is_of_pool = |target: &Target| match target {
        Target::New(_) => true,
        Target::Existing(id) => cluster.machine(id).is_some_and(|machine| machine.pool() == Some(pool)),
    };
    each.plan.placements.iter().any(|placement| is_of_pool(&placement.target))
}

fn give_back_limits(cluster: &mut Cluster, pool: &Name, going: &[Machine<'_>]) {
    let limits = cluster.pools.get_mut(pool).into_iter().flat_map(|pool| &mut pool.limits);
    for (resource, limit) in limits.filter(|(_, limit)| **limit > 0) {
        let share = |claim: &Claim| if resource == keys::NODES { 1 } else { claim.status.capacity.get(resource) };
        *limit = going.iter().filter_map(|machine| machine.claim).map(share).fold(*limit, i64::saturating_add);
    }
}

/// A limit of nothing is a ban, and stays.
pub(super) fn without_limits(mut cluster: Cow<'_, Cluster>) -> Cow<'_, Cluster> {
    if cluster.pools.values().any(|pool| !pool.limits.is_empty()) {
        cluster.to_mut().pools.values_mut().for_each(|pool| pool.limits.retain(|_, limit| *limit == 0));
    }
    cluster
}
