use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::machines::Machines;
use crate::pod_index::PodIndex;
use crate::{
    AffinityTerm, Catalog, Claim, Class, ClassRef, Daemon, Labels, Machine, MachineId, Name, Node, SchedulingSpec,
};
use crate::{
    Assumptions, Buffer, DoNotDisrupt, Owner, Policy, Pricing, ProvisioningRequest, Storage, Table, Workloads, keys,
};
use crate::{ObjectId, ObjectRef, Pod, PodBudget, Pool, PoolProblem, Resources, Selector, SharedMap};

/// The snapshot that decisions read. It is edited in place as objects change.
///
/// Cloning is cheap. A clone shares the large collections, and a later edit copies only the few entries near the
/// change.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// The pools whose class is of the provider's kind. Other pools and their claims are not Dovetail's, and are left
    /// out.
    pub pools: BTreeMap<Name, Pool>,
    pub classes: BTreeMap<ClassRef, Class>,
    /// The instance types of each pool's class, corrected by NodeOverlays and by what real nodes have reported.
    pub catalogs: BTreeMap<Name, Arc<Catalog>>,
    pub policies: BTreeMap<Name, Policy>,
    pub pricing: Pricing,
    /// Empty unless the feature gate `CapacityBuffer` is on.
    pub buffers: BTreeMap<ObjectId, Buffer>,
    /// Only those of the two standard classes.
    pub provisioning_requests: SharedMap<ObjectId, ProvisioningRequest>,
    /// By PodGroup, how many of its pods must run at once. A group that is not here needs all of its pods.
    pub pod_groups: SharedMap<ObjectRef, crate::GangMinimum>,
    /// The DaemonSets, as their pod templates describe them. Plans use [`Self::daemons`] instead.
    pub daemon_sets: BTreeMap<ObjectId, Daemon>,
    pub namespaces: SharedMap<Name, Labels>,
    pub pod_budgets: SharedMap<ObjectId, PodBudget>,
    pub storage: Storage,
    pub workloads: Workloads,
    /// Each object that could not be read in full, with the field and the cause.
    pub problems: BTreeMap<ObjectRef, String>,
    /// Each NodeOverlay whose price another overlay hides, with a sentence that says so.
    pub hidden_prices: BTreeMap<Name, String>,
    /// The pools and classes with unknown fields that block nothing, each with a warning.
    pub ignored_fields: BTreeMap<ObjectRef, String>,
    /// The API server's minor version, or `None` if the cluster was read from files.
    pub kubernetes_minor: Option<u32>,
    pub assumptions: Assumptions,
    pods: PodIndex,
    pub(crate) machines: Machines,
}

/// Edits. Each returns what was there before.
impl Cluster {
    pub fn insert_pod(&mut self, pod: Pod) -> Option<Arc<Pod>> {
        self.pods.insert(Arc::new(pod))
    }

    pub fn remove_pod(&mut self, id: &ObjectId) -> Option<Arc<Pod>> {
        self.pods.remove(id)
    }

    pub fn insert_node(&mut self, node: Node) -> Option<Node> {
        self.machines.set_node(&node.meta.name.clone(), Some(node))
    }

    pub fn remove_node(&mut self, name: &str) -> Option<Node> {
        self.machines.set_node(name, None)
    }

    pub fn insert_claim(&mut self, claim: Claim) -> Option<Claim> {
        self.machines.set_claim(&claim.meta.name.clone(), Some(claim))
    }

    pub fn remove_claim(&mut self, name: &str) -> Option<Claim> {
        self.machines.set_claim(name, None)
    }
}

/// Machines. If several Nodes or claims have one provider ID, only the first is linked. Each of the others is a machine
/// of its own.
impl Cluster {
    pub fn nodes(&self) -> &Table<Node> {
        &self.machines.nodes
    }

    pub fn claims(&self) -> &Table<Claim> {
        &self.machines.claims
    }

    /// Every claim with its Node, then every Node that has no claim.
    pub fn machines(&self) -> impl Iterator<Item = Machine<'_>> {
        self.claims().machines().chain(self.nodes().machines().filter(|each| each.claim.is_none()))
    }

    pub fn machine(&self, id: &MachineId) -> Option<Machine<'_>> {
        match id {
            MachineId::Claim(name) => self.claims().machine(name),
            MachineId::Node(name) => self.nodes().machine(name),
        }
    }

    pub fn machine_named(&self, claim: &str) -> Option<Machine<'_>> {
        self.claims().machine(claim)
    }

    pub fn machine_of_claim<'a>(&'a self, claim: &'a Claim) -> Machine<'a> {
        self.machines.machine_of_claim(claim)
    }

    pub fn machine_of_node<'a>(&'a self, node: &'a Node) -> Machine<'a> {
        self.machines.machine_of_node(node)
    }

    pub fn node_with_provider_id(&self, id: &str) -> Option<&Node> {
        self.nodes_with_provider_id(id).next()
    }

    pub fn claim_with_provider_id(&self, id: &str) -> Option<&Claim> {
        self.claims_with_provider_id(id).next()
    }

    /// The Nodes with this provider ID. Those being deleted come last, and otherwise the oldest comes first.
    pub fn nodes_with_provider_id(&self, id: &str) -> impl Iterator<Item = &Node> + use<'_> {
        self.machines.node_ids.holders(id).filter_map(|name| self.nodes().get(name))
    }

    /// The claims with this provider ID, in the order of [`Self::nodes_with_provider_id`].
    pub fn claims_with_provider_id(&self, id: &str) -> impl Iterator<Item = &Claim> + use<'_> {
        self.machines.claim_ids.holders(id).filter_map(|name| self.claims().get(name))
    }
}

/// Pods. Only [`Self::pods`] includes finished ones.
impl Cluster {
    pub fn pods(&self) -> &SharedMap<ObjectId, Arc<Pod>> {
        &self.pods.all
    }

    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.unbound.values()
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.by_node.get(node).into_iter().flat_map(|on_node| on_node.pods.iter())
    }

    /// The pods that would need another node if the machine were removed.
    pub fn movable_pods<'a>(&'a self, machine: &Machine<'_>) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        machine.node_name().map(|node| self.pods_on(node)).into_iter().flatten().filter(|pod| pod.is_movable())
    }

    /// The machines whose pods count in the rules between pods. One that is being deleted counts only if a pod stays on
    /// it, since kube-scheduler goes on counting that pod.
    pub fn lasting_machines(&self) -> impl Iterator<Item = Machine<'_>> {
        self.machines().filter(move |machine| {
            let has_no_deadline = || machine.claim.is_some_and(|claim| claim.spec.termination_grace_period.is_none());
            let is_held =
                |pod: &Pod| pod.do_not_disrupt == DoNotDisrupt::Always && pod.is_movable() && has_no_deadline();
            let stays = |pod: &Arc<Pod>| pod.deleting.is_none() && (pod.is_assumed_to_stay || is_held(pod));
            !machine.is_deleting() || machine.node_name().is_some_and(|node| self.pods_on(node).any(stays))
        })
    }

    pub fn has_movable_pods(&self, machine: &Machine<'_>) -> bool {
        self.movable_pods(machine).next().is_some()
    }

    /// The machine that the pod is bound to.
    pub fn machine_of_pod(&self, pod: &Pod) -> Option<Machine<'_>> {
        self.nodes().machine(pod.node.as_ref()?)
    }

    /// The total requests of [`Self::pods_on`]. The sum is kept up to date, so reading it is cheap.
    pub fn requests_on(&self, node: &str) -> Option<&Resources> {
        self.pods.by_node.get(node).map(|on_node| &on_node.requests)
    }

    /// The bound pods of a controller other than a DaemonSet.
    pub fn bound_pods_of(&self, namespace: &Name, owner: &Owner) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.by_owner.get(&(namespace.clone(), owner.clone())).into_iter().flat_map(|pods| pods.iter())
    }

    pub fn one_bound_pod_per_owner(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.by_owner.values().filter_map(|pods| pods.iter().next())
    }

    pub fn reparented_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.reparented.values()
    }

    pub fn bound_pods_matching(&self, selector: &Selector, in_namespace: impl Fn(&Name) -> bool) -> Vec<&Arc<Pod>> {
        self.pods.bound_matching(selector, in_namespace)
    }

    /// Each required anti-affinity term of a bound pod, with the pods that have it.
    pub fn bound_anti_affinity(&self) -> impl Iterator<Item = (&AffinityTerm, impl Iterator<Item = &Arc<Pod>>)> {
        self.pods.by_anti_affinity.iter().map(|(term, pods)| (term, pods.iter()))
    }

    pub fn bound_pods_with_anti_affinity(&self, term: &AffinityTerm) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.by_anti_affinity.get(term).into_iter().flat_map(|pods| pods.iter())
    }

    pub fn bound_pods_with_host_ports(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.with_host_ports.values()
    }

    pub fn term_covers_namespace(&self, term: &AffinityTerm, namespace: &Name) -> bool {
        if term.namespaces.contains(namespace) {
            return true;
        }
        match self.namespaces.get(namespace) {
            Some(labels) => term.namespace_selector.matches(labels),
            None if term.namespace_selector == Selector::Nothing => false,
            // Files often leave Namespaces out, and the API server gives each one this label.
            None => term
                .namespace_selector
                .matches(&Labels::from([("kubernetes.io/metadata.name".into(), namespace.clone())])),
        }
    }

    /// Whether the pod needs a node: it has none, or its node is being deleted.
    pub fn awaits_node(&self, pod: &Pod) -> bool {
        match &pod.node {
            None => pod.deleting.is_none() && pod.is_movable(),
            Some(name) => pod.is_movable() && self.nodes().machine(name).is_some_and(|machine| machine.is_deleting()),
        }
    }

    /// The machine on which the pod waits for a preemption. A node that has gone or is going is no such place.
    pub fn nominated_machine(&self, pod: &Pod) -> Option<Machine<'_>> {
        self.nodes().machine(pod.nominated_node.as_ref()?).filter(|machine| !machine.is_deleting())
    }

    /// Whether the pod is pending and needs a new node.
    pub fn is_provisionable(&self, pod: &Pod) -> bool {
        pod.is_unschedulable() && self.nominated_machine(pod).is_none()
    }

    /// The pods that have this PersistentVolumeClaim or inline disk, bound or not.
    pub fn users_of(&self, claim: &ObjectId) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.by_volume_claim.get(claim).into_iter().flat_map(|pods| pods.iter())
    }

    /// The pods that name this ResourceClaim or ResourceClaimTemplate, bound or not.
    pub fn resource_claim_users(&self, claim: &ObjectId) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.by_resource_claim.get(claim).into_iter().flat_map(|pods| pods.iter())
    }

    /// Each ResourceClaim and ResourceClaimTemplate that a pod names.
    pub fn used_resource_claims(&self) -> impl Iterator<Item = &ObjectId> {
        self.pods.by_resource_claim.keys()
    }

    pub(crate) fn pods_of_group(&self, group: &ObjectRef) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods.by_group.get(group).into_iter().flat_map(|pods| pods.iter())
    }

    /// The pods that an earlier plan put on this claim and that are not bound to it yet. Room is kept for them.
    ///
    /// An unreadable machine is never initialized, so it has no planned pods.
    pub fn planned_pods<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_void = claim.planned_pods.is_empty() || self.machine_of_claim(claim).is_unreadable();
        let listed = if is_void { &[][..] } else { &claim.planned_pods };
        let planned = listed.iter().filter_map(|id| self.pods.all.get(id));
        planned.filter(|pod| self.nominated_machine(pod).is_none() && self.awaits_node(pod))
    }

    /// Each DaemonSet, with the requests and ports of its newest pod: admission may have added to the template's.
    pub fn daemons(&self) -> Vec<Daemon> {
        let as_admitted = |daemon: &Daemon| {
            let (_, newest) = self.pods.by_daemon_set.get(&daemon.id)?.last_key_value()?;
            let SchedulingSpec { requests, host_ports, .. } = &*newest.needs;
            let needs = SchedulingSpec {
                // A LimitRange may be newer than that pod.
                requests: daemon.needs.requests.iter().chain(requests.iter()).collect(),
                host_ports: host_ports.clone(),
                ..SchedulingSpec::clone(&daemon.needs)
            };
            Some(Daemon { needs: Arc::new(needs), priority: newest.priority, ..daemon.clone() })
        };
        self.daemon_sets.values().map(|daemon| as_admitted(daemon).unwrap_or_else(|| daemon.clone())).collect()
    }

    /// The `daemons` whose pods have yet to arrive on a machine that is not schedulable yet. Room is kept for them.
    pub fn awaited_daemons<'a>(&self, machine: &Machine<'_>, daemons: &'a [Daemon]) -> Vec<&'a Daemon> {
        if machine.is_in_service() {
            return Vec::new();
        }
        let name = machine.node_name().map(Name::as_str);
        let has_arrived = |daemon: &Daemon| {
            name.into_iter().flat_map(|name| self.pods_on(name)).any(|pod| {
                pod.is_daemon()
                    && pod.id.namespace == daemon.id.namespace
                    && pod.owner.as_ref().is_some_and(|owner| owner.name == daemon.id.name)
            })
        };
        daemons
            .iter()
            .filter(|daemon| daemon.runs_on(name, machine, machine.taints()) && !has_arrived(daemon))
            .collect()
    }
}

/// Pools.
impl Cluster {
    pub fn pool_of(&self, claim: &Claim) -> Option<&Pool> {
        self.pools.get(claim.pool()?)
    }

    /// The catalog from which the pool can launch nodes for pending pods, or why it cannot launch any.
    pub fn catalog_for(&self, pool: &Pool) -> Result<&Arc<Catalog>, PoolProblem> {
        let class_ref = || pool.template.class.clone();
        if let Some(problem) = &pool.problem {
            return Err(PoolProblem::Invalid(problem.clone()));
        }
        if let Some(reason) = self.assumptions.closed_pools.get(&pool.meta.name) {
            return Err(PoolProblem::Closed(reason.clone()));
        }
        if pool.meta.deleting.is_some() {
            return Err(PoolProblem::Deleting);
        }
        let class = self.classes.get(&pool.template.class).ok_or_else(|| PoolProblem::ClassMissing(class_ref()))?;
        if let Some(problem) = &class.problem {
            return Err(PoolProblem::ClassNotReady(class_ref(), problem.clone()));
        }
        if pool.replicas.is_some() && self.assumptions.only_pool.as_ref() != Some(&pool.meta.name) {
            return Err(PoolProblem::Static);
        }
        self.catalogs.get(&pool.meta.name).ok_or_else(|| PoolProblem::NoCatalog(class_ref()))
    }

    /// What each pool's claims count against its limits. Claims that are being deleted do not count.
    pub fn pool_usage(&self) -> BTreeMap<Name, Resources> {
        let mut usage: BTreeMap<Name, Resources> = BTreeMap::new();
        for machine in self.claims().machines() {
            if let Some((claim, pool)) = machine.claim.filter(|it| it.meta.deleting.is_none()).zip(machine.pool()) {
                let used = usage.entry(pool.clone()).or_default();
                *used += &self.capacity_of(claim);
                used.set(keys::NODES, used.get(keys::NODES) + 1);
            }
        }
        usage
    }

    /// A claim's capacity. Until it is launched, that is the most of each resource among the types that it allows.
    fn capacity_of<'a>(&self, claim: &'a Claim) -> Cow<'a, Resources> {
        if claim.is_launched() {
            return Cow::Borrowed(&claim.status.capacity);
        }
        let mut most = claim.spec.requests.clone();
        let Some(catalog) = claim.pool().and_then(|pool| self.catalogs.get(pool)) else {
            return Cow::Owned(most);
        };
        for each in catalog.types() {
            let layers = [&each.labels];
            let labels = claim.provider_labels().expected(&layers);
            let decided = |key: &str| each.labels.contains_key(claim.provider_labels().stable(key));
            if claim.requirements().all(|requirement| !decided(&requirement.key) || requirement.matches(&labels)) {
                most.raise_to(&each.capacity);
            }
        }
        Cow::Owned(most)
    }
}
