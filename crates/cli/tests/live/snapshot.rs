//! `dovetail snapshot` and `dovetail top` on a live cluster.

use std::process::Command;

use anyhow::{Result, ensure};
use dovetail_testbed::manifests::{app, class, one_per_node, pool, with};
use dovetail_testbed::objects::{condition, items};
use dovetail_testbed::{Options, TestCluster};
use serde_json::{Value, json};

use crate::DOVETAIL;

const SECRET: &str = "hunter2";

fn dovetail(arguments: &[&str]) -> Result<String> {
    let output = Command::new(env!("CARGO_BIN_EXE_dovetail")).args(arguments).output()?;
    ensure!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn plan(source: &str) -> Result<Value> {
    let mut plan: Value = serde_json::from_str(&dovetail(&["plan", "-o", "json", source])?)?;
    plan["solveSeconds"].take();
    Ok(plan)
}

#[tokio::test]
async fn a_snapshot_plans_as_its_cluster_does_and_keeps_no_secret() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let template = json!({"labels": {"acme.com/team": "shopteam"}, "annotations": {"acme.com/owner": "shopowner"}});
    let pool = with(pool("shoppool"), "spec/template/metadata", template);
    let pool = with(pool, "spec/disruption", json!({"consolidateAfter": "0s", "budgets": [{"nodes": "0"}]}));
    let mut web = one_per_node("shopweb", "shoppool", 3);
    web["spec"]["template"]["metadata"]["annotations"] = json!({"vault": SECRET});
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    (container["env"], container["command"]) = (json!([{"name": "PASSWORD", "value": SECRET}]), json!([SECRET]));
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "shopweb"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "shopweb"}}},
    });
    let others = [app("shopbulk", "shoppool", 3, "3", "1Gi"), app("shopgiant", "shoppool", 1, "9000", "1Gi")];
    cluster.apply_all(&[&[class("shoppool", 0), pool, web, budget], &others[..]].concat()).await?;
    cluster
        .until("every pod to be unschedulable", async || {
            let pods = cluster.list("pods", "").await?;
            Ok(pods.iter().filter(|pod| condition(pod, "PodScheduled")["status"] == "False").count() == 7)
        })
        .await?;
    let mut controller = cluster.controller().start().await?;
    cluster.until_running("pool=shoppool", 6).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 3);
    controller.terminate().await?;
    cluster.kubectl(&["delete", "deployment", "shopbulk", "--cascade=foreground"]).await?;
    let unlimited = r#"{"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}}"#;
    cluster.kubectl(&["patch", "nodepool", "shoppool", "--type=merge", "--patch", unlimited]).await?;

    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    let save = |name: &str, flags: &[&str]| -> Result<_> {
        let (text, path) = (dovetail(&[&["snapshot", &kubeconfig], flags].concat())?, cluster.directory().join(name));
        std::fs::write(&path, &text)?;
        Ok((text, format!("--filename={}", path.display())))
    };
    let ((text, file), live) = (save("snapshot.json", &[])?, plan(&kubeconfig)?);
    assert!(!items(&live["removedNodes"]).is_empty() && !items(&live["unplaced"]).is_empty(), "{live}");
    assert_eq!(plan(&file)?, live);
    assert_eq!(dovetail(&["top", &file])?, dovetail(&["top", &kubeconfig])?);
    assert!(text.contains("shopweb") && ![SECRET, "managedFields", "last-applied"].iter().any(|it| text.contains(it)));

    let (text, file) = save("renamed.json", &["--replace-names"])?;
    assert_eq!(["shop", "acme"].map(|word| text.lines().find(|line| line.contains(word))), [None; 2]);
    let outline = |plan: &Value| {
        let counts = ["removedNodes", "newNodes", "unplaced"].map(|list| items(&plan[list]).len());
        (counts, plan["costPerHour"].clone(), plan["outdatedNodes"].clone())
    };
    assert_eq!(outline(&plan(&file)?), outline(&live));
    // The controller would give the pool the hash of its new names, and must find no drift then.
    let scenario = cluster.directory().join("scenario.json");
    let spec = json!({"duration": "1h", "files": ["renamed.json"]});
    std::fs::write(
        &scenario,
        json!({"apiVersion": "dovetail.dev/v1alpha1", "kind": "Scenario", "spec": spec}).to_string(),
    )?;
    let table = dovetail(&["simulate", &scenario.to_string_lossy()])?;
    assert!(table.contains("consolidated") && !table.contains("replaced"), "{table}");
    Ok(())
}
