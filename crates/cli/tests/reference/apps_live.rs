//! The controller under Karpenter's own CRDs, and with real applications.

#[path = "../live/stage/mod.rs"]
mod stage;

use std::path::PathBuf;

use anyhow::{Context, Result};
use stage::manifests::{class, crowd, pool};
use stage::{Stage, scale_up};

fn reference(path: &str) -> Result<String> {
    let directory = std::env::var_os("DOVETAIL_REFERENCE_DIR").context("DOVETAIL_REFERENCE_DIR is not set")?;
    let path = PathBuf::from(directory).join("karpenter").join(path);
    std::fs::read_to_string(&path).with_context(|| path.display().to_string())
}

#[tokio::test]
async fn pending_pods_run_under_karpenters_crds() -> Result<()> {
    let names = ["karpenter.sh_nodepools", "karpenter.sh_nodeclaims", "karpenter.kwok.sh_kwoknodeclasses"];
    let crds: Result<Vec<_>> = names.iter().map(|name| reference(&format!("crds/{name}.yaml"))).collect();
    let stage = Stage::start_with_crds(scale_up::staggered_boots(), &crds?.join("\n---\n")).await?;
    let spec = scale_up::check(&stage).await?;
    assert_eq!(spec["template"]["spec"]["expireAfter"], "720h", "Karpenter's defaults were not in force");
    Ok(())
}

#[tokio::test]
async fn real_applications_run_in_full_with_their_daemons() -> Result<()> {
    let stage = Stage::start(scale_up::staggered_boots()).await?;
    stage.create(&[class("main", 2), pool("main")]).await?;
    let _controller = stage.controller().start().await?;
    for name in ["cloudwatch-daemonsets", "google-microservices-demo", "retail-store"] {
        let manifests = reference(&format!("manifests/apps/{name}.yaml"))?;
        // Both shops have a `frontend` or the like, so each gets a namespace.
        let namespace = if name.starts_with("cloudwatch") { "amazon-cloudwatch" } else { name };
        stage.kubectl(&["create", "namespace", namespace]).await?;
        stage.kubectl_with_input(&["apply", "--namespace", namespace, "-f", "-"], &manifests).await?;
    }
    let all_are_ready = async || {
        let workloads = [stage.list("deployments", "").await?, stage.list("statefulsets", "").await?].concat();
        Ok(workloads.len() >= 23
            && workloads.iter().all(|each| each["status"]["readyReplicas"] == each["spec"]["replicas"]))
    };
    stage.until("both shops to run", all_are_ready).await?;
    stage.until_daemons_run_everywhere(2).await?;

    stage.create(&crowd("main")).await?;
    stage.until_running("pool=main", 300).await?;
    stage.until_daemons_run_everywhere(2).await?;
    stage.until("both shops still to run", all_are_ready).await
}
