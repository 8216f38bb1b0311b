//! EventBridge's events, as they arrive in the queue.

use dovetail_model::{Interruption, InterruptionKind};
use jiff::Timestamp;
use serde::Deserialize;

/// What a message announces. That is nothing, for an event that is no concern of ours.
#[derive(Debug, Default)]
pub(super) struct Notice {
    pub interruptions: Vec<Interruption>,
    pub sent: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Event {
    source: String,
    #[serde(rename = "detail-type")]
    kind: String,
    time: Option<String>,
    #[serde(default)]
    detail: serde_json::Value,
}

#[derive(Deserialize)]
struct InstanceDetail {
    #[serde(rename = "instance-id")]
    id: String,
    #[serde(default)]
    state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HealthDetail {
    service: String,
    event_type_category: String,
    status_code: String,
    affected_entities: Vec<Entity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entity {
    entity_value: String,
    status: Option<String>,
}

pub(super) fn parse(body: &str) -> Result<Notice, serde_json::Error> {
    use InterruptionKind::*;

    let Event { source, kind, time, detail } = serde_json::from_str(body)?;
    let instance = || InstanceDetail::deserialize(&detail);
    let found = match (source.as_str(), kind.as_str()) {
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => vec![(instance()?.id, SpotInterrupted)],
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => vec![(instance()?.id, RebalanceRecommended)],
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => {
            vec![(instance()?.id, ReservationInterrupted)]
        }
        ("aws.ec2", "EC2 Instance State-change Notification") => {
            let InstanceDetail { id, state } = instance()?;
            match state.to_lowercase().as_str() {
                "stopping" | "stopped" => vec![(id, Stopping)],
                "shutting-down" | "terminated" => vec![(id, Terminating)],
                _ => Vec::new(),
            }
        }
        ("aws.health", "AWS Health Event") => {
            awaiting_change(HealthDetail::deserialize(&detail)?).map(|id| (id, ScheduledChange)).collect()
        }
        _ => Vec::new(),
    };
    let named = found.into_iter().filter(|(id, _)| !id.is_empty());
    Ok(Notice {
        interruptions: named.map(|(id, kind)| Interruption { subject: id.into(), kind }).collect(),
        sent: time.and_then(|time| time.parse().ok()),
    })
}

/// AWS Health sends an event again when it is over.
fn awaiting_change(detail: HealthDetail) -> impl Iterator<Item = String> {
    let applies =
        detail.service == "EC2" && detail.event_type_category == "scheduledChange" && detail.status_code != "closed";
    let is_pending = move |entity: &Entity| applies && entity.status.as_deref() != Some("RESOLVED");
    detail.affected_entities.into_iter().filter(is_pending).map(|entity| entity.entity_value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_messages_name_only_the_instances_that_they_hold() {
        const WARNING: &str = "EC2 Spot Instance Interruption Warning";

        let event = |source: &str, kind: &str, detail: &str| {
            format!(r#"{{"source":"{source}","detail-type":"{kind}","time":"2026-01-05T09:00:00Z","detail":{detail}}}"#)
        };
        let health =
            r#"{"service":"EC2","eventTypeCategory":"scheduledChange","affectedEntities":[{"entityValue":"i-3"}]}"#;
        let samples = [
            event("aws.ec2", WARNING, r#"{"instance-id":"i-1"}"#),
            event("aws.ec2", "EC2 Instance State-change Notification", r#"{"instance-id":"i-2","state":"stopped"}"#),
            event("aws.health", "AWS Health Event", health),
        ];
        dovetail_fuzz::mutations(&samples.each_ref().map(String::as_str), 3000, |text| {
            let found = parse(text).map(|notice| notice.interruptions);
            let (Ok(found), Ok(event)) = (found, serde_json::from_str::<serde_json::Value>(text)) else {
                assert!(samples.iter().all(|sample| sample != text));
                return;
            };
            let detail = &event["detail"];
            let id = detail["instance-id"].as_str().filter(|id| !id.is_empty());
            let entities = detail["affectedEntities"].as_array().into_iter().flatten();
            let named: Vec<_> = entities.filter_map(|entity| entity["entityValue"].as_str()).chain(id).collect();
            assert!(found.iter().all(|each| named.contains(&each.subject.as_str())));

            let warned = found.iter().find(|each| each.kind == InterruptionKind::SpotInterrupted);
            let is_warning = event["source"] == "aws.ec2" && event["detail-type"] == WARNING;
            assert_eq!(warned.map(|each| each.subject.as_str()), id.filter(|_| is_warning));
        });
    }
}
