//! One solve, and what follows from its plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Claim, Machine, MachineId, Name, NewNode, Plan, Pod, SignedDuration, Target, Unplaced, keys};

use super::claim::claim_for;
use super::intents::Creation;
use super::{LAUNCH_WAIT, Miss, Provisioner};
use crate::agenda::Task;
use crate::context::Context;
use crate::disruption::{Mover, protection};
use crate::lifecycle::{Memo, annotated_deadline};
use crate::plan::{audited, pods_to_place, provision, withdraw};
use crate::time::{after, minutes, seconds};
use crate::{Cause, Decision, DecisionKind, Purpose};

/// How often to see whether a pod's room on an open node is still there.
const RECHECK: SignedDuration = seconds(5);
/// For pods that still run, or have no place: a net under the events that could help them.
const SLOW_RECHECK: SignedDuration = minutes(1);

impl Provisioner {
    pub(super) fn solve(&mut self, cx: &mut Context<'_>, mover: &Mover, memos: &BTreeMap<MachineId, Memo>) {
        let mut pods = self.candidates(cx);
        pods.retain(|pod| !outstays_drain(cx, memos, pod));
        let plan = if pods.is_empty() { Plan::default() } else { self.plan(cx, &pods, mover) };
        if !plan.new_nodes.is_empty() || plan.placements.iter().any(|each| !self.nominations.contains(&each.pod.id)) {
            let unplaced = plan.unplaced.iter().map(|each| each.pods.len()).sum();
            let (pods, new_nodes, price) = (pods.len(), plan.new_nodes.len(), plan.price());
            cx.decisions.push(Decision::general(DecisionKind::Planned { pods, new_nodes, unplaced, price }));
        }
        let filling = self.plan_buffers(cx, &plan, mover);
        self.intents.unlaunched.clear();
        self.waits_until = after(cx.now, LAUNCH_WAIT);

        let mut nominated = BTreeSet::new();
        for placement in &plan.placements {
            self.unplaced.remove(&placement.pod.id);
            if let Target::Existing(id) = &placement.target
                && let Some(machine) = cx.cluster.machine(id)
                && self.place_on(cx, &placement.pod, &machine)
            {
                nominated.insert(&placement.pod.id);
            }
        }
        let outdated: Vec<_> = self.nominations.pods().filter(|pod| !nominated.contains(pod)).cloned().collect();
        for pod in outdated {
            self.nominations.remove(&pod, cx.agenda, cx.now);
        }
        let new_nodes = plan.new_nodes.iter().zip(plan.pods_by_new_node());
        let bought = new_nodes.map(|(node, pods)| self.buy(cx, node, &pods)).collect();
        self.refill(cx, filling, bought);
        for unplaced in plan.unplaced {
            self.give_up_on(cx, unplaced);
        }
    }

    fn candidates(&mut self, cx: &Context<'_>) -> Vec<Arc<Pod>> {
        self.misses.tidy(cx.now);
        let spoken_for = self.intents.pods();
        let mut pods = pods_to_place(cx.cluster);
        pods.retain(|pod| {
            if self.unplaced.is_shelved(&pod.id) || spoken_for.contains(&pod.id) {
                return false;
            }
            let delayed = self.misses.delayed_until(pod, cx.now);
            delayed.inspect(|until| self.batch.retry_by(*until)).is_none()
        });
        pods
    }

    fn plan(&mut self, cx: &Context<'_>, pods: &[Arc<Pod>], mover: &Mover) -> Plan {
        let mut options = self.options(cx);
        options.closed.extend(mover.source_machines());
        let mut plan = provision(cx.cluster, pods, &options);

        // The solver counts only the claims that it can see, so a pool with limits waits for those that it cannot.
        let must_wait = |node: &NewNode| {
            let is_limited = cx.cluster.pools.get(&node.pool).is_some_and(|pool| !pool.limits.is_empty());
            is_limited && self.intents.creates_in(&node.pool)
        };
        let waiting: Vec<bool> = plan.new_nodes.iter().map(must_wait).collect();
        if waiting.contains(&true) {
            withdraw(&mut plan, |each| matches!(each.target, Target::New(index) if waiting[index]));
            self.batch.retry_within(RECHECK, cx.now);
            return audited(cx.cluster, plan);
        }
        plan
    }

    /// Returns whether the pod is left to kube-scheduler.
    fn place_on(&mut self, cx: &mut Context<'_>, pod: &Pod, machine: &Machine<'_>) -> bool {
        let id = machine.id();
        if let Some(claim) = machine.claim.filter(|_| !machine.is_in_service()) {
            self.intents.additions.entry(claim.meta.name.clone()).or_default().push(pod.id.clone());
            cx.agenda.wake(Task::Machine(id.clone()));
            cx.tell_pod(pod, DecisionKind::Nominated { machine: id });
            return false;
        }
        match self.nominations.add(&pod.id, &id, cx.agenda, cx.now) {
            None => cx.tell_pod(pod, DecisionKind::Nominated { machine: id }),
            Some(since) if pod.node.is_none() && cx.now >= self.arrivals.deadline(since) => {
                let retry_in = self.misses.refused(pod, Miss::NotBound, cx.now);
                self.batch.retry_within(retry_in, cx.now);
                cx.tell_pod(pod, DecisionKind::DidNotBind { machine: id, retry_in });
                return false;
            }
            Some(_) => {}
        }
        self.batch.retry_within(if pod.node.is_none() { RECHECK } else { SLOW_RECHECK }, cx.now);
        true
    }

    fn buy(&mut self, cx: &mut Context<'_>, node: &NewNode, pods: &[&Arc<Pod>]) -> Option<Name> {
        let claim = self.order(cx, node, pods.len(), None)?;
        claim.planned_pods = pods.iter().map(|pod| pod.id.clone()).collect();
        let name = claim.meta.name.clone();
        for pod in pods {
            cx.tell_pod(pod, DecisionKind::Nominated { machine: MachineId::Claim(name.clone()) });
        }
        self.intents.unlaunched.insert(name.clone());
        Some(name)
    }

    /// Buys a node for a move. No pod is planned on it, so it gets no gate, and no solve waits for it.
    pub(crate) fn buy_replacement(
        &mut self,
        cx: &mut Context<'_>,
        node: &NewNode,
        pods: usize,
        purpose: Purpose,
        record: Name,
    ) -> Option<Name> {
        let claim = self.order(cx, node, pods, Some(purpose))?;
        claim.meta.annotations.insert(keys::MOVE.into(), record);
        Some(claim.meta.name.clone())
    }

    pub(super) fn order(
        &mut self,
        cx: &mut Context<'_>,
        node: &NewNode,
        pods: usize,
        purpose: Option<Purpose>,
    ) -> Option<&mut Claim> {
        let cluster = cx.cluster;
        let (pool, catalog) = cluster.pools.get(&node.pool).zip(cluster.catalogs.get(&node.pool))?;
        let name = loop {
            let name = self.random_name(&node.pool);
            if !cluster.claims().contains_key(&name) && !self.is_creating(&name) {
                break name;
            }
        };
        let creation = Creation {
            claim: claim_for(name.clone(), node, pool, catalog),
            pool: (&pool.meta).into(),
            announcement: DecisionKind::Created {
                pool: node.pool.clone(),
                pods,
                purpose,
                instance_type: node.instance_types.first().cloned().unwrap_or_default(),
                price: node.price,
                min_values_relaxed: node.min_values_relaxed,
            },
            in_doubt: false,
            refusals: 0,
        };
        cx.agenda.wake(Task::Create(name.clone()));
        Some(&mut self.intents.creations.entry(name).or_insert(creation).claim)
    }

    fn give_up_on(&mut self, cx: &mut Context<'_>, Unplaced { pods, reason }: Unplaced) {
        let reason = Arc::new(reason);
        for pod in &pods {
            if self.unplaced.add(pod, &reason, cx.now) {
                cx.tell_pod(pod, DecisionKind::FailedScheduling(reason.clone()));
            }
        }
        if pods.iter().any(|pod| !self.unplaced.is_shelved(&pod.id)) {
            self.batch.retry_within(SLOW_RECHECK, cx.now);
            if let Some(restocked) = self.stock.shortages(cx.now).map(|(_, until)| until).min() {
                self.batch.retry_by(restocked);
            }
        }
    }
}

/// Whether `do-not-disrupt` keeps the pod on its leaving node, with no end in sight. Room for it could idle for days.
fn outstays_drain(cx: &Context<'_>, memos: &BTreeMap<MachineId, Memo>, pod: &Pod) -> bool {
    let is_protected = pod.deleting.is_none() && protection(pod, cx.now).is_some();
    let node = pod.node.as_ref().and_then(|name| cx.cluster.nodes().get(name));
    let Some(node) = node.filter(|node| is_protected && node.ready_since().is_some()) else { return false };
    let machine = cx.cluster.machine_of_node(node);
    let has_deadline =
        |claim: &Claim| claim.spec.termination_grace_period.is_some() || annotated_deadline(claim).is_some();
    let removal = memos.get(&machine.id()).and_then(|memo| memo.removal);
    !machine.claim.is_some_and(has_deadline) && !matches!(removal, Some(Cause::Interrupted(_)))
}
