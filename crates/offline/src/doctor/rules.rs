//! Whether EventBridge's rules send each event that the controller acts on.

use dovetail_aws::api::Rule;
use dovetail_aws::doctor::Survey;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::checks::{Findings, Severity, Topic};

/// Each event, with what matters of its content, and how bad it is to miss it.
fn events(buys_spot: bool) -> [(Value, Severity); 5] {
    let of_spot = if buys_spot { Severity::Failed } else { Severity::Warning };
    let event = |source, kind, detail| json!({"source": source, "detail-type": kind, "detail": detail});
    let maintenance = json!({"service": "EC2", "eventTypeCategory": "scheduledChange"});
    [
        (event("aws.ec2", "EC2 Spot Instance Interruption Warning", json!({})), of_spot),
        (event("aws.ec2", "EC2 Instance Rebalance Recommendation", json!({})), Severity::Warning),
        (event("aws.ec2", "EC2 Instance State-change Notification", json!({"state": "stopping"})), Severity::Warning),
        (event("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", json!({})), Severity::Warning),
        (event("aws.health", "AWS Health Event", maintenance), Severity::Warning),
    ]
}

/// `rules` are those that have the queue as a target.
pub(super) fn check(queue: &str, rules: &[Rule], survey: &Survey, findings: &mut Findings) {
    for (event, severity) in events(survey.has_spot_role.is_some()) {
        let [source, kind] = ["source", "detail-type"].map(|field| event[field].as_str().unwrap_or_default());
        let with = |wanted: Option<bool>| {
            let verdict = |rule: &Rule| match rule.pattern.as_deref().map(serde_json::from_str) {
                Some(pattern) => matches(&pattern.ok()?, &event),
                None => Some(false),
            };
            rules.iter().filter(|rule| verdict(rule) == wanted).collect::<Vec<_>>()
        };
        let (matching, unclear) = (with(Some(true)), with(None));
        let works = |rule: &&&Rule| rule.is_enabled && !rule.changes_event;
        if let Some(rule) = matching.iter().find(works) {
            findings.pass(Topic::Queue, kind, format!("the rule {} sends it to the queue", rule.name));
        } else if let Some(rule) = unclear.iter().find(works) {
            let detail =
                format!("the rule {} may send it, but its pattern has conditions that were not read", rule.name);
            findings.unknown(Topic::Queue, kind, detail, "Try the pattern with `aws events test-event-pattern`");
        } else if let Some(Rule { name, .. }) = matching.iter().find(|rule| !rule.is_enabled) {
            let remedy = format!("Run `aws events enable-rule --name {name} --region {}`", survey.region);
            findings.add(severity, Topic::Queue, kind, format!("the rule {name} is disabled"), remedy);
        } else if let Some(Rule { name, .. }) = matching.first() {
            let detail = format!("the rule {name} changes the event, so the controller cannot read it");
            findings.add(severity, Topic::Queue, kind, detail, "Remove the input settings of its target");
        } else {
            let remedy = format!("Add a rule for this detail-type from {source}, with the queue as its target");
            findings.add(severity, Topic::Queue, kind, format!("no rule sends it to queue {queue}"), remedy);
        }
    }
}

/// `None` if that depends on a field that the event leaves out, or on an operator that is not known here.
fn matches(pattern: &Value, event: &Value) -> Option<bool> {
    match pattern {
        Value::Object(fields) => decided_by(false, fields.iter().map(|(key, part)| matches(part, event.get(key)?))),
        Value::Array(options) => decided_by(true, options.iter().map(|option| allows(option, event.as_str()?))),
        _ => None,
    }
}

/// One verdict of `decisive` settles it, whatever is not known of the others.
fn decided_by(decisive: bool, verdicts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let verdicts: Vec<_> = verdicts.collect();
    if verdicts.contains(&Some(decisive)) { Some(decisive) } else { (!verdicts.contains(&None)).then_some(!decisive) }
}

fn allows(option: &Value, value: &str) -> Option<bool> {
    let operand = |operator: &str| option[operator].as_str();
    (option.as_str().map(|exact| exact == value))
        .or_else(|| operand("prefix").map(|prefix| value.starts_with(prefix)))
        .or_else(|| operand("wildcard").map(|pattern| WildMatch::new(pattern).matches(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_cannot_be_decided_never_counts_as_a_match() {
        let (event, _) = &events(true)[2];
        for (pattern, expected) in [
            (json!({"source": ["aws.ec2"]}), Some(true)),
            (json!({"source": [{"prefix": "aws."}], "detail-type": [{"wildcard": "EC2 *"}]}), Some(true)),
            (json!({"source": ["aws.ec2"], "detail": {"state": ["running"]}}), Some(false)),
            (json!({"source": ["aws.health"], "account": ["1"]}), Some(false)),
            (json!({"source": ["aws.ec2"], "account": ["1"]}), None),
            (json!({"source": [{"anything-but": "aws.s3"}]}), None),
            (json!({"$or": [{"source": ["aws.ec2"]}]}), None),
            (json!(7), None),
        ] {
            assert_eq!(matches(&pattern, event), expected, "{pattern}");
        }
    }
}
