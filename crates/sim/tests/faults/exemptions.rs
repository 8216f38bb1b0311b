//! What looks like a violation, and is none.

use dovetail_model::{Cluster, Condition, DoNotDisrupt, ObjectId, Pod};
use dovetail_reconciler::Request;
use dovetail_sim::faults::{App, endure};
use dovetail_sim::{BugInjector, Rule, ScenarioEvent, World};
use dovetail_state::ModelObject;

use crate::support::{Day, deletion, eviction, minutes};

/// Sends one request beside the controller's next.
struct SendsOnce(Option<Request>);

impl BugInjector for SendsOnce {
    fn send(&mut self, _view: &Cluster, requests: &mut Vec<Request>) {
        requests.extend(self.0.take());
    }
}

fn broken_rules(world: World) -> Vec<Rule> {
    endure(world).violations.iter().map(|violation| violation.rule).collect()
}

#[test]
fn a_late_eviction_misses_the_new_pod_of_a_stateful_set() {
    let rules_after_evicting = |pod_to_evict: fn(Pod, Pod) -> Pod| {
        let app = App::new("db", 2500, 1).owned_by(Some("StatefulSet")).protected();
        let update = ScenarioEvent::Deploy(app.pod.id.clone());
        let mut world = Day::new(|manifests| manifests.apps = vec![app]).at(6, update).world();
        let [old, new] = [5, 10].map(|minute| {
            world.run_until(minutes(minute));
            Pod::clone(&world.cluster().pods()[&ObjectId::new("default", "db-0")])
        });
        assert_ne!(old.uid, new.uid);
        world.inject_bugs(Box::new(SendsOnce(Some(eviction(&pod_to_evict(old, new))))));
        broken_rules(world)
    };
    assert_eq!(rules_after_evicting(|old, _| old), []);
    assert!(rules_after_evicting(|_, new| new).contains(&Rule::Protection));
}

/// Hides the condition `DisruptionReason` from the controller, which would take it off.
struct HidesChoice(SendsOnce);

impl BugInjector for HidesChoice {
    fn see(&mut self, object: &mut ModelObject) {
        if let ModelObject::Claim(claim) = object {
            claim.status.conditions.0.retain(|condition| condition.kind != "DisruptionReason");
        }
    }

    fn send(&mut self, view: &Cluster, requests: &mut Vec<Request>) {
        self.0.send(view, requests);
    }
}

#[test]
fn a_chosen_node_may_go_under_a_protected_pod_when_it_is_interrupted() {
    let rules_after_deletion = |is_interrupted: bool| {
        let mut world = Day::new(|manifests| manifests.apps = vec![App::new("db", 2500, 1).protected()]).world();
        world.run_until(minutes(5));
        let mut claim = world.cluster().claims().values().next().unwrap().clone();
        let (kind, reason, name) = ("DisruptionReason".into(), "Underutilized".into(), claim.meta.name.clone());
        let choice = Condition { kind, reason, ..claim.status.conditions.get("Ready").unwrap().clone() };
        claim.status.conditions.0.push(choice);
        world.put(claim);
        let request = deletion(&world.cluster().claims()[&name]);
        world.inject_bugs(Box::new(HidesChoice(SendsOnce(Some(request)))));
        if is_interrupted {
            world.apply(ScenarioEvent::SpotInterruptions(1.0));
        }
        world.run_until(minutes(5) + minutes(1) / 60);
        let claim = &world.cluster().claims()[&name];
        assert!(claim.meta.deleting.is_some());
        broken_rules(world)
    };
    assert_eq!(rules_after_deletion(true), []);
    assert_eq!(rules_after_deletion(false), [Rule::Protection]);
}

#[test]
fn a_protected_pod_holds_the_drain_of_an_expired_node_for_ever() {
    let day = Day::new(|manifests| {
        manifests.apps[0].pod.do_not_disrupt = DoNotDisrupt::Always;
        manifests.pools[0].template.expire_after = Some(minutes(10));
    });
    let mut world = day.world();
    world.run_until(minutes(15));
    assert_eq!(world.cluster().claims().values().filter(|claim| claim.meta.deleting.is_some()).count(), 4);
    assert_eq!(broken_rules(world), []);
}

#[test]
fn only_a_second_pod_on_a_read_write_once_volume_keeps_a_drifted_node() {
    for (replicas, stays) in [(1, false), (2, true)] {
        let app = App { shares_volume: true, ..App::new("db", 2500, replicas) };
        let mut world = Day::new(|manifests| manifests.apps = vec![app]).drift_at(6).world();
        world.run_until(minutes(5));
        let claim = world.cluster().claims().keys().next().unwrap().clone();
        world.run_until(minutes(30));
        assert_eq!(world.cluster().claims().contains_key(&claim), stays);
        assert_eq!(broken_rules(world), []);
    }
}
