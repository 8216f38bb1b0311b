//! Removal of empty nodes: record the intent, taint, look again, delete. Any step that fails to hold undoes the rest.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, DisruptionReason, Kind, Machine, MachineId, Name, SignedDuration};

use super::{Allowance, Mover, Purpose, blocker};
use crate::agenda::{Agenda, Task};
use crate::conditions::DISRUPTION_REASON;
use crate::context::Context;
use crate::lifecycle::Memo;
use crate::provisioning::Provisioner;
use crate::time::seconds;
use crate::{DecisionKind, Request};

/// No event on the node tells that a blocker has gone, or that a budget's window has ended.
const RECHECK: SignedDuration = seconds(10);

/// Empty nodes that nothing protects.
#[derive(Debug, Default)]
pub(crate) struct Empties {
    by_pool: BTreeMap<Name, BTreeMap<Name, Stage>>,
    pool_of: BTreeMap<Name, Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitsBudget {
        told: bool,
    },
    Granted,
    /// Still empty at the second look.
    Confirmed,
}

impl Empties {
    /// Moves a machine along, or back, and says how to mark it. `is_due` is whether it may go if it is empty.
    pub(crate) fn review(
        &mut self,
        cx: &mut Context<'_>,
        memo: &mut Memo,
        provisioner: &Provisioner,
        machine: &Machine<'_>,
        is_due: bool,
    ) -> Option<DisruptionReason> {
        let (claim, node) = machine.claim.zip(machine.node_name())?;
        let Some(pool) = claim.pool().filter(|_| is_due && is_removable(cx, memo, provisioner, machine)) else {
            self.withdraw(&claim.meta.name, cx.agenda);
            return None;
        };
        let stage = self.enlist(pool, &claim.meta.name, cx.agenda);
        if matches!(stage, Stage::AwaitsBudget { .. }) {
            return None;
        }
        *stage = Stage::Granted;
        if claim.status.conditions.is_true(DISRUPTION_REASON) && memo.is_sealed(cx, node) {
            *stage = Stage::Confirmed;
            cx.agenda.wake(Task::RemoveEmpty(pool.clone()));
        }
        Some(DisruptionReason::Empty)
    }

    /// The pool of each node that has been granted budget, and does not show it yet.
    pub(super) fn unrecorded<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Name> {
        let stages = self.by_pool.iter().flat_map(|(pool, stages)| stages.iter().map(move |each| (pool, each)));
        stages
            .filter(|(_, (name, stage))| !matches!(stage, Stage::AwaitsBudget { .. }) && is_unrecorded(cluster, name))
            .map(|(pool, _)| pool)
    }

    pub(super) fn machines(&self) -> impl Iterator<Item = MachineId> {
        self.pool_of.keys().cloned().map(MachineId::Claim)
    }

    /// Hands out a pool's budget, and deletes what is confirmed while the budget still covers it.
    pub(crate) fn spend_budget(&mut self, cx: &mut Context<'_>, pool: &Name, mover: &mut Mover) {
        const REASON: DisruptionReason = DisruptionReason::Empty;
        let (cluster, mut is_waiting, mut is_served) = (cx.cluster, false, false);
        let ledger = self.by_pool.contains_key(pool).then(|| mover.ledger(cx, self));
        if let Some((mut ledger, stages)) = ledger.zip(self.by_pool.get_mut(pool)) {
            let is_up = mover.turns.is_up(pool, Purpose::Emptiness);
            // Sources that queue have had replacements launched for them, so their share of the hour is kept.
            let promised = mover.queued(cluster).filter(|(other, _)| *other == pool).count();
            for (name, stage) in stages {
                let Some(claim) = cluster.claims().get(name) else { continue };
                let limit = ledger.limit(pool, REASON);
                let Allowance { budget, used } = limit.allowance;
                match *stage {
                    Stage::AwaitsBudget { .. } if is_up && used < budget && ledger.left_this_hour(pool) > promised => {
                        ledger.take(pool);
                        (*stage, is_served) = (Stage::Granted, true);
                        cx.agenda.wake(Task::claim(name));
                    }
                    Stage::AwaitsBudget { told } => {
                        if !told && used >= budget && is_unrecorded(cluster, name) {
                            let spent = || format!("the disruption budget of pool {pool} is spent");
                            let why = limit.brake().map_or_else(spent, ToString::to_string);
                            cx.tell(Kind::NodeClaim, &claim.meta, DecisionKind::DisruptionBlocked(why));
                            *stage = Stage::AwaitsBudget { told: true };
                        }
                        is_waiting = true;
                        cx.poll(RECHECK);
                    }
                    Stage::Confirmed if used > budget || budget == 0 => {
                        ledger.give_back(pool);
                        *stage = Stage::AwaitsBudget { told: false };
                        cx.agenda.wake(Task::claim(name));
                        cx.poll(RECHECK);
                    }
                    Stage::Confirmed => {
                        cx.send(Request::Delete { kind: Kind::NodeClaim, object: (&claim.meta).into() })
                    }
                    Stage::Granted => {}
                }
            }
            is_waiting &= ledger.will_have_room(pool, REASON) && ledger.left_this_hour(pool) > promised;
        }
        if is_served {
            mover.turns.serve(pool, Purpose::Emptiness);
        }
        mover.turns.set_waiting(pool, Purpose::Emptiness, is_waiting);
    }

    pub(crate) fn withdraw(&mut self, claim: &Name, agenda: &mut Agenda) {
        if let Some(pool) = self.pool_of.remove(claim) {
            if self.by_pool.get_mut(&pool).is_some_and(|stages| stages.remove(claim).is_some() && stages.is_empty()) {
                self.by_pool.remove(&pool);
            }
            agenda.wake(Task::RemoveEmpty(pool));
        }
    }

    fn enlist(&mut self, pool: &Name, claim: &Name, agenda: &mut Agenda) -> &mut Stage {
        if self.pool_of.get(claim) != Some(pool) {
            self.withdraw(claim, agenda);
            self.pool_of.insert(claim.clone(), pool.clone());
            agenda.wake(Task::RemoveEmpty(pool.clone()));
        }
        self.by_pool
            .entry(pool.clone())
            .or_default()
            .entry(claim.clone())
            .or_insert(Stage::AwaitsBudget { told: false })
    }
}

fn is_unrecorded(cluster: &Cluster, claim: &Name) -> bool {
    cluster.claims().get(claim).is_some_and(|claim| !claim.status.conditions.is_true(DISRUPTION_REASON))
}

fn is_removable(cx: &mut Context<'_>, memo: &mut Memo, provisioner: &Provisioner, machine: &Machine<'_>) -> bool {
    let Some((claim, node)) = machine.claim.zip(machine.node_name()) else { return false };
    let is_idle = machine.is_in_service()
        && claim.planned_pods.is_empty()
        && !provisioner.buffers.seats.any_on(&machine.id())
        && !cx.index.has_nominees(node)
        && !cx.cluster.pods_on(node).any(|pod| pod.is_movable())
        && provisioner.nominations.free_from(&machine.id()).is_some_and(|time| cx.reached(time));
    if !is_idle {
        return false;
    }
    if !provisioner.has_solved() {
        cx.poll(seconds(1));
        return false;
    }
    let Some(blocker) = blocker(cx.cluster, machine, cx.now) else { return true };
    memo.tell_once(cx, Kind::NodeClaim, &claim.meta, DecisionKind::DisruptionBlocked(blocker.to_string()));
    cx.poll(RECHECK);
    false
}
