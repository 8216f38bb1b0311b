//! Which changes call for another solve, and how soon.

use dovetail_model::SignedDuration;
use dovetail_model::{Claim, Cluster, Daemon, Kind, MachineId, Meta, Node, ObjectRef, Phase, Pod, Pool, PoolStatus};

use super::Provisioner;
use crate::agenda::Task;
use crate::context::Context;
use crate::time::seconds;

/// Pods come and go all the time, and seldom help one that has no place.
const AFTER_POD_CHURN: SignedDuration = seconds(5);
const AFTER_OTHER_CHANGES: SignedDuration = seconds(1);

/// The part of an object that plans depend on. Our own writes to its status and metadata leave it the same.
#[derive(Debug, PartialEq)]
pub(super) enum Spec {
    Pool(Box<Pool>),
    Class { generation: i64, problem: Option<String> },
    Daemon(Daemon),
}

impl Provisioner {
    pub(crate) fn pod_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Pod>, current: Option<&Pod>) {
        let Some(id) = current.or(previous).map(|pod| &pod.id) else { return };
        let same = previous.zip(current).filter(|(previous, current)| asks_the_same(previous, current));
        let awaits = current.is_some_and(|pod| cx.cluster.awaits_node(pod));
        if same.is_none() || !awaits {
            self.unplaced.remove(id);
            self.nominations.remove(id, cx.agenda, cx.now);
        }
        if let Some(pod) = current {
            let needs_place = |pod: &Pod| pod.is_provisionable() || (pod.node.is_some() && awaits);
            let is_known = self.unplaced.is_shelved(id)
                || self.nominations.contains(id)
                || same.is_some_and(|(previous, _)| needs_place(previous));
            if needs_place(pod) && !is_known && !is_planned(cx, pod) {
                self.batch.add_pod(cx.now);
                cx.agenda.wake(Task::Provision);
            }
            let has_bound = pod.node.is_some() && previous.is_some_and(|previous| previous.node.is_none());
            if has_bound && (!pod.tickets.is_empty() || is_planned(cx, pod)) {
                self.arrivals.record(cx.now);
            }
            let was_stuck = previous.is_some_and(|previous| previous.node.is_none() && previous.unschedulable);
            if was_stuck && pod.node.is_some() && self.misses.bound(pod, cx.now) {
                self.retry(cx, AFTER_OTHER_CHANGES);
            }
        }
        let footprint = |pod: Option<&Pod>| {
            let pod = pod.filter(|pod| pod.phase != Phase::Finished)?;
            Some((pod.node.clone()?, pod.labels.clone(), pod.needs.clone()))
        };
        if self.follows_room(cx) && footprint(previous) != footprint(current) {
            self.retry(cx, AFTER_POD_CHURN);
        }
    }

    pub(crate) fn node_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Node>, current: Option<&Node>) {
        let became = |is_so: fn(&Node) -> bool| current.is_some_and(is_so) && !previous.is_some_and(is_so);
        if became(|node| node.meta.deleting.is_some()) || became(|node| node.problem.is_some()) {
            self.batch.add_pod(cx.now);
            cx.agenda.wake(Task::Provision);
        }
        fn offer(node: &Node) -> impl PartialEq {
            (&node.meta.labels, &node.taints, node.cordoned, &node.allocatable)
        }
        if self.follows_room(cx) && previous.map(offer) != current.map(offer) {
            self.retry(cx, AFTER_OTHER_CHANGES);
        }
        if let (Some(node), None) = (previous, current) {
            self.nominations.forget_machine(&MachineId::Node(node.meta.name.clone()));
        }
    }

    pub(crate) fn claim_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Claim>, current: Option<&Claim>) {
        if let Some(claim) = current {
            self.intents.confirm(cx, claim);
        }
        if let (Some(claim), None) = (previous, current) {
            self.nominations.forget_machine(&MachineId::Claim(claim.meta.name.clone()));
        }
        let is_live = |claim: &&Claim| claim.meta.deleting.is_none();
        let Some(previous) = previous.filter(is_live) else { return };
        match current.filter(is_live) {
            // Its planned pods have waited for one batch already.
            None if cx.cluster.planned_pods(previous).next().is_some() => self.batch.hurry(),
            None => self.batch.add_pod(cx.now),
            Some(claim) if claim.problem.is_some() && previous.problem.is_none() => self.batch.add_pod(cx.now),
            Some(claim) if claim.planned_pods.is_empty() && !previous.planned_pods.is_empty() => {
                self.list_cleared(cx, previous);
            }
            // Now that its size is known, it may have room to spare, and so may its pool's limits.
            Some(claim) if claim.is_launched() && !previous.is_launched() && self.follows_room(cx) => {
                self.batch.retry_within(AFTER_OTHER_CHANGES, cx.now);
            }
            Some(_) => return,
        }
        cx.agenda.wake(Task::Provision);
    }

    /// Returns whether a pool, class or DaemonSet was edited, as opposed to its status.
    pub(crate) fn other_changed(&mut self, cx: &mut Context<'_>, object: &ObjectRef) -> bool {
        let mut edited = false;
        match object.kind {
            Kind::NodePool | Kind::NodeClass | Kind::DaemonSet => {
                let spec = Spec::of(cx.cluster, object);
                edited = self.specs.get(object) != spec.as_ref();
                if !edited {
                    return false;
                }
                match spec {
                    Some(spec) => self.specs.insert(object.clone(), spec),
                    None => self.specs.remove(object),
                };
                self.unplaced.unshelve_all();
                // The edit may be the cure for what has been failing.
                if object.kind == Kind::NodeClass {
                    self.stock = Default::default();
                }
                if self.misses.forgive_all() {
                    self.retry(cx, AFTER_OTHER_CHANGES);
                }
            }
            Kind::NodeOverlay | Kind::RuntimeClass => self.unplaced.unshelve_all(),
            Kind::PersistentVolumeClaim | Kind::PersistentVolume | Kind::StorageClass => {
                self.unplaced.unshelve_those_with_volumes();
            }
            Kind::CapacityBuffer => self.retry(cx, AFTER_OTHER_CHANGES),
            Kind::Namespace | Kind::CsiNode => {}
            _ => return false,
        }
        if self.follows_room(cx) {
            self.retry(cx, AFTER_OTHER_CHANGES);
        }
        edited
    }

    pub(crate) fn catalogs_changed(&mut self, cx: &mut Context<'_>) {
        self.unplaced.unshelve_all();
        if self.follows_room(cx) {
            self.retry(cx, AFTER_OTHER_CHANGES);
        }
    }

    /// Whether a change in the free room calls for a solve.
    fn follows_room(&self, cx: &Context<'_>) -> bool {
        self.unplaced.any_hopeful() || !cx.cluster.buffers.is_empty()
    }

    fn retry(&mut self, cx: &mut Context<'_>, delay: SignedDuration) {
        self.batch.retry_within(delay, cx.now);
        cx.agenda.wake(Task::Provision);
    }
}

impl Spec {
    fn of(cluster: &Cluster, object: &ObjectRef) -> Option<Self> {
        let name = &object.id.name;
        match object.kind {
            Kind::NodePool => cluster.pools.get(name).map(|pool| {
                // Its labels decide which policies select it.
                let meta = Meta {
                    uid: pool.meta.uid.clone(),
                    labels: pool.meta.labels.clone(),
                    deleting: pool.meta.deleting,
                    ..Meta::default()
                };
                Self::Pool(Box::new(Pool { meta, status: PoolStatus::default(), ..pool.clone() }))
            }),
            Kind::NodeClass => cluster
                .classes
                .values()
                .find(|class| class.meta.name == *name)
                .map(|class| Self::Class { generation: class.meta.generation, problem: class.problem.clone() }),
            _ => cluster.daemon_sets.get(&object.id).cloned().map(Self::Daemon),
        }
    }
}

/// Neither a ticket nor a change of status makes a difference.
fn asks_the_same(a: &Pod, b: &Pod) -> bool {
    (&a.uid, &a.needs, &a.labels, &a.volume_claims, &a.problem, &a.node)
        == (&b.uid, &b.needs, &b.labels, &b.volume_claims, &b.problem, &b.node)
}

fn is_planned(cx: &Context<'_>, pod: &Pod) -> bool {
    let claims = cx.index.claims_planning(&pod.id).filter_map(|name| cx.cluster.claims().get(name));
    claims.map(|claim| cx.cluster.machine_of_claim(claim)).any(|each| !each.is_deleting() && !each.is_unreadable())
}
