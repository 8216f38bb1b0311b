//! Applies an example, and shows what Dovetail buys for it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use dovetail_testbed::{Delays, Options, PATIENCE, Program, Testbed, crds_of};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

const POOL: &str = include_str!("../../../../../examples/pool.yaml");
const WORKLOADS: &str = include_str!("../../../../../examples/workloads.yaml");
const HOURS_PER_MONTH: f64 = 730.0;

/// Returns the cluster and its controller, both still running.
pub(crate) async fn run(dovetail: &Path) -> Result<(Testbed, Program)> {
    println!("Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager");
    let second = Duration::from_secs(1);
    let delays = Delays { node_ready: second, node_ready_jitter: 3 * second, pod_start: second, ..Delays::default() };
    let testbed = Testbed::start(Options { delays, ..Options::default() }).await?;

    println!("Installing the CRDs and starting `dovetail run --provider kwok`");
    testbed.install_crds(&crds_of(dovetail)?).await?;
    let mut controller = testbed.program(dovetail).args(["run", "--provider", "kwok"]).start().await?;

    println!("Applying examples/pool.yaml and examples/workloads.yaml\n");
    testbed.apply(POOL).await?;
    testbed.apply(WORKLOADS).await?;
    let outcome = show_progress(&testbed).await;
    controller.ensure_running()?;
    outcome?;

    println!("\n{}", bill(&testbed.nodes().await?, &testbed.running_pods("").await?)?);
    Ok((testbed, controller))
}

/// Prints a line at each change, until all pods run.
async fn show_progress(testbed: &Testbed) -> Result<()> {
    let all = ListParams::default();
    let deployments = Api::<Deployment>::all(testbed.client()).list(&all).await?;
    let replicas: i32 = deployments.iter().filter_map(|deployment| deployment.spec.as_ref()?.replicas).sum();
    let daemon_sets = Api::<DaemonSet>::all(testbed.client()).list(&all).await?.items.len();

    println!("{:>6}  {:>7}  {:>7}  {:>5}", "Time", "Pending", "Running", "Nodes");
    let (started, mut shown) = (Instant::now(), None);
    let all_run = async || {
        let (pods, nodes) = (testbed.pods("").await?, testbed.nodes().await?.len());
        let phases = pods.iter().filter_map(|pod| pod.status.as_ref()?.phase.as_deref());
        let running = phases.filter(|&phase| phase == "Running").count();
        let pending = pods.len() - running;
        if shown.replace((pending, running, nodes)) != shown {
            println!("{:>5.1}s  {pending:>7}  {running:>7}  {nodes:>5}", started.elapsed().as_secs_f64());
        }
        Ok(running == usize::try_from(replicas)? + daemon_sets * nodes)
    };
    testbed.wait_for("all pods to run", PATIENCE, all_run).await
}

fn bill(nodes: &[Node], pods: &[Pod]) -> Result<Table> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["Node", "Type", "Zone", "Pods", "Per hour", "Per month"]);
    let mut add_row = |[name, kind, zone]: [&str; 3], pods: usize, price: f64| {
        let (hour, month) = (format!("${price:.4}"), format!("${:.2}", price * HOURS_PER_MONTH));
        table.add_row([name, kind, zone, &pods.to_string(), &hour, &month]);
    };
    let mut total = 0.0;
    for node in nodes {
        let name = node.name_any();
        let label = |key: &str| node.labels().get(key).with_context(|| format!("node {name} has no label {key}"));
        let price: f64 = label("eks-node-viewer/instance-price")?.parse()?;
        let hosts = pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref());
        let (kind, zone) = (label("node.kubernetes.io/instance-type")?, label("topology.kubernetes.io/zone")?);
        add_row([&name, kind, zone], hosts.filter(|&host| *host == name).count(), price);
        total += price;
    }
    add_row(["Total", "", ""], pods.len(), total);
    table.column_iter_mut().skip(3).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    Ok(table)
}
