use std::process::Command;

use anyhow::Result;
use dovetail_testbed::{DevicePlugin, Options};
use serde_json::json;

use super::daemon_set;
use crate::stage::manifests::{app, class, crowd, loners, pool, with};
use crate::stage::scale_up::staggered_boots;
use crate::stage::{DOVETAIL, GATE, Release, Stage, ZONE, has_taint, metric, name_of, tickets};

const GPU: &str = "nvidia.com/gpu";

#[tokio::test]
async fn steering_costs_no_node_its_daemons() -> Result<()> {
    let stage = Stage::start(staggered_boots()).await?;
    let daemons = [daemon_set("metrics", "main", "400m", "400Mi"), daemon_set("logs", "main", "500m", "100Mi")];
    stage.create(&[&[class("main", 2), pool("main")][..], &daemons].concat()).await?;
    let _controller = stage.controller().start().await?;
    stage.create(&crowd("main")).await?;
    stage.until_running("pool=main", 300).await?;
    stage.until_daemons_run_everywhere(2).await?;
    let steered = stage.list("pods", "pool=main").await?.iter().filter(|pod| !tickets(pod).is_empty()).count();
    assert!(steered > 150, "only {steered} pods were steered");
    Ok(())
}

#[tokio::test]
async fn gpu_pods_wait_for_no_steering_deadline() -> Result<()> {
    let stage = Stage::start(staggered_boots()).await?;
    let pod_label = ("app".into(), "plugin".into());
    stage.kubelets().add_device_plugin(DevicePlugin { resource: GPU.into(), count: 1, pod_label });
    let types = stage.directory().join("instance-types.json");
    let market = [(ZONE, "a"), ("karpenter.sh/capacity-type", "on-demand")]
        .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let instance_type = json!({
        "name": "g5.xlarge", "architecture": "amd64", "operatingSystems": ["linux"],
        "resources": {"cpu": "4", "memory": "16Gi", GPU: "1"}, "offerings": [{"Price": 1.0, "Requirements": market}],
    });
    std::fs::write(&types, json!([instance_type]).to_string())?;

    let tolerant =
        |workload| with(workload, "spec/template/spec/tolerations", json!([{"key": GPU, "operator": "Exists"}]));
    let mut trainer = tolerant(app("trainer", "gpu", 4, "1", "1Gi"));
    trainer["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({GPU: 1});
    let gpu_pool = with(pool("gpu"), "spec/template/spec/taints", json!([{"key": GPU, "effect": "NoSchedule"}]));
    stage.create(&[class("gpu", 1), gpu_pool, tolerant(daemon_set("plugin", "gpu", "50m", "50Mi"))]).await?;
    let controller = stage.controller().env("INSTANCE_TYPES_FILE_PATH", &types).start().await?;
    stage.create(&[trainer]).await?;

    stage.until_running("app=trainer", 4).await?;
    assert_eq!(stage.until_settled().await?, 4);
    assert_eq!(metric(&controller, "dovetail_steering_misses_total", "").await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn the_sweep_and_the_switch_each_remove_the_gates() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    // A node that is not Ready keeps its gate.
    stage.kubelets().stall_nodes(|_| true);
    let gated = async || {
        Ok::<_, anyhow::Error>(stage.list("nodes", "").await?.iter().filter(|node| has_taint(node, GATE)).count())
    };
    let sweep = || {
        let mut command = Command::new(DOVETAIL);
        command.arg("sweep").arg("--kubeconfig").arg(stage.kubeconfig());
        let output = command.output()?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let gate_three_nodes = async |name: &str| {
        stage.create(&[class(name, 1), pool(name), loners(name, name, 3)]).await?;
        let _controller = stage.controller().env("BATCH_IDLE_DURATION", "3s").start().await?;
        stage.until("3 nodes to be gated", async || Ok(gated().await? == 3)).await
    };

    gate_three_nodes("swept").await?;
    let nodes = stage.list("nodes", "").await?;
    assert_eq!(sweep()?, nodes.iter().map(|node| format!("node/{} untainted\n", name_of(node))).collect::<String>());
    assert_eq!(gated().await?, 0);
    assert!(stage.list("nodes", "").await?.iter().all(|node| has_taint(node, "node.kubernetes.io/not-ready")));
    assert_eq!(sweep()?, "No node has a steering taint.\n");

    gate_three_nodes("switched").await?;
    let _controller = stage.controller_of(Release::KwokUnsteered).start().await?;
    stage.until("the gates to go", async || Ok(gated().await? == 0)).await?;
    stage
        .create(&[class("free", 1), pool("free"), loners("free", "free", 3), app("filler", "free", 20, "900m", "1Gi")])
        .await?;
    stage
        .until("unsteered nodes to register", async || {
            Ok(stage.list("nodes", "karpenter.sh/registered").await?.len() >= 9)
        })
        .await?;
    assert_eq!(gated().await?, 0);
    stage.kubelets().stall_nodes(|_| false);
    stage.until_running("pool", 29).await?;
    assert!(stage.list("pods", "pool=free").await?.iter().all(|pod| tickets(pod).is_empty()));
    Ok(())
}
