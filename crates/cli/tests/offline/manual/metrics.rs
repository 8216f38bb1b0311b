//! The metrics, from their registrations. The source is read because a scrape shows only those that have a series.

use std::collections::BTreeMap;

use regex::{NoExpand, Regex};

use super::{all, assert_generated, code_list, files, read};

const SOURCES: [&str; 3] = ["crates/controller/src", "crates/aws/src", "crates/aws-sdk/src"];

/// Labels are given where a series is written, not where it is registered, so they are listed here. Each entry has
/// some labels, and the ends of the names of the metrics that have them. The longest end that matches applies.
const LABELS: &[(&str, &str)] = &[
    (
        "",
        "_recovery_duration_seconds _startup_duration_seconds _synced _unsynced_time_seconds _node_count _tasks
         _list_cost_dollars_per_hour _effective_cost_dollars_per_hour _unused_dollars_per_hour _open_dollars_per_hour
         _rival_lease _pending_pods _decision_duration_seconds _oldest_seconds _unreadable_objects _dropped_events_total
         _run_evictions _unplaced_pods _deleted_messages_total _queue_duration_seconds KIND_termination_duration_seconds",
    ),
    ("action", "_failed_writes_total"),
    ("batcher", "_batch_size _batch_time_seconds"),
    ("category", "_status_unhealthy_total"),
    ("cause", "_blocked_dollars_per_hour _steering_misses_total"),
    ("commitment", "_used_ratio"),
    ("consolidation_type", "_timeouts_total"),
    ("controller", "_queue_depth _scheduling_duration_seconds _reconcile_time_seconds"),
    ("controller method provider", "_cloudprovider_duration_seconds"),
    ("controller method provider error", "_cloudprovider_errors_total"),
    ("controller result", "_reconcile_total"),
    ("decision reason consolidation_type", "_decisions_total _queue_failures_total"),
    ("instance_type", "_cpu_cores _memory_bytes"),
    ("instance_type capacity_type zone", "_offering_available _offering_price_estimate"),
    ("kind", "_shared_cost_dollars_per_hour"),
    ("message_type", "_received_messages_total"),
    ("name", "_master_status _current_time_seconds"),
    (
        "name namespace owner node scheduled nodepool zone arch capacity_type instance_type phase ready managed",
        "_pods_state",
    ),
    ("name type status reason", "_condition_count _current_status_seconds"),
    ("namespace", "_namespace_cost_dollars_per_hour"),
    ("node_name managed", "_lifetime_seconds"),
    ("node_name managed resource_type", "_allocatable _system_overhead _requests _limits"),
    ("nodepool", "_termination_duration_seconds _fleet_cost_dollars_per_hour _nodeclaims_expired"),
    ("nodepool capacity_type zone", "_nodeclaims_terminated_total"),
    ("nodepool reason", "_allowed_disruptions _consuming_budgets _rollout_halted _run_removals"),
    ("nodepool reason capacity_type consolidation_policy termination_mode", "_disrupted_total _initiated_total"),
    ("nodepool reason instance_type", "_run_launches"),
    ("nodepool reason min_values_relaxed", "_nodeclaims_created_total"),
    ("nodepool reason terminate_first_reason", "_terminate_first_decisions_total"),
    ("nodepool resource_type", "_nodepools_usage _nodepools_limit"),
    ("nodepool zone", "_nodes_created_total _nodes_terminated_total"),
    ("reason", "_eligible_nodes _evictions_total"),
    ("reason consolidation_type", "_evaluation_duration_seconds"),
    ("resource_type", "_utilization_percent"),
    ("result", "_reboots_total _reboot_duration_seconds"),
    (
        "service action code",
        "_request_total _request_duration_seconds _retry_count _attempt_total _attempt_duration_seconds",
    ),
    ("type status", "_transition_seconds"),
    ("type status reason", "_transitions_total"),
    ("version goarch goversion commit", "_build_info"),
    ("zone zone_id", "_termination_failures_total"),
    ("zone zone_id capacity_type reason", "_launch_failures_total"),
];

/// The first that a name starts with is its section.
const SECTIONS: [(&str, &str); 4] = [
    ("dovetail_dry_run_", "Metrics of a dry run"),
    ("dovetail_", "Dovetail's own metrics"),
    ("karpenter_", "Karpenter's metrics"),
    ("", "Metrics of Karpenter's libraries"),
];

/// A file without its tests, and with each `let name = "text";` written out where it is first used.
fn simplified(file: &str) -> String {
    let mut text = file.split("#[cfg(test)]").next().unwrap().to_owned();
    let binding = Regex::new(r#"let (\w+) = ("[^"]*");"#).unwrap();
    while let Some(found) = binding.captures(&text) {
        let (statement, usage) = (found.get(0).unwrap(), Regex::new(&format!(r"\b{}\b", &found[1])).unwrap());
        text = text[..statement.start()].to_owned() + &usage.replace(&text[statement.end()..], NoExpand(&found[2]));
    }
    text
}

/// From the function that registers a metric, or else from the declaration of the field that holds it.
fn type_of(file: &str, before: &str, after: &str) -> String {
    if file.contains("encode_descriptor") {
        return "gauge".into();
    }
    let function = all(r"([\w:]+)\(\s*(?:r,|registry,)?\s*(?:&naming.metric\(kind, )?$", before).concat();
    let field = match function.as_str() {
        "gauge" | "gauges" => return "gauge".into(),
        "counters" => return "counter".into(),
        "timings" | "endings" => return "histogram".into(),
        "Summary::new" => return "summary".into(),
        "register" => all(r"^,\s*(?:self\.)?(\w+)", after),
        _ => all(r"(\w+): [\w:(]+\(\s*r,\s*$", before),
    };
    let declaration = format!(r"\b{}\b[^\n]*?[:=][^\n]*?(Counter|Gauge|Histogram)", field.concat());
    assert!(field.len() == 1 && !all(&declaration, file).is_empty(), "no type for the metric before {after:.80}");
    all(&declaration, file)[0].to_lowercase()
}

/// The full name, type and help of each metric in a file: wherever a text in snake case is followed by a sentence.
fn registrations(file: &str) -> Vec<(String, String, String)> {
    let pair = Regex::new(r#""([a-z][a-z_]+)"[^">]{0,100}?[,(]\s*"([A-Za-z0-9]+(?:'s|,)? [^"{]+)""#).unwrap();
    let registry_prefix = all(r#"sub_registry_with_prefix\("(\w+)""#, file).pop();
    let describe = |found: regex::Captures<'_>| {
        let (whole, name) = (found.get(0).unwrap(), &found[1]);
        let kind = type_of(file, &file[..whole.start()], &file[whole.end()..]);
        let prefix = match (&registry_prefix, name.split('_').next().unwrap()) {
            (Some(prefix), _) => format!("{prefix}_"),
            (_, "karpenter" | "dovetail" | "aws" | "controller" | "leader") => String::new(),
            (_, "status" | "termination") => "operator_KIND_".into(),
            _ => "karpenter_nodes_".into(),
        };
        (format!("{prefix}{name}{}", if kind == "counter" { "_total" } else { "" }), kind, found[2].to_owned())
    };
    pair.captures_iter(file).map(describe).collect()
}

#[test]
fn the_page_of_metrics_is_current() {
    let sources = SOURCES.iter().flat_map(|folder| files(folder, "rs")).map(|path| simplified(&read(&path)));
    let sources: Vec<_> = sources.filter(|file| file.contains("use prometheus_client")).collect();
    let metrics: Vec<_> = sources.iter().flat_map(|file| registrations(file)).collect();
    assert!(metrics.len() > 80, "{metrics:?}");
    for name in all(r#""((?:karpenter|dovetail|aws_sdk)_[a-z_]+)""#, &sources.concat()) {
        let is_label = name.starts_with("karpenter_sh_");
        assert!(is_label || metrics.iter().any(|(it, ..)| it.starts_with(&name)), "no help was found for {name}");
    }

    let mut ends = Vec::new();
    for (labels, of_labels) in LABELS {
        for label in labels.split_whitespace() {
            assert!(sources.iter().any(|file| file.contains(&format!("\"{label}\""))), "nothing has the label {label}");
        }
        for end in of_labels.split_whitespace() {
            assert!(metrics.iter().any(|(name, ..)| name.ends_with(end)), "no metric ends with {end}");
            ends.push((end, labels));
        }
    }

    let mut sections = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (name, kind, help) in &metrics {
        let longest = ends.iter().filter(|(end, _)| name.ends_with(end)).max_by_key(|(end, _)| end.len());
        let labels = code_list(longest.unwrap_or_else(|| panic!("LABELS lacks {name}")).1.split_whitespace());
        let by = if labels.is_empty() { labels } else { format!(" by {labels}") };
        let section = SECTIONS.iter().find(|(prefix, _)| name.starts_with(prefix)).unwrap().1;
        sections.entry(section).or_default().insert(name, format!("- `{name}` ({kind}{by}): {help}.\n"));
    }
    let mut page = String::new();
    for (heading, items) in sections {
        page += &format!("\n## {heading}\n\n");
        page.extend(items.into_values());
    }
    assert_generated("metrics.md", &page);
}
