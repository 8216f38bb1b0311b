//! Published applications are placed in full.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::crds::karpenter_directory;

fn plan(apps: &[&str]) -> Result<Value> {
    let pool = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/pool.yaml");
    let apps = apps.iter().map(|app| karpenter_directory().join("manifests/apps").join(app));
    let output = Command::new(env!("CARGO_BIN_EXE_dovetail"))
        .args(["plan", "-o", "json", "-f"])
        .arg(pool)
        .args(apps)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

#[test]
fn every_pod_of_the_applications_has_a_node() -> Result<()> {
    let (shop, store, daemons) = ("google-microservices-demo.yaml", "retail-store.yaml", "cloudwatch-daemonsets.yaml");
    for (apps, pods) in [(&[shop][..], 12), (&[store], 11), (&[shop, store, daemons], 23)] {
        let plan = plan(apps)?;
        let nodes = plan["newNodes"].as_array().into_iter().flatten();
        let placed: usize = nodes.filter_map(|node| node["pods"].as_array()).map(Vec::len).sum();
        assert_eq!((placed, &plan["unplaced"], &plan["warnings"]), (pods, &json!([]), &json!([])), "{apps:?}");
    }
    Ok(())
}
