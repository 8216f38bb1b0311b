//! Removal of empty nodes: record the intent, taint, look again, delete. Any step that fails to hold undoes the rest.

use std::collections::BTreeMap;

use dovetail_model::{DisruptionReason, Kind, Machine, Name, SignedDuration, Timestamp, keys};

use super::{allowance, blocker};
use crate::agenda::{Agenda, Task};
use crate::conditions::{CONSOLIDATABLE, DISRUPTION_REASON};
use crate::context::Context;
use crate::draft::{ClaimDraft, NodeDraft, has_taint};
use crate::lifecycle::Memo;
use crate::provisioning::Provisioner;
use crate::time::{after, seconds};
use crate::{What, Write};

/// Between the taint and the second look: time for a binding that was under way to land, and to show.
const SECOND_LOOK: SignedDuration = seconds(3);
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
    Tainted(Timestamp),
    /// Still empty at the second look.
    Confirmed,
}

impl Empties {
    /// Moves a machine along, or back. One that is marked without a grant, as after a restart, is unmarked.
    pub(crate) fn review(
        &mut self,
        cx: &mut Context<'_>,
        memo: &mut Memo,
        provisioner: &Provisioner,
        machine: &Machine<'_>,
        claim: &mut ClaimDraft<'_>,
        node: &mut NodeDraft<'_>,
    ) {
        let name = &claim.seen.meta.name;
        let is_recorded = claim.seen.status.conditions.is_true(DISRUPTION_REASON);
        let is_tainted = has_taint(node.seen, keys::DISRUPTED_TAINT);
        let stage = match machine.pool().filter(|_| is_removable(cx, memo, provisioner, machine, claim)) {
            Some(pool) => Some((pool, self.enlist(pool, name, cx.agenda))),
            None => {
                self.withdraw(name, cx.agenda);
                None
            }
        };
        let Some((pool, stage)) = stage.filter(|(_, stage)| !matches!(stage, Stage::AwaitsBudget { .. })) else {
            node.untaint(keys::DISRUPTED_TAINT);
            if !is_tainted {
                claim.conditions().clear(DISRUPTION_REASON);
            }
            return;
        };
        claim.conditions().set(DISRUPTION_REASON, Some(true), "Empty", "");
        if is_recorded {
            node.mark_disrupted();
        }
        *stage = match *stage {
            _ if !is_recorded || !is_tainted => Stage::Granted,
            Stage::Granted => Stage::Tainted(cx.now),
            other => other,
        };
        if matches!(*stage, Stage::Tainted(since) if cx.reached(after(since, SECOND_LOOK))) {
            *stage = Stage::Confirmed;
        }
        if *stage == Stage::Confirmed {
            cx.agenda.wake(Task::RemoveEmpty(pool.clone()));
        }
    }

    /// Hands out a pool's budget, and deletes what is confirmed while the budget still covers it.
    pub(crate) fn spend_budget(&mut self, cx: &mut Context<'_>, pool: &Name) {
        let cluster = cx.cluster;
        let (Some(stages), Some(pool)) = (self.by_pool.get_mut(pool), cluster.pools.get(pool)) else { return };
        let machines = cx.index.claims_of(cluster, &pool.meta.name).map(|claim| cluster.machine_of_claim(claim));
        let allowance = allowance(pool, machines, DisruptionReason::Empty, cx.now);
        let is_waiting = |stage: &Stage| matches!(stage, Stage::AwaitsBudget { .. });
        let is_unrecorded = |name: &Name| {
            cluster.claims().get(name).is_some_and(|claim| !claim.status.conditions.is_true(DISRUPTION_REASON))
        };
        let unrecorded = stages.iter().filter(|(name, stage)| !is_waiting(stage) && is_unrecorded(name)).count();
        let mut used = allowance.used + unrecorded;
        for (name, stage) in stages {
            let Some(claim) = cluster.claims().get(name) else { continue };
            match *stage {
                Stage::AwaitsBudget { .. } if used < allowance.budget => {
                    used += 1;
                    *stage = Stage::Granted;
                    cx.agenda.wake(Task::claim(name));
                }
                Stage::AwaitsBudget { told } => {
                    if !told && is_unrecorded(name) {
                        let why = format!("the disruption budget of pool {} is spent", pool.meta.name);
                        cx.tell(Kind::NodeClaim, &claim.meta, What::DisruptionBlocked(why));
                        *stage = Stage::AwaitsBudget { told: true };
                    }
                    cx.poll(RECHECK);
                }
                Stage::Confirmed if used > allowance.budget => {
                    used -= 1;
                    *stage = Stage::AwaitsBudget { told: false };
                    cx.agenda.wake(Task::claim(name));
                    cx.poll(RECHECK);
                }
                Stage::Confirmed => cx.send(Write::Delete { kind: Kind::NodeClaim, object: (&claim.meta).into() }),
                Stage::Granted | Stage::Tainted(_) => {}
            }
        }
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

fn is_removable(
    cx: &mut Context<'_>,
    memo: &mut Memo,
    provisioner: &Provisioner,
    machine: &Machine<'_>,
    claim: &ClaimDraft<'_>,
) -> bool {
    let Some(node) = machine.node_name() else { return false };
    let is_idle = machine.is_open()
        && claim.wanted.status.conditions.is_true(CONSOLIDATABLE)
        && claim.seen.planned_pods.is_empty()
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
    memo.tell_once(cx, Kind::NodeClaim, &claim.seen.meta, What::DisruptionBlocked(blocker.to_string()));
    cx.poll(RECHECK);
    false
}
