//! What the large cluster holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::server::Server;
use super::store::{NAME, NODE, Store, Stored};
use super::{bulk, now};
use crate::fleet::{by_name, running_pod};
use crate::workload::{App, Rule, daemons, platform, services};
use crate::{Bench, offline};

const POD_NAME_INFIX: &str = "-7d4b9c8f6d-";

/// The fleet that Dovetail plans for these pods, so there is nothing to consolidate at first.
pub(super) async fn store(bench: &Bench, pods: usize) -> Result<Store> {
    // Daemons are the other tenth. Slightly larger pods give 30 to a node, as at Kubernetes' limits.
    let enlarge = |app: App| App { millicores: app.millicores * 11 / 10, memory_mib: app.memory_mib * 11 / 10, ..app };
    let apps: Vec<_> = services(pods / 10 * 9, bench.seed).into_iter().map(enlarge).collect();
    let daemons = daemons();
    let (plan, _) = offline::plan(bench, offline::asking_for(&apps), Some(&bench.types.small), 1).await?;
    let mut store = Store::default();
    // No new node ever joins.
    platform("24h", "10%").into_iter().for_each(|object| drop(store.put(object)));
    for mut budget in apps.iter().filter_map(App::budget) {
        budget["status"] = json!({
            "observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2,
        });
        store.put(bulk::managed(budget));
    }
    apps.iter().flat_map(owners).for_each(|object| drop(store.put(bulk::managed(object))));
    let texts: BTreeMap<_, _> = apps.iter().chain(&daemons).map(|app| (&app.name, shared_text(app))).collect();
    let apps = by_name(&apps);
    for (number, machine) in plan.new_nodes.iter().enumerate() {
        let [node, claim] = machine.objects(&bench.types);
        store.put(bulk::node(node));
        store.put(bulk::managed(claim));
        let driver = json!({"name": "ebs.csi.aws.com", "nodeID": machine.name, "allocatable": {"count": 26}});
        store.put(json!({"kind": "CSINode", "metadata": {"name": machine.name}, "spec": {"drivers": [driver]}}));
        for (app, ordinal) in machine.tenants(&apps).chain(daemons.iter().map(|daemon| (daemon, number))) {
            let pod = Stored { text: texts[&app.name].clone(), node: Some(machine.name.clone()) };
            store.load_pod(format!("{}{POD_NAME_INFIX}{ordinal:05}", app.name), pod);
        }
    }
    Ok(store)
}

/// The app's Deployment and its ReplicaSet, without which the controller would not move a workload's last Ready pod.
fn owners(app: &App) -> [Value; 2] {
    let deployment = app.controller();
    let mut replica_set = deployment.clone();
    replica_set["kind"] = "ReplicaSet".into();
    replica_set["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": app.name, "uid": app.name, "controller": true}]);
    [deployment, replica_set]
}

fn shared_text(app: &App) -> Arc<str> {
    let mut pod = running_pod(app, NAME, NODE);
    pod["metadata"]["resourceVersion"] = "1".into();
    if app.rule == Rule::OnePerNode {
        // As in a StatefulSet, no two have the same labels.
        pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = NAME.into();
    }
    bulk::pod(pod).to_string().into()
}

/// A pod that spreads over zones, and is too large for any node that has a pod.
pub(super) fn pending_pod(name: &str) -> Value {
    let (millicores, rule) = (31_650, Rule::ZoneSpread);
    let app = App { name: name.into(), replicas: 1, millicores, memory_mib: 1024, rule, has_budget: false };
    let mut pod = bulk::pod(running_pod(&app, name, ""));
    pod["metadata"]["creationTimestamp"] = now().into();
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    pod["status"] = json!({"phase": "Pending", "conditions": [refused]});
    pod
}

/// Scales the services in by every third pod, but leaves no node empty.
pub(super) async fn thin(server: &Server) {
    let (names, mut occupied) = (server.lock().store.names("pods"), BTreeSet::new());
    let mut deleted = BTreeMap::<_, i64>::new();
    for (index, name) in names.iter().filter(|name| name.starts_with("service-")).enumerate() {
        if index % 100 == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let store = &mut server.lock().store;
        if !occupied.insert(store.node_of(name)) && index % 3 == 0 {
            store.delete("pods", name);
            *deleted.entry(name.split(POD_NAME_INFIX).next().unwrap_or_default()).or_default() += 1;
        }
    }
    // An owner that is short of pods would keep every node from being consolidated.
    for (app, pods) in deleted {
        let store = &mut server.lock().store;
        for mut owner in ["deployments", "replicasets"].map(|plural| store.get(plural, app)).into_iter().flatten() {
            owner["spec"]["replicas"] = (owner["spec"]["replicas"].as_i64().unwrap_or_default() - pods).into();
            store.put(owner);
        }
    }
}
