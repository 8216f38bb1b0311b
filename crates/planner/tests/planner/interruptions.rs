//! What the cloud announces or shows of instances that run.

use std::sync::Arc;

use dovetail_model::InterruptionKind::*;
use dovetail_model::*;
use dovetail_planner::{Cause, Outcome, Request};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::world::*;

const RESERVATION: &str = "karpenter.kwok.sh/capacity-reservation-id";

/// One node, and the ID of its instance.
fn running() -> (World, Name) {
    let mut world = World::new();
    world.deploy("web", 1, Pod { labels: Arc::new(labels(&[("app", "web")])), ..pod(500) });
    world.run_until(20, World::is_at_rest);
    world.run(70);
    let id = world.first_claim().status.provider_id.unwrap();
    (world, id)
}

fn forbid_evictions(world: &mut World) {
    let (id, selector) = (ObjectId::new("default", "web"), Selector::AllOf(vec![Requirement::equals("app", "web")]));
    world.cluster.pod_budgets.insert(id.clone(), PodBudget { id, selector, ..PodBudget::default() });
    world.touch(Kind::PodDisruptionBudget, "web");
}

fn put_in_reservation(world: &mut World) {
    let reserved = labels(&[(keys::CAPACITY_TYPE, keys::RESERVED), (RESERVATION, "cr-1")]);
    let (mut claim, mut node) = (world.first_claim(), world.first_node());
    claim.meta.labels.extend(reserved.clone());
    node.meta.labels.extend(reserved.clone());
    world.instances.values_mut().for_each(|instance| instance.labels.extend(reserved.clone()));
    world.put_claim(claim);
    world.put_node(node);
    world.restart();
    world.run(1);
}

fn runs(world: &World, id: &Name) -> bool {
    world.instances.values().any(|instance| instance.provider_id == *id)
}

fn events(world: &World, reason: &str) -> Vec<Kind> {
    let with_reason = world.decisions.iter().filter(|decision| decision.what.event_reason() == Some(reason));
    with_reason.map(|decision| decision.object.kind).collect()
}

#[test]
fn each_kind_has_its_event_and_its_metric_label() {
    for (kind, reason, label) in [
        (SpotInterrupted, "SpotInterrupted", "spot_interrupted"),
        (Stopping, "InstanceStopping", "instance_stopped"),
        (Terminating, "InstanceTerminating", "instance_terminated"),
        (ReservationInterrupted, "CapacityReservationInstanceInterrupted", "capacity_reservation_interrupted"),
        (ScheduledChange, "InstanceUnhealthy", "scheduled_change"),
        (StatusCheckFailed, "InstanceUnhealthy", "instance_status"),
    ] {
        let (mut world, id) = running();
        world.interrupt(&id, kind);
        world.run_until(30, |world| !runs(world, &id) && world.is_at_rest());
        assert_eq!(events(&world, reason), [Kind::Node, Kind::NodeClaim]);
        assert_eq!(events(&world, "TerminatingOnInterruption"), [Kind::NodeClaim]);
        assert_eq!(world.removals().into_iter().map(Cause::as_str).collect::<Vec<_>>(), [label]);
        assert!(world.queue.is_empty());
    }
}

#[test]
fn a_spot_warning_launches_another_offering_while_the_pod_still_runs() {
    let (mut world, id) = running();
    forbid_evictions(&mut world);
    world.interrupt(&id, SpotInterrupted);
    world.run_until(3, |world| world.launches.len() == 2);
    world.run(60);
    let offering = |each: &Instance| OfferingKey::new(&each.labels[keys::INSTANCE_TYPE], &each.labels).to_string();
    let offerings: Vec<_> = world.instances.values().map(offering).collect();
    assert_eq!(offerings, ["on-demand small in a", "on-demand small in b"]);
    assert_eq!(world.cluster.pods_on(&format!("node-{id}")).count(), 1);
}

#[test]
fn a_spot_warning_buys_room_for_a_protected_pod_too() {
    let mut world = World::new();
    world.deploy("web", 1, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(500) });
    world.run_until(20, World::is_at_rest);
    world.run(70);
    let id = world.first_claim().status.provider_id.unwrap();
    world.interrupt(&id, SpotInterrupted);
    world.run(10);
    assert_eq!((world.launches.len(), world.evictions()), (2, 0));
}

#[test]
fn only_a_failed_status_check_overrides_a_budget() {
    let (mut world, id) = running();
    world.edit_pool(|pool| pool.template.termination_grace_period = Some(SignedDuration::from_hours(1)));
    forbid_evictions(&mut world);
    world.interrupt(&id, ScheduledChange);
    world.run(60);
    assert!(runs(&world, &id));
    world.interrupt(&id, StatusCheckFailed);
    world.run_until(2, |world| world.queue.is_empty());
    world.restart();
    world.run_until(20, |world| !runs(world, &id));
}

#[test]
fn what_calls_for_no_write_is_acknowledged_at_once() {
    let (mut world, id) = running();
    world.interrupt(&id, RebalanceRecommended);
    world.interrupt("i-of-another-cluster", SpotInterrupted);
    world.interrupt("a", ZonalShiftActive);
    world.interrupt("b", ZonalShiftActive);
    world.run(1);
    assert!(world.queue.is_empty() && world.is_at_rest() && world.removals().is_empty());
    assert_eq!(events(&world, "SpotRebalanceRecommendation"), [Kind::Node, Kind::NodeClaim]);
    assert_eq!(events(&world, "ZonalShiftActive"), [Kind::NodePool]);
}

#[test]
fn a_message_stays_until_its_claim_is_deleted() {
    let (mut world, id) = running();
    world.intercept = Box::new(|write| matches!(write, Request::Delete { .. }).then(|| Outcome::Failed("down".into())));
    world.interrupt(&id, SpotInterrupted);
    world.run(10);
    assert_eq!(world.queue.len(), 1);
    world.intercept = Box::new(|_| None);
    world.restart();
    world.run_until(2, |world| world.queue.is_empty());
    assert!(world.cluster.claim_with_provider_id(&id).unwrap().meta.deleting.is_some());
}

#[test]
fn no_crash_loses_a_forced_end() {
    for seed in 0..20 {
        let (mut world, id) = running();
        forbid_evictions(&mut world);
        world.rng = ChaCha8Rng::seed_from_u64(seed);
        world.faults = Faults { crash: 0.3, lost_request: 0.1, lost_reply: 0.1, lag: 0.3 };
        world.interrupt(&id, StatusCheckFailed);
        world.run_until(50, |world| world.queue.is_empty());
        world.faults = Faults::default();
        world.restart();
        world.run_until(60, |world| !runs(world, &id) && world.is_at_rest());
    }
}

#[test]
fn an_expiring_reservation_ends_only_its_own_claims() {
    let (mut world, id) = running();
    put_in_reservation(&mut world);
    world.interrupt("cr-2", ReservationExpiring);
    world.run(30);
    assert!(runs(&world, &id));
    world.interrupt("cr-1", ReservationExpiring);
    world.run_until(30, |world| !runs(world, &id) && world.is_at_rest());
}

#[test]
fn a_lost_reservation_relabels_claim_and_node_across_a_crash() {
    let (mut world, _) = running();
    put_in_reservation(&mut world);
    let bought = |meta: Meta| (meta.labels[keys::CAPACITY_TYPE].to_string(), meta.labels.contains_key(RESERVATION));
    world.run(130);
    assert_eq!(bought(world.first_claim().meta), ("reserved".into(), true));

    world.instances.values_mut().for_each(|each| each.labels.extend(labels(&[(keys::CAPACITY_TYPE, "on-demand")])));
    world.intercept = Box::new(|write| matches!(write, Request::PatchNode { .. }).then_some(Outcome::Conflict));
    world.run_until(62, |world| bought(world.first_claim().meta) == ("on-demand".into(), false));
    world.intercept = Box::new(|write| matches!(write, Request::ListInstances).then(|| Outcome::Failed("no".into())));
    world.restart();
    world.run_until(2, |world| bought(world.first_node().meta) == ("on-demand".into(), false));
}
