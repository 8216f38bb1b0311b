//! What a decision's log line says besides its message. `dovetail history` reads it, when the objects may be gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use dovetail_model::{Cause, Cluster, Kind, Machine, MachineId, Name, ObjectId, Price};
use dovetail_planner::{MoveRecord, price_of};
use dovetail_reconciler::{Decision, DecisionKind, Request};
use serde::{Deserialize, Serialize};

/// Longer than a request can wait in its queue and then for its reply.
const LEAVING_POD_MEMORY: Duration = Duration::from_secs(300);

/// A log store gives each key one type, so none of these is a key of any other line, such as `pods` or `nodes`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct DecisionFields {
    /// The name of the [`DecisionKind`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub move_id: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<MachineNames>,
    /// As `shop/web-0`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_names: Vec<String>,
    /// As `Deployment shop/web`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub workloads: BTreeSet<String>,
    /// Of a machine that is launched or removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_saving_per_hour: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_saving_per_hour: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineNames {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
}

impl DecisionFields {
    pub(super) fn of(decision: &Decision, cluster: &Cluster, leaving: &LeavingPods) -> Self {
        let (id, mut fields) = (&decision.object.id, Self::default());
        match decision.object.kind {
            Kind::Pod => fields = leaving.fields(decision).unwrap_or_else(|| Self::of_pod(cluster, id, &decision.uid)),
            Kind::NodeClaim if !id.name.is_empty() => fields.add_claims(cluster, [&id.name]),
            Kind::Node => fields.add_machine(cluster, &MachineId::Node(id.name.clone())),
            _ => {}
        }
        let tagged = serde_json::to_value(&decision.what).unwrap_or_default();
        fields.decision = tagged["type"].as_str().map(Name::from);
        fields.add_details(&decision.what, cluster, &id.name);
        fields
    }

    fn add_details(&mut self, what: &DecisionKind, cluster: &Cluster, name: &Name) {
        let price = || price_of(cluster, &cluster.machine_named(name)?).map(Price::per_hour);
        let mut why = None;
        match what {
            DecisionKind::Created { cause, .. } => {
                why = *cause;
                for pod in cluster.claims().get(name).into_iter().flat_map(|claim| &claim.planned_pods) {
                    self.pod_names.push(pod.to_string());
                    self.workloads.extend(cluster.pods().get(pod).and_then(|pod| cluster.workload_name(pod)));
                }
            }
            DecisionKind::Nominated { machine } | DecisionKind::DidNotBind { machine, .. } => {
                self.add_machine(cluster, machine);
            }
            DecisionKind::Launched { .. } => self.price_per_hour = price(),
            DecisionKind::Removed { why: cause, .. } => (why, self.price_per_hour) = (Some(*cause), price()),
            DecisionKind::Evicted(cause) => why = *cause,
            DecisionKind::MoveStarted { id, cause, sources, saving, deletes_first, .. } => {
                self.add_claims(cluster, sources);
                (why, self.move_id) = (Some(*cause), Some(id.clone()));
                let is_for_saving = *cause == Cause::Underutilized && !deletes_first;
                self.predicted_saving_per_hour = is_for_saving.then(|| saving.per_hour());
            }
            DecisionKind::MoveUndone { id, cause, .. } => (why, self.move_id) = (Some(*cause), Some(id.clone())),
            DecisionKind::MoveDone(result) => {
                self.add_claims(cluster, result.removed.iter().chain(&result.kept).chain(&result.replacements));
                (why, self.move_id) = (Some(result.cause), Some(result.id.clone()));
                self.predicted_saving_per_hour = result.predicted_saving.map(Price::per_hour);
                self.real_saving_per_hour = result.real_saving;
            }
            _ => {}
        }
        self.cause = why.map(|cause| cause.as_str().into());
    }

    fn of_pod(cluster: &Cluster, id: &ObjectId, uid: &Name) -> Self {
        let mut fields = Self { pod_names: vec![id.to_string()], ..Self::default() };
        // A StatefulSet's next pod has the same name, and another node.
        if let Some(pod) = cluster.pods().get(id).filter(|pod| pod.uid == *uid) {
            fields.workloads.extend(cluster.workload_name(pod));
            if let Some(node) = &pod.node {
                fields.add_machine(cluster, &MachineId::Node(node.clone()));
            }
        }
        fields
    }

    fn add_claims<'a>(&mut self, cluster: &Cluster, claims: impl IntoIterator<Item = &'a Name>) {
        claims.into_iter().for_each(|claim| self.add_machine(cluster, &MachineId::Claim(claim.clone())));
    }

    fn add_machine(&mut self, cluster: &Cluster, id: &MachineId) {
        let machine: Option<Machine<'_>> = match id {
            MachineId::Claim(name) => cluster.machine_named(name),
            MachineId::Node(name) => cluster.nodes().get(name).map(|node| cluster.machine_of_node(node)),
        };
        let claim = machine.and_then(|machine| machine.claim);
        let names = match id.clone() {
            MachineId::Claim(name) => {
                MachineNames { claim: Some(name), node: machine.and_then(|machine| machine.node_name().cloned()) }
            }
            MachineId::Node(name) => MachineNames { claim: claim.map(|it| it.meta.name.clone()), node: Some(name) },
        };
        if !self.machines.contains(&names) {
            self.machines.push(names);
        }
        self.move_id = self.move_id.take().or_else(|| Some(MoveRecord::on(claim?)?.0.id));
    }
}

/// By UID, the pods that a request is to end. One that stops at once can be gone before the request's reply comes.
#[derive(Default)]
pub(super) struct LeavingPods(BTreeMap<Name, (Instant, DecisionFields)>);

impl LeavingPods {
    pub(super) fn note(&mut self, requests: &[Request], cluster: &Cluster, now: Instant) {
        let mut has_noted = false;
        for request in requests {
            if let Request::Evict { pod, uid } | Request::DeletePod { pod, uid, .. } = request {
                self.0.insert(uid.clone(), (now, DecisionFields::of_pod(cluster, pod, uid)));
                has_noted = true;
            }
        }
        if has_noted {
            self.0.retain(|_, (noted, _)| now.duration_since(*noted) < LEAVING_POD_MEMORY);
        }
    }

    fn fields(&self, decision: &Decision) -> Option<DecisionFields> {
        let has_left = matches!(decision.what, DecisionKind::Evicted(_) | DecisionKind::DeletedAtDeadline { .. });
        self.0.get(&decision.uid).filter(|_| has_left).map(|(_, fields)| fields.clone())
    }
}
