//! Each alert rule, against 45 minutes of made-up samples in a real Prometheus.
//!
//! Prometheus parses the rules and evaluates their expressions over the past. An alert counts as firing if a series of
//! its expression is present at every minute of its `for`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dovetail_model::Timestamp;
use dovetail_testbed::objects::{items, text};
use dovetail_testbed::{PATIENCE, Prometheus};
use serde_json::Value;
use tokio::net::TcpListener;

pub(crate) const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring/alerts.yaml");
const MINUTES: i64 = 45;

/// A series, its first value, and its increase each minute.
type Series = (&'static str, i64, i64);

/// Each alert, with series that make it fire.
pub(crate) const CAUSES: [(&str, &[Series]); 12] = [
    ("DovetailIsNotActing", &[]),
    ("DovetailHasARival", &[("dovetail_rival_lease", 1, 0)]),
    ("DovetailIsOutOfSync", &[("karpenter_cluster_state_unsynced_time_seconds", 0, 60)]),
    ("DovetailLeavesPodsPending", &[("karpenter_scheduler_queue_depth", 3, 0)]),
    ("DovetailRolloutIsHalted", &[(r#"dovetail_rollout_halted{nodepool="a"}"#, 1, 0)]),
    ("DovetailPoolIsNotReady", &[(r#"operator_nodepool_status_condition_count{type="Ready",status="False"}"#, 1, 0)]),
    ("DovetailPoolIsNearItsLimit", &[("karpenter_nodepools_usage", 95, 0), ("karpenter_nodepools_limit", 100, 0)]),
    ("DovetailNodeIsStuckDraining", &[("operator_nodeclaim_termination_current_time_seconds", 3000, 60)]),
    ("DovetailExpiryIsBlocked", &[(r#"dovetail_nodeclaims_expired{nodepool="a"}"#, 2, 0)]),
    ("DovetailPodStaysReparented", &[("dovetail_reparented_pod_oldest_seconds", 3000, 60)]),
    ("DovetailWritesFail", &[("dovetail_failed_writes_total", 0, 2)]),
    ("DovetailCannotReadObjects", &[("dovetail_unreadable_objects", 1, 0)]),
];

/// Series that are present in each case, and make no alert fire.
const HARMLESS: [Series; 4] = [
    (r#"operator_nodeclaim_termination_current_time_seconds{name="waiting"}"#, 90_000, 60),
    (r#"operator_nodeclaim_status_condition_count{name="waiting",type="Drained",reason="AwaitingCompletion"}"#, 1, 0),
    (r#"dovetail_nodeclaims_expired{nodepool="in-turn"}"#, 100, -1),
    (r#"dovetail_nodeclaims_expired{nodepool="young"}"#, 0, 0),
];

/// The series that shows that a replica acts.
const ACTING: Series = ("dovetail_fleet_cost_dollars_per_hour", 1, 0);

#[tokio::test(flavor = "multi_thread")]
async fn each_alert_fires_for_its_cause_and_no_other_does() -> Result<()> {
    let rules: Value = serde_saphyr::from_str(&std::fs::read_to_string(RULES)?)?;
    let names: BTreeSet<_> = items(&rules["groups"][0]["rules"]).iter().map(|rule| text(&rule["alert"])).collect();
    assert_eq!(names, CAUSES.map(|(alert, _)| alert).into());

    // Prometheus takes seconds to find a target, so all are started before any is asked.
    let end = Timestamp::now().as_second();
    let mut cases = Vec::new();
    for (alert, causes) in CAUSES {
        let series = causes.iter().chain(&HARMLESS).chain((!causes.is_empty()).then_some(&ACTING));
        let port = serve(series.map(|series| samples(*series, end)).collect()).await?;
        let directory = tempfile::tempdir()?;
        cases.push((alert, Prometheus::start(directory.path(), &[("dovetail", port)], RULES.as_ref())?, directory));
    }
    for (alert, prometheus, _) in &cases {
        let deadline = Instant::now() + PATIENCE;
        while !prometheus.query("up == 1").is_ok_and(|series| !series.is_empty()) {
            ensure!(Instant::now() < deadline, "Prometheus did not scrape the samples of {alert}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        assert_eq!(firing(prometheus, end)?, BTreeMap::from([(alert.to_string(), 1)]));
    }
    Ok(())
}

/// One sample for each minute up to `end`, in the text format, with timestamps.
fn samples((name, first, increase): Series, end: i64) -> String {
    let sample = |minute| format!("{name} {} {}\n", first + minute * increase, (end - (MINUTES - minute) * 60) * 1000);
    (0..=MINUTES).map(sample).collect()
}

/// Serves the text at `/metrics` until the test ends, and returns the port.
async fn serve(metrics: String) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let router = axum::Router::new().route("/metrics", axum::routing::get(async || metrics));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(port)
}

/// The alerts that fire at `end`, each with its number of series.
fn firing(prometheus: &Prometheus, end: i64) -> Result<BTreeMap<String, usize>> {
    let mut alerts = BTreeMap::new();
    for rule in items(&prometheus.get("rules", &[])?["groups"][0]["rules"]) {
        let pending_seconds = rule["duration"].as_i64().with_context(|| format!("{rule} has no duration"))?;
        let [start, end] = [end - pending_seconds, end].map(|second| second.to_string());
        let range = [("query", text(&rule["query"])), ("start", &start), ("end", &end), ("step", "60")];
        let steps = usize::try_from(pending_seconds / 60 + 1)?;
        let found = prometheus.get("query_range", &range)?;
        let count = items(&found["result"]).iter().filter(|series| items(&series["values"]).len() == steps).count();
        if count > 0 {
            alerts.insert(text(&rule["name"]).to_owned(), count);
        }
    }
    Ok(alerts)
}
