//! What a listing of instances shows: instances with no claim, claims with no instance, and lost reservations.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::conditions::LAUNCHED;
use dovetail_model::{Cause, Claim, Instance, Kind, LabelSource, Labels, MachineId, Name, ObjectRef};
use dovetail_model::{Node, Timestamp, keys};
use dovetail_planner::timing::after;
use dovetail_planner::{ObservedInstance, exceeds_cut_off};

use super::Machines;
use crate::decision::{About, CloudReport, DecisionKind};
use crate::provisioning::Provisioner;
use crate::request::{Outcome, Request};
use crate::runtime::{Context, Task, has_finalizer};
use crate::timing::{LISTING_PERIOD, LISTING_PERIOD_WITH_RESERVATIONS, NEW_INSTANCE_AGE};

#[derive(Debug, Default)]
pub(super) struct GarbageCollector {
    next_listing: Timestamp,
    /// When the listing that is under way was first asked for. Its result may be as old as that.
    asked: Option<Timestamp>,
    /// By provider ID, the instances of the last listing that have no claim and have yet to be terminated.
    orphans: BTreeMap<Name, Instance>,
    /// The instances of Ready nodes that the last listing lacked, and that have yet to be looked up.
    unlisted: BTreeSet<Name>,
}

impl Machines {
    pub(crate) fn collect_garbage(&mut self, cx: &mut Context<'_>, provisioner: &Provisioner) {
        let collector = &mut self.collector;
        collector.orphans.retain(|_, instance| is_orphan(cx, provisioner, instance) && dispose_of(cx, instance));
        collector.unlisted.iter().for_each(|id| cx.send(Request::LookUpInstance { provider_id: id.clone() }));
        if cx.due_or_requeue(collector.next_listing) {
            collector.asked.get_or_insert(cx.now);
            cx.outbox.clean_up();
            cx.send(Request::ListInstances);
        }
    }

    pub(super) fn instances_listed(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &Provisioner,
        instances: Vec<Instance>,
    ) {
        let (cluster, Some(asked)) = (cx.cluster, self.collector.asked.take()) else { return };
        let has_reservations = cluster.claims().values().any(|it| has_capacity_type(&it.meta.labels, keys::RESERVED));
        let period = if has_reservations { LISTING_PERIOD_WITH_RESERVATIONS } else { LISTING_PERIOD };
        self.collector.next_listing = after(cx.now, period);
        // The listing can be trusted only for what was launched by this time.
        let trusted = after(asked, -NEW_INSTANCE_AGE.max(cx.settings.cloud.visibility_lag));
        for instance in &instances {
            let Some(claim) = cluster.claim_with_provider_id(&instance.provider_id) else { continue };
            let state = self.state_of(claim);
            let lost_reservation = has_capacity_type(&claim.meta.labels, keys::RESERVED)
                && has_capacity_type(&instance.labels, keys::ON_DEMAND)
                && instance.launched <= trusted;
            state.lost_reservation |= lost_reservation;
            let observed = ObservedInstance::after(state.observed.as_ref(), cluster, claim, instance);
            if state.observed.replace(observed.clone()).unwrap_or_default() != observed || lost_reservation {
                cx.queue.add(Task::claim(&claim.meta.name));
            }
        }
        let listed: BTreeSet<_> = instances.iter().map(|instance| &instance.provider_id).collect();
        self.collector.unlisted.clear();
        for claim in cluster.claims().values().filter(|claim| instance_is_missing(claim, &listed, trusted)) {
            // A Ready Node outweighs a listing, since its kubelet runs on something.
            if cluster.machine_of_claim(claim).is_ready() {
                self.collector.unlisted.extend(claim.status.provider_id.clone());
            } else {
                self.collect_claim(cx, claim);
            }
        }
        let is_old = |instance: &Instance| after(instance.launched, NEW_INSTANCE_AGE) <= asked;
        let orphans = instances.into_iter().filter(|each| is_old(each) && is_orphan(cx, provisioner, each));
        self.collector.orphans = orphans.map(|instance| (instance.provider_id.clone(), instance)).collect();
        spare_widespread(cx, &mut self.collector.orphans);
    }

    pub(super) fn instance_looked_up(&mut self, cx: &mut Context<'_>, provider_id: &Name, outcome: &Outcome) {
        let is_gone = self.collector.unlisted.remove(provider_id) && *outcome == Outcome::Terminated;
        if let Some(claim) = cx.cluster.claim_with_provider_id(provider_id).filter(|_| is_gone) {
            self.collect_claim(cx, claim);
        }
    }

    fn collect_claim(&mut self, cx: &mut Context<'_>, claim: &Claim) {
        let state = self.state_of(claim);
        state.must_delete.get_or_insert(Cause::InstanceGone);
        state.skips_drain = true;
        cx.queue.add(Task::claim(&claim.meta.name));
    }

    /// An instance with no claim is terminating, or is `gone`.
    pub(super) fn orphan_terminated(&mut self, cx: &mut Context<'_>, provider_id: &Name, gone: bool) {
        if self.collector.orphans.remove(provider_id).is_some() {
            cx.emit(About::nothing(), DecisionKind::OrphanTerminated { provider_id: provider_id.clone() });
        }
        if let Some(node) = cx.cluster.node_with_provider_id(provider_id).filter(|_| gone) {
            self.states.entry(MachineId::Node(node.meta.name.clone())).or_default().instance_gone = true;
        }
    }
}

pub(super) fn has_capacity_type(labels: &Labels, capacity_type: &str) -> bool {
    labels.label(keys::CAPACITY_TYPE) == Some(capacity_type)
}

/// Leaves out the instances whose nodes are Ready and have pods, where too many of a pool have no claim.
fn spare_widespread(cx: &mut Context<'_>, orphans: &mut BTreeMap<Name, Instance>) {
    let (cluster, all, mut by_pool) = (cx.cluster, orphans.keys().cloned().collect::<BTreeSet<_>>(), BTreeMap::new());
    let is_orphan = |node: &Node| node.provider_id.as_ref().is_some_and(|id| all.contains(id));
    orphans.retain(|id, _| {
        let Some(node) = cluster.node_with_provider_id(id) else { return true };
        let (machine, pool) = (cluster.machine_of_node(node), node.meta.labels.get(keys::NODE_POOL));
        let is_spared = machine.is_ready()
            && !machine.is_deleting()
            && cluster.has_movable_pods(&machine)
            && *by_pool.entry(pool).or_insert_with(|| exceeds_cut_off(cluster, pool, is_orphan));
        if is_spared {
            cx.emit_once(node, DecisionKind::RemovalBlocked(CloudReport::NoClaim));
        }
        !is_spared
    });
}

fn instance_is_missing(claim: &Claim, listed: &BTreeSet<&Name>, trusted: Timestamp) -> bool {
    claim.problem.is_none()
        && claim.status.provider_id.as_ref().is_some_and(|id| !listed.contains(id))
        && claim.status.conditions.true_since(LAUNCHED).is_some_and(|launched| launched <= trusted)
}

fn is_orphan(cx: &Context<'_>, provisioner: &Provisioner, instance: &Instance) -> bool {
    let Instance { provider_id, claim: name, .. } = instance;
    // An instance that names no claim may belong to a claim whose provider ID cannot be read.
    let may_own = |claim: &Claim| claim.problem.is_some() && !claim.is_launched();
    cx.cluster.claim_with_provider_id(provider_id).is_none()
        && !(name.is_empty() && cx.cluster.claims().values().any(may_own))
        && cx.cluster.claims().get(name).is_none_or(|claim| claim.is_launched() && claim.problem.is_none())
        && !cx.cluster.problems.contains_key(&ObjectRef::cluster_scoped(Kind::NodeClaim, name.clone()))
        && !provisioner.is_creating(name)
}

/// Takes the next step to terminate an orphan. Returns whether it is still to be followed.
fn dispose_of(cx: &mut Context<'_>, instance: &Instance) -> bool {
    let Instance { provider_id, claim, .. } = instance;
    match cx.cluster.node_with_provider_id(provider_id) {
        Some(node) if node.problem.is_some() => return false,
        // Deleting the Node starts a drain, if it has our finalizer.
        Some(node) if node.meta.deleting.is_none() => {
            cx.send(Request::Delete { kind: Kind::Node, object: (&node.meta).into() });
        }
        Some(node) if has_finalizer(&node.meta) && cx.index.is_ours(node) => {}
        _ => cx.send(Request::Terminate {
            claim: claim.clone(),
            claim_uid: None,
            provider_id: Some(provider_id.clone()),
        }),
    }
    true
}
