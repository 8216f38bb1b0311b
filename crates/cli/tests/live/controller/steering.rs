use std::process::Command;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class, daemon_set, mixed_apps, one_per_node, pool, with};
use dovetail_testbed::objects::{GATE, ZONE, has_taint, name_of, tickets};
use dovetail_testbed::scale_up::staggered_boots;
use dovetail_testbed::{DevicePlugin, Options, Release, TestCluster};
use serde_json::json;

use crate::DOVETAIL;

const GPU: &str = "nvidia.com/gpu";

#[tokio::test]
async fn steering_costs_no_node_its_daemons() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, staggered_boots()).await?;
    let daemons = [daemon_set("metrics", "main", "400m", "400Mi"), daemon_set("logs", "main", "500m", "100Mi")];
    cluster.apply_all(&[&[class("main", 2), pool("main")][..], &daemons].concat()).await?;
    let _controller = cluster.controller().start().await?;
    cluster.apply_all(&mixed_apps("main")).await?;
    cluster.until_running("pool=main", 300).await?;
    cluster.until_daemons_run_everywhere(2).await?;
    let steered = cluster.list("pods", "pool=main").await?.iter().filter(|pod| !tickets(pod).is_empty()).count();
    assert!(steered > 150, "only {steered} pods were steered");
    Ok(())
}

#[tokio::test]
async fn gpu_pods_wait_for_no_steering_deadline() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, staggered_boots()).await?;
    let pod_label = ("app".into(), "plugin".into());
    cluster.kubelets().add_device_plugin(DevicePlugin { resource: GPU.into(), count: 1, pod_label });
    let types = cluster.directory().join("instance-types.json");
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
    cluster.apply_all(&[class("gpu", 1), gpu_pool, tolerant(daemon_set("plugin", "gpu", "50m", "50Mi"))]).await?;
    let controller = cluster.controller().env("INSTANCE_TYPES_FILE_PATH", &types).start().await?;
    cluster.apply_all(&[trainer]).await?;

    cluster.until_running("app=trainer", 4).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 4);
    assert_eq!(controller.metric("dovetail_steering_misses_total", "").await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn the_sweep_and_the_switch_each_remove_the_gates() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    // A node that is not Ready keeps its gate.
    cluster.kubelets().keep_nodes_unready(|_| true);
    let gated = async || {
        Ok::<_, anyhow::Error>(cluster.list("nodes", "").await?.iter().filter(|node| has_taint(node, GATE)).count())
    };
    let sweep = || {
        let mut command = Command::new(DOVETAIL);
        command.arg("sweep").arg("--kubeconfig").arg(cluster.kubeconfig());
        let output = command.output()?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let gate_three_nodes = async |name: &str| {
        cluster.apply_all(&[class(name, 1), pool(name), one_per_node(name, name, 3)]).await?;
        let _controller = cluster.controller().env("BATCH_IDLE_DURATION", "3s").start().await?;
        cluster.until("3 nodes to be gated", async || Ok(gated().await? == 3)).await
    };

    gate_three_nodes("swept").await?;
    let nodes = cluster.list("nodes", "").await?;
    assert_eq!(sweep()?, nodes.iter().map(|node| format!("node/{} untainted\n", name_of(node))).collect::<String>());
    assert_eq!(gated().await?, 0);
    assert!(cluster.list("nodes", "").await?.iter().all(|node| has_taint(node, "node.kubernetes.io/not-ready")));
    assert_eq!(sweep()?, "No node has a steering taint.\n");

    gate_three_nodes("switched").await?;
    let _controller = cluster.controller_of(Release::KwokUnsteered).start().await?;
    cluster.until("the gates to go", async || Ok(gated().await? == 0)).await?;
    cluster
        .apply_all(&[
            class("free", 1),
            pool("free"),
            one_per_node("free", "free", 3),
            app("filler", "free", 20, "900m", "1Gi"),
        ])
        .await?;
    cluster
        .until("unsteered nodes to register", async || {
            Ok(cluster.list("nodes", "karpenter.sh/registered").await?.len() >= 9)
        })
        .await?;
    assert_eq!(gated().await?, 0);
    cluster.kubelets().keep_nodes_unready(|_| false);
    cluster.until_running("pool", 29).await?;
    assert!(cluster.list("pods", "pool=free").await?.iter().all(|pod| tickets(pod).is_empty()));
    Ok(())
}
