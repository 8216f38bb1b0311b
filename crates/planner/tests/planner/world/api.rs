//! Writes, with the API server's preconditions and finalizers, and the cloud's idempotent launches.

use std::collections::BTreeMap;

use dovetail_model::*;
use dovetail_planner::{MetaPatch, Outcome, Precondition, Request};

use super::World;

impl World {
    /// Returns the outcome, and the object that the reply carries.
    pub(super) fn apply(&mut self, write: &Request) -> (Outcome, Option<ObjectRef>) {
        match self.try_apply(write.clone()) {
            Ok(reply) => (Outcome::Done, reply),
            Err(outcome) => (outcome, None),
        }
    }

    fn try_apply(&mut self, write: Request) -> Result<Option<ObjectRef>, Outcome> {
        let (kind, name) = match write {
            Request::CreateClaim { claim, .. } => {
                if self.cluster.claims().contains_key(&claim.meta.name) {
                    return Err(Outcome::AlreadyExists);
                }
                (Kind::NodeClaim, self.create_claim(*claim))
            }
            Request::PatchClaim { claim: at, meta, planned_pods } => {
                let mut claim = current(self.cluster.claims().get(&at.name), |claim| &claim.meta, &at)?;
                patch(&mut claim.meta, meta);
                claim.planned_pods = planned_pods.unwrap_or(claim.planned_pods);
                self.put_claim(claim);
                (Kind::NodeClaim, at.name)
            }
            Request::SetClaimStatus { claim: at, status } => {
                let claim = current(self.cluster.claims().get(&at.name), |claim| &claim.meta, &at)?;
                self.put_claim(Claim { status: *status, ..claim });
                (Kind::NodeClaim, at.name)
            }
            Request::PatchNode { node: at, meta, taints, cordoned, .. } => {
                let mut node = current(self.cluster.nodes().get(&at.name), |node| &node.meta, &at)?;
                patch(&mut node.meta, meta);
                node.taints = taints.unwrap_or(node.taints);
                node.cordoned = cordoned.unwrap_or(node.cordoned);
                self.put_node(node);
                (Kind::Node, at.name)
            }
            Request::PatchPool { pool: at, meta } => {
                let mut pool = current(self.cluster.pools.get(&at.name), |pool| &pool.meta, &at)?;
                patch(&mut pool.meta, meta);
                self.put_pool(pool);
                (Kind::NodePool, at.name)
            }
            Request::SetPoolStatus { pool: at, status } => {
                let pool = current(self.cluster.pools.get(&at.name), |pool| &pool.meta, &at)?;
                self.put_pool(Pool { status, ..pool });
                (Kind::NodePool, at.name)
            }
            Request::SetBufferStatus { namespace, buffer: at, status } => {
                let id = ObjectId::new(namespace, at.name.clone());
                let buffer = current(self.cluster.buffers.get(&id), |buffer| &buffer.meta, &at)?;
                self.put_buffer(Buffer { status, ..buffer });
                return Ok(Some(ObjectRef { kind: Kind::CapacityBuffer, id }));
            }
            Request::PatchClass { class: at, meta } => {
                let mut class = current(self.cluster.classes.values().next(), |class| &class.meta, &at)?;
                patch(&mut class.meta, meta);
                self.put_class(class);
                (Kind::NodeClass, at.name)
            }
            Request::SetClassStatus { class: at, conditions, fields } => {
                let class = current(self.cluster.classes.values().next(), |class| &class.meta, &at)?;
                // Stands for the defaults and pruning by which a server stores other than what it was sent.
                let fields = fields.map_or(class.fields.clone(), |fields| fields.replace("pruned", ""));
                self.put_class(Class { conditions, fields, ..class });
                (Kind::NodeClass, at.name)
            }
            Request::Delete { kind: Kind::Node, object: at } => {
                let node = current(self.cluster.nodes().get(&at.name), |node| &node.meta, &at)?;
                self.delete_node(node);
                (Kind::Node, at.name)
            }
            Request::Delete { object: at, .. } => {
                let claim = current(self.cluster.claims().get(&at.name), |claim| &claim.meta, &at)?;
                self.delete_claim(claim);
                (Kind::NodeClaim, at.name)
            }
            Request::Evict { pod, uid } => {
                let pod = self.pod_with_uid(&pod, &uid)?;
                let mut budgets = self.cluster.pod_budgets.values();
                if budgets.any(|budget| {
                    budget.selector.matches(&*pod.labels)
                        && budget.disruptions_allowed == 0
                        && (pod.ready || !budget.allows_unhealthy)
                }) {
                    return Err(Outcome::EvictionRefused("it would violate the pod's disruption budget".into()));
                }
                self.put_pod(Pod { deleting: pod.deleting.or(Some(self.now + pod.grace_period)), ..pod });
                self.run_pod_budgets();
                return Ok(None);
            }
            Request::DeletePod { pod, uid, grace_period } => {
                let pod = self.pod_with_uid(&pod, &uid)?;
                self.put_pod(Pod { deleting: Some(self.now + grace_period), grace_period, ..pod });
                return Ok(None);
            }
            Request::AddTicket { pod: id, uid, claim } => {
                let mut pod = self.pod_with_uid(&id, &uid)?;
                pod.tickets.push(claim);
                self.put_pod(pod);
                return Ok(Some(ObjectRef { kind: Kind::Pod, id }));
            }
            Request::Launch { claim, .. } => {
                let launched = self.launch(&claim).map(|instance| Box::new(Launch { instance, ..self.extras.clone() }));
                return Err(launched.map_or_else(Outcome::LaunchFailed, Outcome::Launched));
            }
            Request::Terminate { claim_uid, provider_id, .. } => {
                let before = self.instances.len();
                self.instances.retain(|uid, instance| match &provider_id {
                    Some(id) => instance.provider_id != *id,
                    None => Some(uid) != claim_uid.as_ref(),
                });
                return Err(if self.instances.len() < before { Outcome::Terminating } else { Outcome::NotFound });
            }
            Request::ReadPods { .. } | Request::TagInstance { .. } | Request::ReleaseClass { .. } => return Ok(None),
            Request::ListInstances => return Err(Outcome::Instances(self.instances.values().cloned().collect())),
        };
        Ok(Some(ObjectRef::cluster_scoped(kind, name)))
    }

    fn launch(&mut self, claim: &Claim) -> Result<Instance, LaunchError> {
        if let Some(instance) = self.instances.get(&claim.meta.uid) {
            return Ok(instance.clone());
        }
        let catalog = self.cluster.catalogs["default"].clone();
        let mut allowed: Vec<_> = catalog
            .types()
            .iter()
            .flat_map(|each| each.offerings.iter().map(move |offering| (each, offering)))
            .collect();
        allowed.retain(|(each, offering)| {
            let layers = [&*offering.labels, &each.labels, &claim.meta.labels];
            claim.requirements().all(|requirement| requirement.matches(&ExpectedLabels(&layers)))
        });
        let in_stock = allowed.iter().filter(|(each, offering)| {
            !self.sold_out_zones.contains(&offering.labels[keys::ZONE]) && !self.sold_out_types.contains(&each.name)
        });
        let Some((chosen, offering)) = in_stock.min_by_key(|(_, offering)| offering.price) else {
            let tried = allowed.iter().map(|(each, offering)| OfferingKey::new(&each.name, &offering.labels));
            return Err(LaunchError::OutOfCapacity(tried.collect()));
        };
        let instance = Instance {
            provider_id: self.next_name("instance"),
            claim: claim.meta.name.clone(),
            labels: chosen.labels.clone().into_iter().chain(Labels::clone(&offering.labels)).collect(),
            capacity: chosen.capacity.clone(),
            allocatable: chosen.allocatable.clone(),
            image: Some("image".into()),
            launched: self.now,
            network: None,
        };
        let boot_time = SignedDuration::from_secs((self.boot_time)(self.launches.len()));
        self.booting.insert(claim.meta.uid.clone(), self.now + boot_time);
        self.launches.push((self.now, claim.meta.uid.clone()));
        self.instances.insert(claim.meta.uid.clone(), instance.clone());
        Ok(instance)
    }

    fn pod_with_uid(&self, id: &ObjectId, uid: &Name) -> Result<Pod, Outcome> {
        let pod = self.cluster.pods().get(id).ok_or(Outcome::NotFound)?;
        if pod.uid == *uid { Ok(Pod::clone(pod)) } else { Err(Outcome::Conflict) }
    }

    pub(crate) fn create_claim(&mut self, mut claim: Claim) -> Name {
        let Meta { name, labels, annotations, finalizers, .. } = claim.meta;
        claim.meta = Meta { labels, annotations, finalizers, ..self.meta(&name) };
        self.put_claim(claim);
        name
    }

    pub(crate) fn put_claim(&mut self, mut claim: Claim) {
        claim.meta.version = self.next_name("v");
        self.touch(Kind::NodeClaim, &claim.meta.name);
        if is_released(&claim.meta) {
            self.cluster.remove_claim(&claim.meta.name)
        } else {
            self.cluster.insert_claim(claim)
        };
    }

    pub(crate) fn put_node(&mut self, mut node: Node) {
        node.meta.version = self.next_name("v");
        self.touch(Kind::Node, &node.meta.name);
        if is_released(&node.meta) {
            self.cluster.remove_node(&node.meta.name)
        } else {
            self.cluster.insert_node(node)
        };
    }

    pub(crate) fn put_class(&mut self, mut class: Class) {
        class.meta.version = self.next_name("v");
        self.touch(Kind::NodeClass, &class.meta.name);
        let reference = self.cluster.classes.keys().next().unwrap().clone();
        if is_released(&class.meta) {
            self.cluster.classes.remove(&reference)
        } else {
            self.cluster.classes.insert(reference, class)
        };
    }

    fn put_pool(&mut self, mut pool: Pool) {
        pool.meta.version = self.next_name("v");
        self.touch(Kind::NodePool, &pool.meta.name);
        self.cluster.pools.insert(pool.meta.name.clone(), pool);
    }

    pub(crate) fn put_pod(&mut self, pod: Pod) {
        self.unseen.insert(ObjectRef { kind: Kind::Pod, id: pod.id.clone() });
        self.cluster.insert_pod(pod);
    }

    pub(crate) fn remove_pod(&mut self, id: &ObjectId) {
        self.unseen.insert(ObjectRef { kind: Kind::Pod, id: id.clone() });
        self.cluster.remove_pod(id);
    }

    pub(crate) fn delete_claim(&mut self, mut claim: Claim) {
        claim.meta.deleting.get_or_insert(self.whole_now());
        self.put_claim(claim);
    }

    pub(crate) fn delete_node(&mut self, mut node: Node) {
        node.meta.deleting.get_or_insert(self.whole_now());
        self.put_node(node);
    }
}

fn is_released(meta: &Meta) -> bool {
    meta.deleting.is_some() && meta.finalizers.is_empty()
}

fn current<T: Clone>(object: Option<&T>, meta: fn(&T) -> &Meta, at: &Precondition) -> Result<T, Outcome> {
    let object = object.ok_or(Outcome::NotFound)?;
    if Precondition::from(meta(object)) == *at { Ok(object.clone()) } else { Err(Outcome::Conflict) }
}

fn patch(meta: &mut Meta, patch: MetaPatch) {
    let merge = |map: &mut Labels, changes: BTreeMap<Name, Option<Name>>| {
        for (key, value) in changes {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
    };
    merge(&mut meta.labels, patch.labels);
    merge(&mut meta.annotations, patch.annotations);
    if let Some(finalizers) = patch.finalizers {
        meta.finalizers = finalizers;
    }
}
