//! Today's binary opens what an earlier release stored, and finishes what it began.

mod record;
mod recording;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_testbed::objects::{annotation, condition, items, label, name_of, text};
use dovetail_testbed::{TestCluster, stdout_of};
use recording::Recording;
use serde_json::{Value, json};

use crate::DOVETAIL;

/// The recordings of commit 2bfb3f9.
const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/upgrade/2bfb3f9");
const MOVE: &str = "dovetail.dev/move";
const LAUNCH_ATTEMPT: &str = "dovetail.dev/launch-attempt";
const CREATED_CLAIMS: &str = "karpenter_nodeclaims_created_total";

fn read(name: &str) -> Result<String> {
    std::fs::read_to_string(format!("{RECORDINGS}/{name}")).context(name.to_owned())
}

fn rollout_policy(ready_timeout: &str) -> Value {
    json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "quick"},
        "spec": {"rollout": {"bakeTime": "2s", "readyTimeout": ready_timeout}},
    })
}

fn uids<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    objects.into_iter().map(|object| text(&object["metadata"]["uid"]).to_owned()).collect()
}

async fn claim_uids(cluster: &TestCluster) -> Result<BTreeSet<String>> {
    Ok(uids(&cluster.list("nodeclaims", "").await?))
}

#[test]
fn a_snapshot_gives_the_plan_that_it_gave_then() -> Result<()> {
    let file = format!("--filename={RECORDINGS}/snapshot.json");
    let dovetail = |args: &[&str]| stdout_of(Command::new(DOVETAIL).args(args).arg(&file));
    let outline = |plan: &Value| {
        let column =
            |list: &str, field: &str| items(&plan[list]).iter().map(|each| each[field].clone()).collect::<Value>();
        json!({
            "removed": column("removedNodes", "name"), "new": column("newNodes", "instanceType"),
            "unplaced": column("unplaced", "pods"), "before": plan["today"]["costPerHour"], "after": plan["costPerHour"],
        })
    };
    let then = outline(&serde_json::from_str(&read("snapshot-plan.json")?)?);
    assert_eq!(outline(&serde_json::from_str(&dovetail(&["plan", "-o", "json"])?)?), then);
    assert_eq!((items(&then["removed"]).len(), &then["new"]), (3, &json!(["c-4x"])));

    let node = text(&then["removed"][0]);
    let explanation: Value = serde_json::from_str(&dovetail(&["explain", "node", node, "-o", "json"])?)?;
    assert_eq!(explanation["outcome"], "removed");
    assert!(dovetail(&["top"])?.contains("c-16x"));
    Ok(())
}

#[tokio::test]
async fn a_move_that_drains_is_finished_with_its_replacement() -> Result<()> {
    let recording = Recording::read(&read("move.json")?)?;
    let move_id = |claim: &Value| annotation(claim, MOVE).split(',').find(|it| it.starts_with("id=")).map(String::from);
    let claims = recording.of_kind("NodeClaim");
    let (replacements, sources): (Vec<&Value>, Vec<&Value>) =
        claims.iter().partition(|claim| annotation(claim, MOVE).contains("role=replacement"));
    assert_eq!((sources.len(), replacements.len()), (3, 1));
    let id = move_id(sources[0]).context("the source has no move")?;

    let cluster = recording.restore().await?;
    let controller = cluster.controller().start().await?;
    let has_finished = async || {
        let claims = cluster.list("nodeclaims", "").await?;
        let ids: Vec<_> = claims.iter().filter_map(move_id).collect();
        assert!(ids.iter().all(|each| *each == id), "{id} gave way to {ids:?}");
        Ok(ids.is_empty() && uids(&claims).is_disjoint(&uids(sources.iter().copied())))
    };
    cluster.until("the move to finish", has_finished).await?;
    cluster.until_running("app=web", 3).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 1);
    assert_eq!(claim_uids(&cluster).await?, uids(replacements));
    // A move that was undone and planned again would count in one of these.
    for name in [
        CREATED_CLAIMS,
        "karpenter_voluntary_disruption_decisions_total",
        "karpenter_voluntary_disruption_queue_failures_total",
    ] {
        assert_eq!(controller.metric(name, "").await?, 0.0, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_halted_rollout_holds_until_it_is_resumed() -> Result<()> {
    let recording = Recording::read(&read("rollout.json")?)?;
    let halt = condition(recording.of_kind("NodePool")[0], "RolloutHalted");
    assert_eq!(halt["reason"], "PodsNotReady");
    let cluster = recording.restore().await?;
    // The cause of the halt is cured first, so that only what was stored can hold the rollout.
    cluster.apply_all(&[rollout_policy("10m")]).await?;
    let is_ready = |pod: &&Value| condition(pod, "Ready")["status"] == "True";
    let unready = recording.of_kind("Pod").into_iter().find(|pod| !is_ready(pod)).context("every pod is Ready")?;
    cluster.kubectl(&["delete", "pod", name_of(unready)]).await?;
    let all_are_ready = async || Ok(cluster.list("pods", "").await?.iter().filter(is_ready).count() == 3);
    cluster.until("every pod to be Ready", all_are_ready).await?;

    let controller = cluster.controller().start().await?;
    let has_searched = async || {
        let searches = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds_count";
        Ok(controller.metric(searches, "").await? > 0.0
            && controller.metric("dovetail_rollout_halted", "PodsNotReady").await? == 1.0)
    };
    cluster.until("the controller to know of the halt", has_searched).await?;
    // This is longer than the bake time, after which a rollout that went on would launch.
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(claim_uids(&cluster).await?, uids(recording.of_kind("NodeClaim")));
    assert_eq!(condition(&cluster.get("nodepools", "main").await?, "RolloutHalted")["message"], halt["message"]);

    cluster.kubectl(&["annotate", "nodepool", "main", "dovetail.dev/resume-rollout=1"]).await?;
    let has_rolled = async || Ok(cluster.list("nodes", "").await?.iter().all(|node| label(node, "image") == "new"));
    cluster.until("the old nodes to go", has_rolled).await?;
    cluster.until("every pod to be Ready", all_are_ready).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 3);
    assert!(condition(&cluster.get("nodepools", "main").await?, "RolloutHalted").is_null());
    Ok(())
}

#[tokio::test]
async fn a_launch_gives_one_node_to_its_planned_pods() -> Result<()> {
    let recording = Recording::read(&read("launch.json")?)?;
    let [claim] = recording.of_kind("NodeClaim")[..] else { anyhow::bail!("expected one claim") };
    assert!(!annotation(claim, LAUNCH_ATTEMPT).is_empty() && recording.of_kind("Node").is_empty());
    assert_eq!(annotation(claim, "dovetail.dev/planned-pods").matches("web-").count(), 3);

    let cluster = recording.restore().await?;
    let controller = cluster.controller().start().await?;
    cluster.until_running("app=web", 3).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 1);
    assert_eq!(claim_uids(&cluster).await?, uids([claim]));
    assert_eq!(controller.metric(CREATED_CLAIMS, "").await?, 0.0);
    let pods = cluster.list("pods", "").await?;
    assert_eq!(uids(&pods), uids(recording.of_kind("Pod")));
    Ok(())
}
