//! DisruptionPolicies in files.

use crate::support::{CLASS, Workspace, assert_says, pool};

fn policy(spec: &str) -> String {
    format!("{{apiVersion: dovetail.dev/v1alpha1, kind: DisruptionPolicy, metadata: {{name: a}}, spec: {{{spec}}}}}")
}

#[test]
fn validate_warns_of_a_policy_that_selects_none_of_the_pools_beside_it() {
    let example = include_str!("../../../../examples/disruption-policy.yaml.example");
    let validate = |pools: &[&str]| Workspace::new(&[&[example], pools].concat()).text("validate");
    assert_says(&validate(&[]), &["1 accepted, 0 refused, 0 warnings"]);
    assert_says(&validate(&[&pool("web, labels: {tier: production}", "")]), &["0 warnings"]);
    assert_says(&validate(&[&pool("web", "")]), &["spec.nodePoolSelector: it selects no NodePool", "1 warning"]);
}

#[test]
fn a_bad_zone_or_schedule_is_named() {
    let policy = policy("allowWindows: [{schedule: 0 25 * * *, duration: 1h, timeZone: Mars/Olympus}]");
    let files = Workspace::new(&[CLASS, &pool("web", ""), &policy]);
    let zone = r#"spec.allowWindows[0].timeZone: "Mars/Olympus" is not an IANA time zone"#;
    assert_says(&files.text("validate"), &[zone, "spec.allowWindows[0].schedule: not a cron schedule", "2 warnings"]);
    assert_says(&files.error("plan"), &[zone]);
}

#[test]
fn a_policy_under_a_wrong_name_is_not_passed_over() {
    for (right, wrong, advice) in [
        ("dovetail.dev/v1alpha1", "karpenter.sh/v1", "belongs to dovetail.dev/v1alpha1"),
        ("DisruptionPolicy", "DisruptionPolicie", "did you mean DisruptionPolicy?"),
        ("paused", "pause", "did you mean `paused`?"),
    ] {
        let policy = policy("paused: true").replace(right, wrong);
        assert_says(&Workspace::new(&[CLASS, &pool("web", ""), &policy]).error("plan"), &[advice]);
    }
}
