//! The template's rules, in the mock's EventBridge, with the controller at the other end of the queue.

use anyhow::{Result, ensure};
use dovetail_testbed::aws::AwsMock;
use dovetail_testbed::{Program, TestCluster};
use serde_json::{Value, json};

use crate::cloudformation::Stack;

const RECEIVED: &str = "karpenter_interruption_received_messages_total";
const INSTANCE: &str = "i-0123456789abcdef0";

/// Creates the stack's queue and rules.
pub(crate) fn create(aws: &AwsMock, stack: &Stack) -> Result<()> {
    aws.call("sqs:CreateQueue", json!({"QueueName": stack.outputs()?["QueueName"]}))?;
    for (_, rule) in stack.resources()?.iter().filter(|(kind, _)| *kind == "AWS::Events::Rule") {
        aws.call("events:PutRule", json!({"Name": rule["Name"], "EventPattern": rule["EventPattern"].to_string()}))?;
        aws.call("events:PutTargets", json!({"Rule": rule["Name"], "Targets": rule["Targets"]}))?;
    }
    Ok(())
}

pub(crate) async fn deliver_each_interruption_and_no_noise(
    cluster: &TestCluster,
    aws: &AwsMock,
    controller: &Program,
) -> Result<()> {
    let noise = [state("pending"), state("running"), health("RDS", "scheduledChange"), health("EC2", "issue")];
    let wanted = [
        ("spot_interrupted", vec![ec2("EC2 Spot Instance Interruption Warning")]),
        ("rebalance_recommendation", vec![ec2("EC2 Instance Rebalance Recommendation")]),
        ("capacity_reservation_interrupted", vec![ec2("EC2 Capacity Reservation Instance Interruption Warning")]),
        ("instance_stopped", vec![state("stopping"), state("stopped")]),
        ("instance_terminated", vec![state("shutting-down"), state("terminated")]),
        ("scheduled_change", vec![health("EC2", "scheduledChange")]),
    ];
    // The mock's queue keeps the order, so noise would be counted before the rest.
    for event in noise.iter().chain(wanted.iter().flat_map(|(_, events)| events)) {
        aws.call("events:PutEvents", json!({"Entries": [event]}))?;
    }
    for (kind, events) in &wanted {
        let counted = async || Ok(controller.metric(RECEIVED, kind).await? == events.len() as f64);
        cluster.until(&format!("the messages of type {kind}"), counted).await?;
    }
    ensure!(controller.metric(RECEIVED, "no_op").await? == 0.0, "the rules let through what the controller ignores");
    Ok(())
}

fn ec2(kind: &str) -> Value {
    event("aws.ec2", kind, &json!({"instance-id": INSTANCE}))
}

fn state(state: &str) -> Value {
    event("aws.ec2", "EC2 Instance State-change Notification", &json!({"instance-id": INSTANCE, "state": state}))
}

fn health(service: &str, category: &str) -> Value {
    let affected = json!([{"entityValue": INSTANCE}]);
    let detail = json!({"service": service, "eventTypeCategory": category, "affectedEntities": affected});
    event("aws.health", "AWS Health Event", &detail)
}

fn event(source: &str, kind: &str, detail: &Value) -> Value {
    json!({"Source": source, "DetailType": kind, "Detail": detail.to_string()})
}
