//! The interruption queue, and whether EventBridge may send to it.

use dovetail_aws::api::{Action, Queue, Rule};
use dovetail_aws::doctor::{QueueSurvey, Survey};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{one_or_many, rules, texts, unanswered};
use crate::checks::{Findings, Topic};

const ABSENT: [&str; 2] = ["AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist"];
const CREATE: &str =
    "Create it and its rules with deploy/cloudformation or deploy/terraform, and set INTERRUPTION_QUEUE";

pub(super) fn check(survey: &Survey, findings: &mut Findings) {
    let Some((name, answer)) = survey.settings.interruption_queue.as_ref().zip(survey.queue.as_ref()) else {
        let detail = "none is set, so nodes are not drained before a spot interruption or a retirement";
        return findings.warn(Topic::Queue, "the interruption queue", detail, CREATE);
    };
    let subject = format!("queue {name}");
    let QueueSurvey { queue, rules } = match answer {
        Ok(found) => found,
        Err(error) if error.action == Action::GetQueueUrl && ABSENT.contains(&error.code.as_str()) => {
            let detail = format!("it does not exist in {}, or the caller may not see it", survey.region);
            return findings.fail(Topic::Queue, subject, detail, CREATE);
        }
        Err(error) => return unanswered(Topic::Queue, &subject, error, findings),
    };
    findings.or_pass(Topic::Queue, &subject, "it exists, and its policy lets EventBridge send to it", |findings| {
        check_key(&subject, queue, findings);
        check_policy(&subject, queue, rules.as_deref().ok(), findings);
    });
    match rules {
        Ok(rules) => rules::check(name, rules, survey, findings),
        Err(error) => unanswered(Topic::Queue, &format!("the rules of queue {name}"), error, findings),
    }
}

fn check_key(subject: &str, queue: &Queue, findings: &mut Findings) {
    match queue.kms_key.as_deref() {
        None => {}
        Some(key) if key.ends_with("alias/aws/sqs") => findings.fail(
            Topic::Queue,
            subject,
            "it is encrypted with the key alias/aws/sqs, which EventBridge may not use",
            "Set SqsManagedSseEnabled in the place of KmsMasterKeyId",
        ),
        Some(key) => findings.unknown(
            Topic::Queue,
            subject,
            format!("it is encrypted with the key {key}, whose policy was not read"),
            "Allow events.amazonaws.com kms:GenerateDataKey and kms:Decrypt on it, and the controller kms:Decrypt",
        ),
    }
}

/// `rules` is `None` if they could not be read.
fn check_policy(subject: &str, queue: &Queue, rules: Option<&[Rule]>, findings: &mut Findings) {
    const REMEDY: &str = "In the queue's policy, allow events.amazonaws.com sqs:SendMessage from each rule's ARN";
    let policy: Value = queue.policy.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let grants: Vec<_> = one_or_many(&policy["Statement"]).iter().filter(|it| lets_events_send(it, queue)).collect();
    let Some(rules) = rules.filter(|rules| !rules.is_empty()) else {
        if grants.is_empty() {
            findings.warn(Topic::Queue, subject, "its policy does not let EventBridge send to it", REMEDY);
        }
        return;
    };
    let is_shut_out = |rule: &&Rule| rule.is_enabled && !grants.iter().any(|grant| covers(grant, rule));
    let (with_role, refused): (Vec<_>, Vec<_>) = rules.iter().filter(is_shut_out).partition(|rule| rule.has_role);
    let names = |rules: &[&Rule]| rules.iter().map(|rule| rule.name.as_str()).collect::<Vec<_>>().join(", ");
    if !refused.is_empty() {
        let detail = format!("its policy does not let these rules send to it: {}", names(&refused));
        findings.fail(Topic::Queue, subject, detail, REMEDY);
    }
    if !with_role.is_empty() {
        let detail = format!("these rules send as a role whose policy was not read: {}", names(&with_role));
        findings.unknown(Topic::Queue, subject, detail, "Make sure that the role allows sqs:SendMessage");
    }
}

fn matches(patterns: &Value, text: &str) -> bool {
    texts(patterns).any(|pattern| WildMatch::new_case_insensitive(pattern).matches(text))
}

fn lets_events_send(statement: &Value, queue: &Queue) -> bool {
    let principal = &statement["Principal"];
    let is_anyone = texts(principal).chain(texts(&principal["AWS"])).any(|name| name == "*");
    statement["Effect"] == "Allow"
        && (is_anyone || texts(&principal["Service"]).any(|name| name.starts_with("events.amazonaws.com")))
        && matches(&statement["Action"], "sqs:SendMessage")
        && (statement["Resource"].is_null() || matches(&statement["Resource"], &queue.arn))
}

/// Only conditions that name the allowed rules are read.
fn covers(grant: &Value, rule: &Rule) -> bool {
    let conditions = grant["Condition"].as_object().into_iter().flatten();
    let naming = conditions.filter(|(operator, _)| !operator.contains("Not")).filter_map(|(_, keys)| keys.as_object());
    naming.flatten().all(|(key, allowed)| !key.eq_ignore_ascii_case("aws:SourceArn") || matches(allowed, &rule.arn))
}
