//! The simulated controllers of pods do what real ones have been seen to do.

use dovetail_model::{ObjectId, OwnerRef, Pod, Reparenting, SignedDuration};
use dovetail_reconciler::{Outcome, Request};
use dovetail_sim::faults::App;
use dovetail_sim::{ScenarioEvent, World};

use crate::support::{Day, eviction, minutes};

fn web() -> ObjectId {
    ObjectId::new("default", "web")
}

/// The app runs on the node of another owner, and no controller acts.
fn running(app: App) -> World {
    let mut world = Day::new(|manifests| manifests.apps = vec![app]).world();
    world.stop_controller();
    world.run_for(minutes(30));
    world
}

fn pods(world: &World) -> Vec<Pod> {
    let mut pods: Vec<_> = world.cluster().pods().values().map(|pod| Pod::clone(pod)).collect();
    pods.sort_by_key(|pod| pod.created);
    pods
}

fn sizes(world: &World) -> Vec<u32> {
    world.cluster().workloads.replica_sets.values().map(|set| set.replicas).collect()
}

fn reparenting(world: &World, pod: &Pod) -> Request {
    let set = &world.cluster().workloads.replica_sets[&web()];
    let replica_set = OwnerRef { name: web().name, uid: set.uid.clone() };
    let record = Reparenting { replica_set, since: world.now(), awaited: 1 };
    Request::Reparent { pod: pod.id.clone(), uid: pod.uid.clone(), deployment: set.deployment.clone().unwrap(), record }
}

fn reparent_first(world: &mut World) -> Pod {
    let old = pods(world).remove(0);
    assert_eq!(world.request(&reparenting(world, &old)), Outcome::Done);
    old
}

fn restore(world: &mut World, pod: &Pod) {
    let request = Request::RestoreOwner { pod: pod.id.clone(), uid: pod.uid.clone(), failed_starts: None };
    assert_eq!(world.request(&request), Outcome::Done);
    world.run_for(minutes(1));
}

#[test]
fn a_reparented_pod_gets_a_successor_and_still_counts_for_its_budget() {
    let mut world = running(App { max_unavailable: Some(0), ..App::new("web", 100, 1) });
    let old = reparent_first(&mut world);
    assert_eq!(world.request(&reparenting(&world, &old)), Outcome::Conflict);
    world.run_for(SignedDuration::from_secs(5));
    assert!(matches!(world.request(&eviction(&old)), Outcome::EvictionRefused(_)));
    world.run_for(minutes(1));
    assert_eq!(world.request(&eviction(&old)), Outcome::Done);
    world.run_for(minutes(1));
    let [new] = &pods(&world)[..] else { panic!("{:?}", pods(&world)) };
    assert!(new.uid != old.uid && new.reparented.is_none() && new.ready_since > old.ready_since);
    assert_eq!(world.outages(), []);
}

#[test]
fn undoing_deletes_the_newer_pod() {
    for wait in [1, 60] {
        let mut world = running(App::new("web", 100, 1));
        let old = reparent_first(&mut world);
        world.run_for(SignedDuration::from_secs(wait));
        assert_eq!(pods(&world).len(), 2);
        restore(&mut world, &old);
        assert_eq!(pods(&world), [old]);
    }
}

#[test]
fn a_reparented_pod_outlasts_an_update_until_it_is_given_back() {
    let mut world = running(App::new("web", 100, 1));
    let old = reparent_first(&mut world);
    world.run_for(minutes(1));
    world.apply(ScenarioEvent::Deploy(web()));
    world.run_for(SignedDuration::from_secs(5));
    assert_eq!(sizes(&world), [1, 1]);
    world.run_for(minutes(1));
    assert_eq!((sizes(&world), pods(&world).len()), (vec![0, 1], 2));
    restore(&mut world, &old);
    let [new] = &pods(&world)[..] else { panic!("{:?}", pods(&world)) };
    assert_ne!(new.owner, old.owner);
    assert_eq!(world.outages(), []);
}

#[test]
fn a_reparented_pod_is_collected_when_its_deployment_does_not_exist() {
    let mut world = running(App::new("web", 100, 1));
    reparent_first(&mut world);
    world.delete_workload(&web());
    world.run_for(minutes(1));
    assert_eq!((pods(&world), sizes(&world), world.outages()), (vec![], vec![], vec![]));

    let mut world = running(App::new("web", 100, 1));
    let mut request = reparenting(&world, &pods(&world)[0]);
    if let Request::Reparent { deployment, .. } = &mut request {
        deployment.uid = "another".into();
    }
    world.request(&request);
    assert!(pods(&world)[0].deleting.is_some());
}

#[test]
fn a_full_quota_fails_the_replica_set_until_the_pod_is_given_back() {
    let mut world = running(App::new("web", 100, 1));
    let is_failing = |world: &World| world.cluster().workloads.replica_sets[&web()].is_failing;
    world.fill_quota(&web(), true);
    let old = reparent_first(&mut world);
    world.run_for(minutes(1));
    assert!(is_failing(&world) && pods(&world).len() == 1);
    restore(&mut world, &old);
    assert!(!is_failing(&world));
}

#[test]
fn an_update_keeps_as_many_available_pods_as_its_strategy_says() {
    let mut world = running(App::new("web", 100, 4));
    world.edit_deployment(&web(), |deployment| deployment.min_ready = minutes(2));
    world.apply(ScenarioEvent::Deploy(web()));
    world.run_for(minutes(2));
    assert_eq!(sizes(&world), [3, 2]);
    world.run_for(minutes(5));
    assert_eq!((sizes(&world), world.outages()), (vec![0, 4], vec![]));

    world.edit_deployment(&web(), |deployment| deployment.rolling_update = None);
    world.apply(ScenarioEvent::Deploy(web()));
    world.run_for(minutes(1));
    let outages: Vec<_> = world.outages().iter().map(|it| (it.cause, it.duration.as_secs())).collect();
    assert_eq!((sizes(&world), outages), (vec![0, 0, 4], vec![("deploy", 15)]));
}

#[test]
fn each_eviction_costs_a_job_a_retry_until_it_fails() {
    let mut world = running(App::new("web", 100, 2).owned_by(Some("Job")));
    world.edit_job(&web(), |job| job.retries_left = Some(1));
    for left in [2, 0] {
        assert_eq!(world.failed_jobs(), []);
        let pod = pods(&world).remove(0);
        assert!(pod.runs_to_completion);
        world.request(&eviction(&pod));
        world.run_for(minutes(1));
        assert_eq!((pods(&world).len(), world.cluster().workloads.jobs[&web()].retries_left), (left, Some(0)));
    }
    assert_eq!(world.failed_jobs(), [web()]);
}
