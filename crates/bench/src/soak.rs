//! Churn that repeats, so that anything which grows from round to round is a leak.

use std::time::Duration;

use anyhow::{Result, ensure};
use dovetail_testbed::{Delays, PATIENCE, Program, Testbed};
use tokio::time::{Instant, sleep, sleep_until};

use crate::report::Report;
use crate::scrape::Scrape;
use crate::usage::{Usage, open_files};
use crate::workload::{App, Rule, list, manifests, off_peak, platform, pool, services};
use crate::{Bench, live};

const ROUND: Duration = Duration::from_mins(5);
const PODS: usize = 200;
const GAUGES: [&str; 5] = ["memory in MiB", "tasks", "threads", "open files", "metric series"];

pub(crate) async fn run(bench: &Bench, length: Duration, report: &mut Report) -> Result<()> {
    let testbed = live::cluster(bench, Delays::default()).await?;
    let mut dovetail = live::start(bench, &testbed, None, &bench.types.small).await?;
    testbed.apply(&list(platform("5s", "20%"))).await?;
    let (rounds, mut readings) = (length.as_secs() / ROUND.as_secs(), Vec::new());
    let mut with_costs = 0;
    for round in 1..=rounds {
        let end = Instant::now() + ROUND;
        with_costs += churn(&testbed, round, bench.seed).await?;
        sleep_until(end).await;
        dovetail.ensure_running()?;
        let reading = read(&dovetail).await?;
        report.progress(format_args!("Soak, round {round} of {rounds}: {GAUGES:?} are {reading:.1?}"));
        readings.push(reading);
    }
    for (index, gauge) in GAUGES.into_iter().enumerate() {
        let values: Vec<_> = readings.iter().map(|reading| format!("{:.0}", reading[index])).collect();
        report.add(format_args!("Soak: {gauge} after each round"), values.join(" "));
    }
    let scrape = Scrape(dovetail.metrics().await?);
    let [nodes, evictions] = ["karpenter_nodes_created_total", "dovetail_evictions_total"].map(|it| scrape.total(it));
    report.add("Soak: churn", format_args!("{nodes} nodes, {evictions} evictions, {rounds} API server restarts"));
    let reparented = dovetail.log()?.matches(r#""decision":"Reparented""#).count();
    ensure!(
        reparented > 0 && with_costs > 0,
        "{reparented} pods were reparented, and {with_costs} got a deletion cost"
    );
    let figure = format!("{reparented} reparented, {with_costs} seen with a deletion cost, none left behind");
    report.add("Soak: patched pods", figure);
    Ok(())
}

/// Apps and a pool of new names come, shrink and go. The pool drifts under its one pod, whose successor must start first.
/// The API server is killed at another stage each time. Returns how many pods had a deletion cost before the scale-in.
async fn churn(testbed: &Testbed, round: u64, seed: u64) -> Result<usize> {
    let name = format!("round-{round}");
    let rename = |app: App| App { name: format!("{name}-{}", app.name), ..app };
    let mut apps: Vec<_> = services(PODS, seed + round).into_iter().map(rename).collect();
    let guest = App { name: name.clone(), replicas: 1, rule: Rule::None, has_budget: false, ..apps[0].clone() };
    let mut guest = guest.controller();
    guest["spec"]["template"]["spec"]["nodeSelector"]["karpenter.sh/nodepool"] = name.as_str().into();
    let mut guest_pool = pool(&name, "100%");
    guest_pool["spec"]["template"]["spec"]["taints"] = serde_json::json!([{"key": "guest", "effect": "NoSchedule"}]);
    guest["spec"]["template"]["spec"]["tolerations"] = serde_json::json!([{"key": "guest", "operator": "Exists"}]);
    testbed.apply(&list(vec![guest])).await?;
    let mut with_costs = 0;
    for (stage, seconds) in [(0, 60), (1, 100)] {
        with_costs = annotated_pods(testbed, "dovetail.dev/deletion-cost").await?;
        guest_pool["spec"]["template"]["metadata"]["labels"]["stage"] = stage.to_string().into();
        testbed.apply(&list([vec![guest_pool.clone()], manifests(&apps)].concat())).await?;
        let kill_after = Duration::from_secs(round * 7 % seconds);
        sleep(kill_after).await;
        if round % 2 == stage {
            testbed.restart_api_server().await?;
        }
        sleep(Duration::from_secs(seconds) - kill_after).await;
        apps = off_peak(&apps, seed + round);
    }
    let none_is_reparented = async || Ok(annotated_pods(testbed, "dovetail.dev/reparented").await? == 0);
    testbed.wait_for("every reparented pod to be evicted or given back", PATIENCE, none_is_reparented).await?;
    testbed.kubectl(&["delete", "deployments,poddisruptionbudgets", "--all", "--wait=false"]).await?;
    testbed.kubectl(&["delete", "nodepool", &name]).await?;
    testbed.wait_for("the nodes to go", 2 * PATIENCE, async || Ok(testbed.nodes().await?.is_empty())).await?;
    Ok(with_costs)
}

async fn annotated_pods(testbed: &Testbed, key: &str) -> Result<usize> {
    let annotations = testbed.kubectl(&["get", "pods", "-o=jsonpath={.items[*].metadata.annotations}"]).await?;
    Ok(annotations.matches(&format!("\"{key}\"")).count())
}

async fn read(dovetail: &Program) -> Result<[f64; 5]> {
    let (usage, files) = (Usage::of(dovetail.id())?, open_files(dovetail.id())?);
    let scrape = Scrape(dovetail.metrics().await?);
    let (tasks, series) = (scrape.total("dovetail_tasks "), scrape.series().count());
    Ok([usage.resident_mib, tasks, usage.threads, files as f64, series as f64])
}
