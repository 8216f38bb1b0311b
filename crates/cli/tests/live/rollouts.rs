//! A pool's template changes under running pods.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::Options;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::stage::manifests::{app, class, loners, pool, with};
use crate::stage::{Stage, condition, label, metric, name_of, text};

const NODES: usize = 4;

fn pool_with_image(image: &str) -> Value {
    let pool = with(pool("main"), "spec/disruption/budgets", json!([{"nodes": "2"}]));
    with(pool, "spec/template/metadata/labels", json!({"image": image}))
}

fn names(objects: &[Value]) -> BTreeSet<String> {
    objects.iter().map(|object| name_of(object).to_owned()).collect()
}

#[tokio::test]
async fn a_bad_image_costs_one_node_and_a_good_one_rolls_the_fleet() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    stage.kubelets().sicken_pods(|node| node.labels().get("image").is_some_and(|image| image == "bad"));
    let mut controller = stage.controller().start().await?;
    let policy = json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "brisk"},
        "spec": {"rollout": {"bakeTime": "2s", "readyTimeout": "10s"}},
    });
    stage.create(&[class("main", 0), pool_with_image("old"), policy, loners("web", "main", NODES)]).await?;
    stage.until_running("app=web", NODES).await?;
    assert_eq!(stage.until_settled().await?, NODES);
    let first_pods = names(&stage.list("pods", "").await?);

    stage.create(&[pool_with_image("bad")]).await?;
    let halt =
        async || Ok::<_, anyhow::Error>(condition(&stage.get("nodepools", "main").await?, "RolloutHalted").clone());
    stage
        .wait_for("the halt", Duration::from_secs(120), async || Ok(halt().await?["reason"] == "PodsNotReady"))
        .await?;
    let canary = stage.list("nodes", "image=bad").await?;
    assert!(text(&halt().await?["message"]).contains(name_of(&canary[0])));
    assert!(stage.until_event("RolloutHalted", "main").await?.contains("pod default/web-"));

    controller.restart().await?;
    let has_searched = async || {
        let searches = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds_count";
        Ok(metric(&controller, searches, "").await? > 0.0
            && metric(&controller, "dovetail_rollout_halted", "PodsNotReady").await? == 1.0)
    };
    stage.until("the new process to know of the halt", has_searched).await?;
    assert_eq!(stage.until_settled().await?, NODES);
    assert_eq!(stage.list("nodes", "image=old").await?.len(), NODES - 1);
    assert_eq!(names(&stage.list("pods", "").await?).intersection(&first_pods).count(), NODES - 1);

    let pod_budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db", "namespace": "default"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    });
    let db = with(app("db", "main", 6, "50m", "32Mi"), "spec/template/spec/affinity", not_on_bad_nodes());
    stage.create(&[db, pod_budget]).await?;
    stage.until_running("app=db", 6).await?;
    stage.create(&[pool_with_image("good")]).await?;
    stage.until("a second wave", async || Ok(stage.list("nodeclaims", "image=good").await?.len() > 1)).await?;
    controller.restart().await?;
    let has_rolled = async || {
        let pods = stage.list("pods", "").await?;
        let serves = |pod: &&Value| {
            condition(pod, "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
        };
        assert!(pods.iter().filter(serves).filter(|pod| label(pod, "app") == "db").count() >= 5);
        Ok(stage.list("nodes", "image!=good").await?.is_empty() && pods.iter().filter(serves).count() == NODES + 6)
    };
    stage.wait_for("the fleet to roll", Duration::from_secs(150), has_rolled).await?;
    assert!(halt().await?.is_null());
    Ok(())
}

fn not_on_bad_nodes() -> Value {
    let term = json!({"matchExpressions": [{"key": "image", "operator": "NotIn", "values": ["bad"]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}
