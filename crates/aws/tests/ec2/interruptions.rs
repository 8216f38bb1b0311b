use std::time::Duration;

use dovetail_aws::api::{Action, InstanceStatus, Message, ScheduledEvent, StatusCheck, ZonalShift};
use dovetail_cloud::InterruptionKind::{self, *};
use dovetail_cloud::{Inbox, Target};
use tokio::time::timeout;

use crate::*;

/// Runs the provider's loops until each waits for its next round, and gives what they handed in.
pub(crate) async fn watch(world: &World, is_handled: impl Fn(&str) -> bool) -> Vec<(String, InterruptionKind)> {
    let (inbox, mut deliveries) = Inbox::new();
    let mut heard = Vec::new();
    let listen = async {
        // The fake answers within a turn, so this many are far more than a round takes.
        for _ in 0..200 {
            while let Ok(delivery) = deliveries.try_recv() {
                heard.push((delivery.interruption.subject.to_string(), delivery.interruption.kind));
                if is_handled(&delivery.interruption.subject) {
                    delivery.acknowledge.send(()).unwrap();
                }
            }
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        () = world.ec2.watch(inbox) => panic!("the loops ended"),
        () = listen => {}
    }
    heard.sort();
    heard
}

fn expect<const N: usize>(pairs: [(&str, InterruptionKind); N]) -> [(String, InterruptionKind); N] {
    pairs.map(|(subject, kind)| (subject.to_owned(), kind))
}

#[tokio::test]
async fn messages_are_deleted_once_handled_and_bad_ones_stall_nothing() {
    let world = World::with(Settings { interruption_queue: Some("prod".into()), ..Settings::default() });
    let ec2 = |kind: &str, id: &str, state: &str| json!({"source": "aws.ec2", "detail-type": kind, "time": START, "detail": {"instance-id": id, "state": state}});
    let health = |category: &str, status: &str| {
        let entities =
            json!([{"entityValue": "i-6"}, {"entityValue": "i-7"}, {"entityValue": "i-8", "status": "RESOLVED"}]);
        let detail = json!({"service": "EC2", "eventTypeCategory": category, "statusCode": status, "affectedEntities": entities});
        json!({"source": "aws.health", "detail-type": "AWS Health Event", "detail": detail})
    };
    let (warning, change) = ("EC2 Spot Instance Interruption Warning", "EC2 Instance State-change Notification");
    let events = [
        ec2(warning, "i-1", ""),
        json!({"source": "aws.ec2", "detail-type": warning, "detail": {"instance-id": 7}}),
        ec2("EC2 Instance Rebalance Recommendation", "i-2", ""),
        ec2(change, "i-3", "stopped"),
        ec2(change, "i-4", "shutting-down"),
        ec2(change, "i-9", "running"),
        ec2("EC2 Capacity Reservation Instance Interruption Warning", "i-5", ""),
        health("scheduledChange", "upcoming"),
        health("scheduledChange", "closed"),
        health("issue", "open"),
    ];
    let bodies = events.iter().map(Value::to_string).chain(["not JSON".into(), String::new()]);
    world.account().queue =
        bodies.enumerate().map(|(i, body)| Message { body, receipt_handle: i.to_string() }).collect();
    let mut registry = prometheus_client::registry::Registry::default();
    world.ec2.register_metrics(&mut registry);

    let expected = expect([
        ("i-1", SpotInterrupted),
        ("i-2", RebalanceRecommended),
        ("i-3", Stopping),
        ("i-4", Terminating),
        ("i-5", ReservationInterrupted),
        ("i-6", ScheduledChange),
        ("i-7", ScheduledChange),
    ]);
    assert_eq!(watch(&world, |id| id != "i-7").await, expected);
    let deleted = world.account().deleted_messages.clone();
    assert_eq!((0..12).filter(|i| !deleted.contains(&i.to_string())).collect::<Vec<_>>(), [7]);
    let mut metrics = String::new();
    prometheus_client::encoding::text::encode(&mut metrics, &registry).unwrap();
    assert!(metrics.contains("karpenter_interruption_received_messages_total{message_type=\"spot_interrupted\"} 1\n"));
    assert!(metrics.contains("karpenter_interruption_deleted_messages_total 11\n"));
}

#[tokio::test]
async fn only_a_lasting_failure_or_a_coming_event_is_reported() {
    let world = World::new();
    let check =
        |status: &str, since: Option<i64>| vec![StatusCheck { status: status.into(), impaired_since: since.map(at) }];
    let event = |description: &str| {
        vec![ScheduledEvent { code: "instance-retirement".into(), description: description.into() }]
    };
    let of = |id: &str| InstanceStatus { instance_id: id.into(), ..InstanceStatus::default() };
    world.account().statuses = vec![
        InstanceStatus { system_checks: check("failed", Some(-2)), events: event("Degraded"), ..of("i-1") },
        InstanceStatus { instance_checks: check("failed", Some(-2)), ..of("i-2") },
        InstanceStatus { events: event("Degraded"), ..of("i-3") },
        InstanceStatus { instance_checks: check("failed", Some(-1)), ..of("i-brief") },
        InstanceStatus { instance_checks: check("failed", None), ..of("i-undated") },
        InstanceStatus {
            instance_checks: check("passed", Some(-9)),
            events: event("[Completed] Degraded"),
            ..of("i-well")
        },
    ];
    let expected = expect([("i-1", StatusCheckFailed), ("i-2", StatusCheckFailed), ("i-3", ScheduledChange)]);
    assert_eq!(watch(&world, |_| true).await, expected);
}

/// The reconciler may spare the node at first, and needs to be told again.
#[tokio::test(start_paused = true)]
async fn a_failed_check_is_reported_in_each_round_whether_or_not_it_was_acknowledged() {
    let world = World::new();
    let system_checks = vec![StatusCheck { status: "failed".into(), impaired_since: Some(at(-2)) }];
    world.account().statuses = vec![InstanceStatus { instance_id: "i-1".into(), system_checks, ..Default::default() }];
    let (inbox, mut deliveries) = Inbox::new();
    let listen = async {
        let mut next = async || timeout(Duration::from_secs(90), deliveries.recv()).await.ok().flatten();
        let _ignored = next().await.unwrap();
        next().await.unwrap().acknowledge.send(()).unwrap();
        assert_eq!(next().await.unwrap().interruption.kind, StatusCheckFailed);
        world.account().statuses.clear();
        assert!(next().await.is_none());
    };
    tokio::select! {
        () = world.ec2.watch(inbox) => panic!("the loops ended"),
        () = listen => {}
    }
}

#[tokio::test]
async fn a_shifted_zone_is_left_alone_until_the_shift_expires() {
    let mut world = World::with(Settings { enable_zonal_shift: true, ..Settings::default() });
    world.settle().await;
    let target = Target::ProviderId(world.launch(&small_claim("a"), FIRST).await.unwrap().instance.provider_id);
    let listed = world.ec2.list().await;
    let shift = |zone: &str, applied| ZonalShift { away_from: format!("id-of-{zone}"), applied, expiry: Some(at(30)) };
    world.account().shifts = vec![shift(A, true), shift(B, false)];
    assert_eq!(watch(&world, |_| true).await, expect([(A, ZonalShiftActive)]));
    assert_eq!([A, B].map(|zone| world.offering("m5.large", zone, keys::SPOT).available), [false, true]);
    assert!(world.ec2.terminate(&target).await.is_err());
    assert_eq!(world.account().count(Action::TerminateInstances), 0);
    world.account().hides_instances = true;
    assert_eq!(world.ec2.list().await, listed);

    world.restart();
    world.settle().await;
    assert!(!world.offering("m5.large", A, keys::SPOT).available, "a new leader would plan in the zone");
    world.account().hides_instances = false;
    world.ec2.list().await.unwrap();
    world.account().hides_instances = true;

    world.pass_minutes(30);
    assert!(world.offering("m5.large", A, keys::SPOT).available);
    assert_eq!(world.ec2.list().await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_block_expires_forty_minutes_before_its_end() {
    let mut world = World::new();
    let ending = |id: &str, capacity_block| Reservation { capacity_block, end: Some(at(41)), ..reservation(id, 1) };
    world.account().reservations = vec![ending("cr-1", true), ending("cr-2", false)];
    world.edit("capacityReservationSelectorTerms", json!([{"id": "cr-1"}, {"id": "cr-2"}]));
    world.settle().await;
    assert_eq!(watch(&world, |_| true).await, []);
    world.pass_minutes(1);
    assert_eq!(watch(&world, |_| true).await, expect([("cr-1", ReservationExpiring)]));
    assert!(!world.offering("m5.large", A, keys::RESERVED).available);
    world.settle().await;
    assert_eq!([0, 1].map(|i| &world.object["status"]["capacityReservations"][i]["state"]), ["expiring", "active"]);
}

#[tokio::test]
async fn an_ultraservers_block_expires_seventy_minutes_before_its_end() {
    let mut world = World::new();
    let block = |id: &str, instance_type: &str| Reservation {
        instance_type: instance_type.into(),
        capacity_block: true,
        end: Some(at(71)),
        ..reservation(id, 1)
    };
    world.account().reservations =
        vec![block("cr-1", "p6e-gb200.36xlarge"), block("cr-2", "trn2u.48xlarge"), block("cr-3", "trn2.48xlarge")];
    world.edit("capacityReservationSelectorTerms", json!([{"id": "cr-1"}, {"id": "cr-2"}, {"id": "cr-3"}]));
    world.settle().await;
    assert_eq!(watch(&world, |_| true).await, []);
    world.pass_minutes(1);
    assert_eq!(watch(&world, |_| true).await, expect([("cr-1", ReservationExpiring), ("cr-2", ReservationExpiring)]));
}
