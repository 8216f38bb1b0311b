//! The controller under Karpenter's own CRDs, and with real applications.

use std::path::PathBuf;

use anyhow::{Context, Result};
use dovetail_testbed::manifests::{class, mixed_apps, pool};
use dovetail_testbed::{TestCluster, Testbed, scale_up};

const DOVETAIL: &str = env!("CARGO_BIN_EXE_dovetail");

fn reference(path: &str) -> Result<String> {
    let directory = std::env::var_os("DOVETAIL_REFERENCE_DIR").context("DOVETAIL_REFERENCE_DIR is not set")?;
    let path = PathBuf::from(directory).join("karpenter").join(path);
    std::fs::read_to_string(&path).with_context(|| path.display().to_string())
}

#[tokio::test]
async fn pending_pods_run_under_karpenters_crds() -> Result<()> {
    let names = ["karpenter.sh_nodepools", "karpenter.sh_nodeclaims", "karpenter.kwok.sh_kwoknodeclasses"];
    let crds: Result<Vec<_>> = names.iter().map(|name| reference(&format!("crds/{name}.yaml"))).collect();
    let testbed = Testbed::start(scale_up::staggered_boots()).await?;
    testbed.install_crds(&crds?.join("\n---\n")).await?;
    let cluster = TestCluster::on(DOVETAIL, testbed).await?;
    let spec = scale_up::check(&cluster).await?;
    assert_eq!(spec["template"]["spec"]["expireAfter"], "720h", "Karpenter's defaults were not in force");
    Ok(())
}

#[tokio::test]
async fn real_applications_run_in_full_with_their_daemons() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, scale_up::staggered_boots()).await?;
    cluster.apply_all(&[class("main", 2), pool("main")]).await?;
    let _controller = cluster.controller().start().await?;
    for name in ["cloudwatch-daemonsets", "google-microservices-demo", "retail-store"] {
        let manifests = reference(&format!("manifests/apps/{name}.yaml"))?;
        // Both shops have a `frontend` or the like, so each gets a namespace.
        let namespace = if name.starts_with("cloudwatch") { "amazon-cloudwatch" } else { name };
        cluster.kubectl(&["create", "namespace", namespace]).await?;
        cluster.kubectl_with_input(&["apply", "--namespace", namespace, "-f", "-"], &manifests).await?;
    }
    let all_are_ready = async || {
        let workloads = [cluster.list("deployments", "").await?, cluster.list("statefulsets", "").await?].concat();
        Ok(workloads.len() >= 23
            && workloads.iter().all(|each| each["status"]["readyReplicas"] == each["spec"]["replicas"]))
    };
    cluster.until("both shops to run", all_are_ready).await?;
    cluster.until_daemons_run_everywhere(2).await?;

    cluster.apply_all(&mixed_apps("main")).await?;
    cluster.until_running("pool=main", 300).await?;
    cluster.until_daemons_run_everywhere(2).await?;
    cluster.until("both shops still to run", all_are_ready).await
}
