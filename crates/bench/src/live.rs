//! The controllers on real control planes.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dovetail_testbed::{Delays, Options, Program, Testbed};
use tokio::time::sleep;

use crate::Bench;
use crate::report::{Report, time};
use crate::scrape::Scrape;
use crate::usage::Usage;
use crate::workload::{App, list, manifests, off_peak, platform, services};

const LONG_WAIT: Duration = Duration::from_mins(20);

pub(crate) async fn run(bench: &Bench, karpenter: Option<&Path>, phase: Duration, report: &mut Report) -> Result<()> {
    let controllers: Vec<_> = [None].into_iter().chain(karpenter.map(Some)).collect();

    report.progress("Waiting for 10000 pods to be found unschedulable");
    let testbed = cluster(bench, Delays::default()).await?;
    testbed.apply(&list([platform("24h", "10%"), manifests(&services(10_000, bench.seed))].concat())).await?;
    until_unschedulable(&testbed, 10_000).await?;
    let mut solves = Vec::new();
    // Dovetail goes last, since it writes to the pods.
    for &karpenter in controllers.iter().rev() {
        let took = first_solve(&testbed, start(bench, &testbed, karpenter, &bench.types.all).await?).await?;
        report.add(format_args!("{}: solving 10000 pending pods", name(karpenter)), time(took));
        solves.push(took);
    }
    drop(testbed);
    if let [theirs, ours] = solves[..] {
        report.add("Karpenter's solve over Dovetail's", format_args!("{:.0}x", theirs.div_duration_f64(ours)));
    }

    report.progress(format_args!("Running 1000 pods for {phase:?} at their peak, and as long off it"));
    let runs = controllers.iter().map(|karpenter| peak_and_trough(bench, *karpenter, phase));
    let runs = futures::future::try_join_all(runs).await?;
    for (karpenter, Run { usage, bills: [peak, off_peak] }) in controllers.into_iter().zip(&runs) {
        let figure = format!("{:.0} MiB, {} of CPU", usage.peak_mib, time(usage.cpu));
        report.add(format_args!("{}: 1000 pods live", name(karpenter)), figure);
        let figure = format!("${peak:.2} an hour at the peak, ${off_peak:.2} off it");
        report.add(format_args!("{}: its fleet", name(karpenter)), figure);
    }
    if let [Run { usage: ours, .. }, Run { usage: theirs, .. }] = &runs[..] {
        let (memory, cpu) = (theirs.peak_mib / ours.peak_mib, theirs.cpu.div_duration_f64(ours.cpu));
        report.add("Karpenter's use over Dovetail's", format_args!("{memory:.1}x memory, {cpu:.1}x CPU"));
    }
    Ok(())
}

pub(crate) fn name(karpenter: Option<&Path>) -> &'static str {
    if karpenter.is_some() { "Karpenter" } else { "Dovetail" }
}

pub(crate) async fn cluster(bench: &Bench, delays: Delays) -> Result<Testbed> {
    let testbed = Testbed::start(Options { delays, ..Options::default() }).await?;
    let crds = tokio::process::Command::new(&bench.dovetail).arg("crds").output().await?;
    testbed.install_crds(&String::from_utf8(crds.stdout)?).await?;
    Ok(testbed)
}

/// Starts Karpenter if it is given, and else Dovetail.
pub(crate) async fn start(bench: &Bench, testbed: &Testbed, karpenter: Option<&Path>, types: &Path) -> Result<Program> {
    let program = match karpenter {
        Some(karpenter) => testbed.program(karpenter),
        None => testbed.program(&bench.dovetail).args(["run", "--provider", "kwok"]),
    };
    program.env("INSTANCE_TYPES_FILE_PATH", types).start().await
}

async fn until_unschedulable(testbed: &Testbed, pods: usize) -> Result<()> {
    let all_are = async || {
        sleep(Duration::from_secs(10)).await;
        let reasons = testbed.kubectl(&["get", "pods", "-o=jsonpath={.items[*].status.conditions[*].reason}"]).await?;
        Ok(reasons.matches("Unschedulable").count() == pods)
    };
    testbed.wait_for("the pods to be unschedulable", LONG_WAIT, all_are).await
}

/// Measures a scheduling round by the controller's own metric, and then deletes the claims that it made.
/// Karpenter times a round twice, with and without its set-up, so the result is the mean.
async fn first_solve(testbed: &Testbed, mut controller: Program) -> Result<Duration> {
    let began = Instant::now();
    let claims = async || testbed.kubectl(&["get", "nodeclaims", "-o=name"]).await;
    while claims().await?.is_empty() {
        controller.ensure_running()?;
        anyhow::ensure!(began.elapsed() < LONG_WAIT, "no claim was made: see {}", controller.log_path().display());
        sleep(Duration::from_secs(1)).await;
    }
    let scrape = Scrape(controller.metrics().await?);
    controller.kill();
    for claim in claims().await?.lines() {
        testbed.kubectl(&["patch", claim, "--type=merge", r#"-p={"metadata":{"finalizers":null}}"#]).await?;
    }
    testbed.kubectl(&["delete", "nodeclaims", "--all", "--wait=false"]).await?;
    let [sum, count] = ["sum", "count"].map(|part| {
        scrape.total(&format!("karpenter_scheduler_scheduling_duration_seconds_{part}{{controller=\"provisioner\""))
    });
    Duration::try_from_secs_f64(sum / count).context("the controller has timed no solve")
}

struct Run {
    usage: Usage,
    /// Dollars an hour, at the end of each phase.
    bills: [f64; 2],
}

async fn peak_and_trough(bench: &Bench, karpenter: Option<&Path>, phase: Duration) -> Result<Run> {
    let [node_ready_jitter, pod_start] = [8, 2].map(Duration::from_secs);
    let testbed = cluster(bench, Delays { node_ready_jitter, pod_start, ..Delays::default() }).await?;
    let controller = start(bench, &testbed, karpenter, &bench.types.small).await?;
    testbed.apply(&list(platform("10s", "10%"))).await?;
    let run = async |apps: &[App]| {
        testbed.apply(&list(manifests(apps))).await?;
        sleep(phase).await;
        anyhow::Ok(prices(&testbed).await?.iter().sum())
    };
    let peak = services(1000, bench.seed);
    let bills = [run(&peak).await?, run(&off_peak(&peak, bench.seed)).await?];
    Ok(Run { usage: Usage::of(controller.id())?, bills })
}

/// What each node costs an hour.
pub(crate) async fn prices(testbed: &Testbed) -> Result<Vec<f64>> {
    let nodes = testbed.nodes().await?.into_iter();
    let prices = nodes.filter_map(|node| node.metadata.labels?.remove("eks-node-viewer/instance-price"));
    Ok(prices.map(|price| price.parse()).collect::<Result<_, _>>()?)
}
