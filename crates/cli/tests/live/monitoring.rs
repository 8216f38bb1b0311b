//! Metrics, the dashboard and the alert rules, through a real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, ensure};
use dovetail_testbed::{Options, Prometheus};
use serde_json::{Value, json};

use crate::stage::manifests::{app, class, loners, pool, with};
use crate::stage::{Stage, items, name_of, text};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../../deploy/monitoring/dashboard.json");

/// Karpenter's stable and beta metrics but those of AWS: the name, the type, and labels that have a value here.
const KARPENTERS: &str = "\
    build_info gauge version goarch
    nodeclaims_created_total counter reason nodepool min_values_relaxed
    nodeclaims_terminated_total counter nodepool capacity_type zone
    nodeclaims_disrupted_total counter reason nodepool capacity_type
    nodeclaims_termination_duration_seconds histogram nodepool
    nodeclaims_instance_termination_duration_seconds histogram nodepool
    nodes_created_total counter nodepool zone
    nodes_terminated_total counter nodepool zone
    nodes_termination_duration_seconds summary nodepool quantile
    nodes_allocatable gauge node_name managed resource_type nodepool zone arch os capacity_type instance_type
    nodes_system_overhead gauge node_name resource_type instance_family
    nodes_total_pod_requests gauge node_name resource_type
    nodes_total_pod_limits gauge node_name resource_type
    nodes_total_daemon_requests gauge node_name resource_type
    nodes_total_daemon_limits gauge node_name resource_type
    nodepools_usage gauge nodepool resource_type
    nodepools_limit gauge nodepool resource_type
    pods_state gauge name namespace owner node scheduled nodepool zone arch capacity_type instance_type phase ready managed
    pods_startup_duration_seconds summary quantile
    voluntary_disruption_decisions_total counter decision reason
    voluntary_disruption_eligible_nodes gauge reason
    voluntary_disruption_decision_evaluation_duration_seconds histogram reason consolidation_type
    voluntary_disruption_consolidation_timeouts_total counter consolidation_type
    scheduler_scheduling_duration_seconds histogram controller
    scheduler_queue_depth gauge controller
    cluster_state_synced gauge
    cluster_state_node_count gauge
    cluster_state_unsynced_time_seconds gauge
    cloudprovider_duration_seconds histogram controller method provider";

const OPERATORS: &str = "\
    nodeclaim_status_condition_count gauge name type status reason karpenter_sh_nodepool karpenter_kwok_sh_kwoknodeclass
    nodeclaim_status_condition_current_status_seconds gauge name type status reason
    nodeclaim_status_condition_transitions_total counter type status reason karpenter_sh_nodepool
    nodeclaim_status_condition_transition_seconds histogram type status
    nodeclaim_termination_duration_seconds histogram karpenter_sh_nodepool
    node_status_condition_count gauge name type status karpenter_sh_initialized
    node_status_condition_transitions_total counter type status
    node_termination_duration_seconds histogram karpenter_sh_nodepool
    nodepool_status_condition_count gauge name type status reason
    nodepool_status_condition_transition_seconds histogram type status
    kwoknodeclass_status_condition_count gauge name type status";

#[tokio::test]
async fn prometheus_finds_karpenters_series_and_data_for_every_panel() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let controller = stage.controller().start().await?;
    let dry_run = stage.controller().env("DRY_RUN", "true").start().await?;
    let targets = [("karpenter", &controller), ("dry-run", &dry_run)];
    let prometheus = Prometheus::start(stage.directory(), &targets, RULES.as_ref())?;
    let until_is = async |expression: &str, expected: f64| {
        let is_right = async || {
            let found = prometheus.query(expression)?;
            ensure!(matches!(found[..], [(_, value)] if (value - expected).abs() < 1e-6), "it is {found:?}");
            Ok(true)
        };
        stage.until(&format!("{expression} to be {expected}"), is_right).await
    };

    let limits =
        json!([{"name": "main", "image": "app", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "2"}}}]);
    let mut daemon = with(
        with(app("agent", "main", 0, "", ""), "kind", json!("DaemonSet")),
        "spec/template/spec/containers",
        limits,
    );
    daemon["spec"].as_object_mut().and_then(|spec| spec.remove("replicas"));
    let main = with(pool("main"), "spec/limits", json!({"cpu": "100"}));
    stage.create(&[class("main", 0), main, daemon, loners("web", "main", 2)]).await?;
    stage.until_running("app=web", 2).await?;
    until_is(r#"sum(karpenter_nodes_total_pod_requests{resource_type="cpu"})"#, 1.2).await?;
    until_is(r#"sum(karpenter_nodes_total_daemon_limits{resource_type="cpu"})"#, 4.0).await?;
    until_is(
        r#"sum(karpenter_pods_state{phase="Running",owner=~"/apis/apps/v1/namespaces/default/replicasets/web-.*"})"#,
        2.0,
    )
    .await?;

    // A condition's reason is free text.
    let node = stage.hosts("app=web").await?.remove(0);
    let odd =
        json!({"status": {"conditions": [{"type": "Odd", "status": "True", "reason": "a \"b\"\\\n"}]}}).to_string();
    stage.kubectl(&["patch", "node", name_of(&node), "--subresource=status", "--patch", &odd]).await?;
    until_is(r#"operator_node_status_condition_count{reason="a \"b\"\\\n"}"#, 1.0).await?;

    let template = json!({"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}}).to_string();
    stage.kubectl(&["delete", "node", name_of(&node)]).await?;
    until_is(r#"dovetail_evictions_total{reason="node_deleted"}"#, 2.0).await?;
    until_is(&format!(r#"count({{node_name="{}"}}) or vector(0)"#, name_of(&node)), 0.0).await?;
    stage.until_running("app=web", 2).await?;
    stage.kubectl(&["patch", "nodepool", "main", "--type=merge", "--patch", &template]).await?;
    until_is(r#"dovetail_evictions_total{reason="drifted"} > bool 0"#, 1.0).await?;
    for reason in ["DisruptionLaunching", "DisruptionWaitingReadiness", "Drained", "Ready"] {
        stage.until_event(reason, "main-").await?;
    }

    let karpenters = KARPENTERS.lines().map(|line| ("karpenter", line));
    for (prefix, line) in karpenters.chain(OPERATORS.lines().map(|line| ("operator", line))) {
        let words: Vec<_> = line.split_whitespace().collect();
        let name = format!("{prefix}_{}", words[0]);
        let labels: String = words[2..].iter().map(|label| format!(r#"{label}!="","#)).collect();
        let series = format!("{name}{}{{{labels}}}", if words[1] == "histogram" { "_bucket" } else { "" });
        stage.until(&series, async || Ok(!prometheus.query(&series)?.is_empty())).await?;
        assert_eq!(prometheus.get("metadata", &[("metric", &name)])?[&name][0]["type"], words[1], "{name}");
    }
    let dashboard: Value = serde_json::from_str(DASHBOARD)?;
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let variables = [("$nodepool", ".*"), ("$__rate_interval", "5m"), ("$__range", "5m")];
        let query =
            variables.iter().fold(text(&target["expr"]).to_owned(), |query, (name, value)| query.replace(name, value));
        stage.until(&query, async || Ok(prometheus.query(&query)?.iter().any(|(_, value)| value.is_finite()))).await?;
    }
    let rules = prometheus.get("rules", &[])?;
    for rule in items(&rules["groups"][0]["rules"]) {
        assert_eq!([&rule["health"], &rule["state"]].map(|it| it == "ok" || it == "firing"), [true, false], "{rule}");
    }
    assert_eq!(prometheus.query(r#"{job="dry-run",__name__=~"karpenter_.*"}"#)?, []);

    let is_launch = |line: &Value| line["instance-type"].is_string() && line["NodeClaim"]["name"] == line["name"];
    let mut lines = controller.log()?.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?.into_iter();
    assert_eq!(lines.find(is_launch).map(|line| line["controller"].clone()), Some(json!("nodeclaim.lifecycle")));
    let served = controller.metrics().await?;
    for (series, _) in CAUSES.iter().filter_map(|(_, series)| series.first()) {
        let name = series.split('{').next().unwrap_or_default();
        assert!(served.contains(&format!("# TYPE {name} ")) || name.ends_with("_total"), "{name} is not served");
    }
    Ok(())
}

/// By alert: series that make it fire, with their values over 30 minutes.
const CAUSES: [(&str, &[(&str, &str)]); 10] = [
    ("DovetailIsNotActing", &[]),
    ("DovetailHasARival", &[("dovetail_rival_lease", "1+0x30")]),
    ("DovetailIsOutOfSync", &[("karpenter_cluster_state_unsynced_time_seconds", "0+60x30")]),
    ("DovetailLeavesPodsPending", &[("karpenter_scheduler_queue_depth", "3+0x30")]),
    ("DovetailRolloutIsHalted", &[(r#"dovetail_rollout_halted{nodepool="a"}"#, "1+0x30")]),
    (
        "DovetailPoolIsNotReady",
        &[(r#"operator_nodepool_status_condition_count{type="Ready",status="False"}"#, "1+0x30")],
    ),
    (
        "DovetailPoolIsNearItsLimit",
        &[("karpenter_nodepools_usage", "95+0x30"), ("karpenter_nodepools_limit", "100+0x30")],
    ),
    ("DovetailNodeIsStuckDraining", &[("operator_nodeclaim_termination_current_time_seconds", "3000+60x30")]),
    ("DovetailWritesFail", &[("dovetail_failed_writes_total", "0+2x30")]),
    ("DovetailCannotReadObjects", &[("dovetail_unreadable_objects", "1+0x30")]),
];

#[test]
fn each_alert_fires_for_its_cause_and_no_other_does() -> Result<()> {
    let rules: Value = serde_saphyr::from_str(&std::fs::read_to_string(RULES)?)?;
    let names: BTreeSet<_> = items(&rules["groups"][0]["rules"]).iter().map(|rule| text(&rule["alert"])).collect();
    assert_eq!(names, CAUSES.map(|(alert, _)| alert).into());
    let case = |(alert, series): (&str, &[(&str, &str)])| {
        let acting = (!series.is_empty()).then_some(&("dovetail_fleet_cost_dollars_per_hour", "1+0x30"));
        let inputs = series.iter().chain(acting).map(|(series, values)| json!({"series": series, "values": values}));
        let expected = json!([{"labels": format!(r#"{{alertname="{alert}"}}"#), "value": 1}]);
        let firing = json!({"expr": r#"count by (alertname) (ALERTS{alertstate="firing"})"#, "eval_time": "25m", "exp_samples": expected});
        json!({"interval": "1m", "input_series": inputs.collect::<Vec<_>>(), "promql_expr_test": [firing]})
    };
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, json!({"rule_files": [RULES], "tests": CAUSES.map(case)}).to_string())?;
    let output = Command::new(Prometheus::program("promtool")?).args(["test", "rules"]).arg(file.path()).output()?;
    assert!(output.status.success(), "{output:?}");
    Ok(())
}
