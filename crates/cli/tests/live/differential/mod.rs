//! Dovetail and the real kube-scheduler, on random clusters and pods.
//!
//! `DOVETAIL_SEEDS` is one seed, or a range such as `0..200`.
//!
//! Four seeds of 1,000 disagree, each with a daemon that may be preempted. In two, the audit drops a planned node for
//! anti-affinity. In the other two, kube-scheduler still counts the daemon until it is preempted.

mod daemons;
mod devices;
mod generate;
mod host_groups;
mod oracle;
mod plans;
mod runs;
mod server;
mod verdicts;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use dovetail_testbed::Components;
use generate::{Audience, Random, Scenario};
use oracle::{Oracle, Preemption};
use serde_json::{Value, json};
use server::Server;

const SEEDS: &str = "DOVETAIL_SEEDS";
const QUICK_SEEDS: Range<u64> = 0..10;
const QUICK_DEVICE_SEEDS: Range<u64> = 0..30;
const QUICK_LIVE_SEEDS: Range<u64> = 0..2;

#[tokio::test]
async fn the_scheduler_confirms_verdicts_and_plans() -> Result<()> {
    let mut findings = Findings::new("the_scheduler_confirms_verdicts_and_plans");
    let (server, seeds) = (Server::start(Components::ApiServer).await?, seeds(QUICK_SEEDS)?);
    server.create_for_good(&generate::priority_classes()).await?;
    for seed in seeds.clone() {
        findings.seed = seed;
        let disagreements = findings.disagreements.len();
        compare(&server, &Random::new(seed), &mut findings).await.with_context(|| findings.replay())?;
        if findings.disagreements.len() > disagreements {
            server.dump(seed).await?;
        }
        server.clear().await?;
    }
    // A replay of a few seeds cannot be expected to meet everything.
    let is_broad = seeds.count() >= QUICK_SEEDS.count();
    let kinds = [&verdicts::KINDS[..], &daemons::KINDS, &plans::KINDS, &host_groups::KINDS].concat();
    findings.conclude(kinds.into_iter().filter(|_| is_broad))
}

#[tokio::test]
async fn no_placeable_pod_stays_pending() -> Result<()> {
    let mut findings = Findings::new("no_placeable_pod_stays_pending");
    let seeds = seeds(QUICK_LIVE_SEEDS)?;
    for seed in seeds.clone() {
        findings.seed = seed;
        runs::run(&Scenario::new(&Random::new(seed), Audience::Controller), &mut findings)
            .await
            .with_context(|| findings.replay())?;
    }
    let is_broad = seeds.count() >= QUICK_LIVE_SEEDS.count();
    findings.conclude(runs::KINDS.into_iter().filter(|_| is_broad))
}

#[tokio::test]
async fn the_scheduler_allocates_the_devices_that_plans_count_on() -> Result<()> {
    let mut findings = Findings::new("the_scheduler_allocates_the_devices_that_plans_count_on");
    let seeds = seeds(QUICK_DEVICE_SEEDS)?;
    devices::compare(seeds.clone(), &mut findings).await?;
    let is_broad = seeds.count() >= QUICK_DEVICE_SEEDS.count();
    findings.conclude(devices::KINDS.into_iter().filter(|_| is_broad))
}

async fn compare(server: &Server, random: &Random, findings: &mut Findings) -> Result<()> {
    let scenario = Scenario::new(random, Audience::Scheduler);
    let Scenario { prerequisites, pools, daemon_sets, nodes, bound_pods, nominated_pods, probes, batch, .. } =
        &scenario;
    server.create_with_status(&[&prerequisites[..], pools, daemon_sets, nodes].concat()).await?;
    server.create_with_status(&[&bound_pods[..], nominated_pods, probes, &gated(batch)].concat()).await?;
    let index = server.read_back(&scenario).await?;
    daemons::compare(server, daemon_sets, index.cluster(), findings).await?;

    let mut oracle = Oracle::start(server, &scenario, Preemption::Off).await?;
    verdicts::compare(index.cluster(), probes, &mut oracle, findings).await?;
    // The scheduler would try them again after each binding.
    server.delete(probes.iter().map(|probe| oracle::path(&oracle::id(probe)))).await?;
    plans::confirm(server, &scenario, index.cluster(), oracle, random, findings).await
}

fn gated(pods: &[Value]) -> Vec<Value> {
    let mut pods = pods.to_vec();
    pods.iter_mut().for_each(|pod| pod["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]));
    pods
}

fn seeds(default: Range<u64>) -> Result<Range<u64>> {
    let Ok(text) = std::env::var(SEEDS) else { return Ok(default) };
    let range = match text.split_once("..") {
        Some((start, end)) => start.parse().and_then(|start| Ok(start..end.parse()?)),
        None => text.parse().map(|seed| seed..seed + 1),
    };
    let range = range.ok().filter(|range| !range.is_empty());
    range.with_context(|| format!("{SEEDS}={text}: expected a seed, or a range such as 0..200"))
}

/// What was compared, and what differed.
struct Findings {
    test: &'static str,
    seed: u64,
    counts: BTreeMap<String, usize>,
    disagreements: Vec<String>,
}

impl Findings {
    fn new(test: &'static str) -> Self {
        Self { test, seed: 0, counts: BTreeMap::new(), disagreements: Vec::new() }
    }

    fn count(&mut self, kind: impl Into<String>) {
        *self.counts.entry(kind.into()).or_default() += 1;
    }

    fn disagree(&mut self, what: String) {
        eprintln!("Seed {}: {what}", self.seed);
        self.disagreements.push(format!("{what}\n  {}", self.replay()));
    }

    fn replay(&self) -> String {
        format!("to replay: {SEEDS}={} cargo xtask test --test live {}", self.seed, self.test)
    }

    fn conclude(self, expected: impl IntoIterator<Item = &'static str>) -> Result<()> {
        self.counts.iter().for_each(|(kind, count)| println!("{count:>7}  {kind}"));
        let disagreements = &self.disagreements;
        ensure!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
        let unmet: Vec<_> = expected.into_iter().filter(|kind| !self.counts.contains_key(*kind)).collect();
        ensure!(unmet.is_empty(), "no seed led to {unmet:?}");
        Ok(())
    }
}
