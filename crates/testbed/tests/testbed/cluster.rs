use std::time::{Duration, Instant};

use anyhow::Result;
use dovetail_testbed::{Components, Delays, DevicePlugin, Options, PATIENCE, Testbed};
use kube::ResourceExt;
use serde_json::{Value, json};

const GPU: &str = "example.com/gpu";

fn node(name: &str, zone: &str) -> String {
    let room = json!({"cpu": "4", "memory": "8Gi", "pods": "20", GPU: "8"});
    let metadata = json!({"name": name, "labels": {"topology.kubernetes.io/zone": zone}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}})
        .to_string()
}

fn pod(app: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": app, "labels": {"app": app}},
        "spec": {"containers": [{"name": "main", "image": "pause"}]},
    })
}

fn workload(kind: &str, app: &str, mut spec: Value) -> String {
    spec["selector"] = json!({"matchLabels": {"app": app}});
    spec["template"] = json!({"metadata": {"labels": {"app": app}}, "spec": pod(app)["spec"]});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app}, "spec": spec}).to_string()
}

async fn create(testbed: &Testbed, manifest: &str) -> Result<()> {
    testbed.kubectl_with_input(&["create", "-f", "-"], manifest).await.map(drop)
}

async fn field(testbed: &Testbed, object: &str, path: &str) -> Result<String> {
    testbed.kubectl(&["get", object, "-o", &format!("jsonpath={{{path}}}")]).await
}

async fn wait_until_running(testbed: &Testbed, app: &str, count: usize) -> Result<()> {
    let all_run = async || Ok(testbed.running_pods(&format!("app={app}")).await?.len() == count);
    testbed.wait_for(&format!("{count} pods of {app} to run"), PATIENCE, all_run).await
}

#[tokio::test]
async fn workloads_run_before_and_after_a_restart_of_the_api_server() -> Result<()> {
    let testbed = Testbed::start(Options::default()).await?;
    create(&testbed, &node("one", "a")).await?;
    testbed.apply(&workload("Deployment", "web", json!({"replicas": 3}))).await?;
    testbed.apply(&workload("DaemonSet", "agent", json!({}))).await?;
    testbed.kubectl(&["create", "pdb", "web", "--selector=app=web", "--min-available=2"]).await?;
    testbed
        .apply(
            "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: disk}\n\
             provisioner: disk.example.com\nvolumeBindingMode: WaitForFirstConsumer",
        )
        .await?;
    let claim = json!({"metadata": {"name": "data"}, "spec": {
        "storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }});
    testbed.apply(&workload("StatefulSet", "db", json!({"replicas": 2, "volumeClaimTemplates": [claim]}))).await?;

    wait_until_running(&testbed, "web", 3).await?;
    wait_until_running(&testbed, "db", 2).await?;
    assert_eq!(field(&testbed, "pv", ".items[*].spec.nodeAffinity..values[0]").await?, "a a");
    let one_may_go = async || Ok(field(&testbed, "pdb/web", ".status.disruptionsAllowed").await? == "1");
    testbed.wait_for("the budget to count ready pods", PATIENCE, one_may_go).await?;

    testbed.restart_api_server().await?;
    create(&testbed, &node("two", "b")).await?;
    wait_until_running(&testbed, "agent", 2).await?;
    testbed.kubectl(&["delete", "deployment", "web"]).await?;
    testbed.wait_for("web's pods to go", PATIENCE, async || Ok(testbed.pods("app=web").await?.is_empty())).await
}

#[tokio::test]
async fn kubelets_obey_delays_and_hooks() -> Result<()> {
    let pause = Duration::from_secs(2);
    let delays = Delays { node_ready: pause, pod_start: pause, pod_stop: pause, ..Delays::default() };
    let testbed = Testbed::start(Options { components: Components::Scheduler, delays, audit: false }).await?;
    let pod_label = ("app".into(), "plugin".into());
    testbed.kubelets().add_device_plugin(DevicePlugin { resource: GPU.into(), count: 2, pod_label });
    testbed.kubelets().keep_nodes_unready(|node| node.name_any() == "stalled");
    let created = Instant::now();
    create(&testbed, &node("stalled", "a")).await?;
    create(&testbed, &node("sound", "a")).await?;
    let mut trainer = pod("trainer");
    trainer["spec"]["containers"][0]["resources"] = json!({"limits": {GPU: "1"}});
    create(&testbed, &trainer.to_string()).await?;
    create(&testbed, &pod("plain").to_string()).await?;

    wait_until_running(&testbed, "plain", 1).await?;
    assert!(created.elapsed() >= delays.node_ready + delays.pod_start);
    let gpus = r".status.allocatable.example\.com/gpu";
    assert_eq!(field(&testbed, "node/sound", gpus).await?, "0");
    assert_eq!(field(&testbed, "pod/trainer", ".status.phase").await?, "Pending");
    create(&testbed, &pod("plugin").to_string()).await?;
    wait_until_running(&testbed, "trainer", 1).await?;
    assert_eq!(field(&testbed, "node/sound", gpus).await?, "2");

    let deleted = Instant::now();
    testbed.kubectl(&["delete", "pod", "plain", "--timeout=180s"]).await?;
    assert!(deleted.elapsed() >= delays.pod_stop);

    assert_eq!(field(&testbed, "node/stalled", ".spec.taints[*].key").await?, "node.kubernetes.io/not-ready");
    testbed.kubelets().keep_nodes_unready(|_| false);
    let is_open = async || Ok(field(&testbed, "node/stalled", ".spec.taints").await?.is_empty());
    testbed.wait_for("the released node to open", PATIENCE, is_open).await
}

#[tokio::test]
async fn the_api_server_alone_serves_crds_enforces_rbac_and_explains_timeouts() -> Result<()> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "joints.example.com"},
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"plural": "joints", "kind": "Joint"},
            "versions": [version],
        },
    });
    testbed.install_crds(&crd.to_string()).await?;
    testbed.apply("apiVersion: example.com/v1\nkind: Joint\nmetadata: {name: mitre}").await?;
    assert_eq!(field(&testbed, "joints", ".items[*].metadata.name").await?, "mitre");

    testbed.kubectl(&["create", "serviceaccount", "guest"]).await?;
    let as_guest = format!("--kubeconfig={}", testbed.kubeconfig_for("default", "guest").await?.display());
    let refusal = testbed.kubectl(&[&as_guest, "get", "joints"]).await.unwrap_err().to_string();
    assert!(refusal.contains(r#"User "system:serviceaccount:default:guest" cannot list"#), "{refusal}");

    create(&testbed, &pod("idle").to_string()).await?;
    let failure = testbed.wait_for("a miracle", Duration::ZERO, async || anyhow::bail!("none yet")).await;
    let failure = failure.unwrap_err().to_string();
    for part in ["a miracle", "none yet", "idle", &testbed.directory().display().to_string()] {
        assert!(failure.contains(part), "{part:?} is not in: {failure}");
    }
    Ok(())
}
