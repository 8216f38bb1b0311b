//! A compressed day on real control planes: load rises and falls a few pods at a time, while apps are deployed.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::objects::{count_each, is_serving, items, label};
use dovetail_testbed::{Delays, Testbed};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval};

use crate::Bench;
use crate::live::{cluster, name, prices, start};
use crate::report::{Report, time};
use crate::usage::Usage;
use crate::workload::{App, list, manifests, platform, services, small_apps};

/// A HorizontalPodAutoscaler's period.
const STEP: Duration = Duration::from_secs(15);
const SAMPLES_PER_STEP: u32 = 5;
const STEPS_PER_DEPLOY: u32 = 3;
/// The share of its peak that an app has at night.
const TROUGH: f64 = 0.4;

#[derive(Default)]
struct Day {
    /// The price of each node, at each sample.
    fleets: Vec<Vec<f64>>,
    went_down: BTreeSet<String>,
}

pub(crate) async fn run(bench: &Bench, karpenter: Option<&Path>, length: Duration, report: &mut Report) -> Result<()> {
    report.progress(format_args!("Running a day of {length:?}, with 600 pods at the peak"));
    let controllers: Vec<_> = [None].into_iter().chain(karpenter.map(Some)).collect();
    let days = futures::future::try_join_all(controllers.iter().map(|each| live_through(bench, *each, length))).await?;
    for (karpenter, (Day { fleets, went_down }, evictions, usage)) in controllers.into_iter().zip(days) {
        let (name, samples) = (name(karpenter), fleets.len() as f64);
        let (cost, nodes) = (fleets.iter().flatten().sum::<f64>(), fleets.iter().flatten().count() as f64);
        let figure = format!("${:.2} an hour, on {:.0} nodes", cost / samples, nodes / samples);
        report.add(format_args!("{name}: a day's mean fleet"), figure);
        let figure = format!("{evictions} evictions, {} apps down", went_down.len());
        report.add(format_args!("{name}: that day's disruption"), figure);
        let figure = format!("{:.0} MiB, {} of CPU", usage.peak_mib, time(usage.cpu));
        report.add(format_args!("{name}: that day's controller"), figure);
    }
    Ok(())
}

async fn live_through(bench: &Bench, karpenter: Option<&Path>, length: Duration) -> Result<(Day, u64, Usage)> {
    let [node_ready_jitter, pod_start] = [8, 20].map(Duration::from_secs);
    let testbed = cluster(bench, Delays { node_ready_jitter, pod_start, ..Delays::default() }).await?;
    let controller = start(bench, &testbed, karpenter, &bench.types.small).await?;
    let peak = [services(540, bench.seed), small_apps(45, bench.seed)].concat();
    let night: Vec<_> = peak.iter().map(|app| at(app, 0.0)).collect();
    testbed.apply(&list([platform("10s", "10%"), manifests(&night)].concat())).await?;
    let all_run = async || Ok(short_of(&testbed, &night, |app| app.replicas).await?.is_empty());
    testbed.wait_for("the night's pods to run", Duration::from_mins(5), all_run).await?;

    let (mut day, evicted_before, steps) = (Day::default(), evictions(&testbed).await?, length.div_duration_f64(STEP));
    let (mut rng, mut releases) = (ChaCha8Rng::seed_from_u64(bench.seed), vec![0; peak.len()]);
    let (mut applied, mut clock) =
        (night.iter().map(App::controller).collect::<Vec<_>>(), interval(STEP / SAMPLES_PER_STEP));
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for step in 1..=steps as u32 {
        for _ in 0..SAMPLES_PER_STEP {
            clock.tick().await;
            day.fleets.push(prices(&testbed).await?);
            day.went_down.extend(short_of(&testbed, &peak, |_| 1).await?);
        }
        if step % STEPS_PER_DEPLOY == 0 {
            releases[rng.random_range(0..peak.len())] = step;
        }
        let wanted: Vec<_> = peak
            .iter()
            .zip(&releases)
            .map(|(app, release)| deployed(&at(app, f64::from(step) / steps), *release))
            .collect();
        let changed: Vec<_> = wanted.iter().filter(|it| !applied.contains(it)).cloned().collect();
        if !changed.is_empty() {
            testbed.apply(&list(changed)).await?;
        }
        applied = wanted;
    }
    Ok((day, evictions(&testbed).await? - evicted_before, Usage::of(controller.id())?))
}

/// The app at this share of the day. One of fewer than three replicas stays as it is.
fn at(app: &App, time: f64) -> App {
    let height = TROUGH + (1.0 - TROUGH) * (std::f64::consts::PI * time).sin().powi(2);
    App { replicas: ((app.replicas as f64 * height).round() as usize).max(2).min(app.replicas), ..app.clone() }
}

fn deployed(app: &App, release: u32) -> Value {
    let mut deployment = app.controller();
    if release > 0 {
        deployment["spec"]["template"]["metadata"]["annotations"]["release"] = release.to_string().into();
    }
    deployment
}

/// The apps of which fewer pods serve than `wanted` says. A Deployment's status would leave out a reparented pod.
async fn short_of(testbed: &Testbed, apps: &[App], wanted: fn(&App) -> usize) -> Result<Vec<String>> {
    let listed: Value =
        serde_json::from_str(&testbed.kubectl(&["get", "--raw", "/api/v1/namespaces/default/pods"]).await?)?;
    let serving = count_each(items(&listed["items"]).iter().filter(|pod| is_serving(pod)).map(|pod| label(pod, "app")));
    let short = apps.iter().filter(|app| serving.get(app.name.as_str()).copied().unwrap_or(0) < wanted(app));
    Ok(short.map(|app| app.name.clone()).collect())
}

/// The evictions that the API server has granted.
async fn evictions(testbed: &Testbed) -> Result<u64> {
    let metrics = testbed.kubectl(&["get", "--raw", "/metrics"]).await?;
    let is_granted =
        |line: &&str| line.starts_with("apiserver_request_total{code=\"201\"") && line.contains("\"eviction\"");
    Ok(metrics.lines().filter(is_granted).filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
}
