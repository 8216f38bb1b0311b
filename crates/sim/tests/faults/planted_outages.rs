//! Each check of what workloads are owed can fail.

use dovetail_model::*;
use dovetail_reconciler::Request;
use dovetail_sim::faults::{App, Manifests};
use dovetail_sim::{FaultRates, Rule, ScenarioEvent};
use dovetail_state::ModelObject;

use crate::support::Bug::{self, *};
use crate::support::{Day, minutes};

const SKIPS_PACING: Bug = MisreadsPolicies(|policy| policy.workloads.pace_by_owner = Some(false));
const LOSES_WORK: Bug = MisreadsPolicies(|policy| policy.workloads.allow_lost_work = Some(true));

/// The app's pods are too large for the node of another owner. A policy that sets nothing is there to be misread.
fn with_app(replicas: usize, edit: impl FnOnce(App) -> App) -> Day {
    Day::new(|manifests| {
        manifests.apps = vec![edit(App::new("web", 2100, replicas))];
        manifests.policies.push(Manifests::policy("policy"));
    })
}

/// The app's one pod is left alone on a large node, after 5 minutes.
fn oversized(edit: impl FnOnce(&mut Manifests)) -> Day {
    let day = Day::new(|manifests| {
        let requirement = Requirement::equals(keys::CAPACITY_TYPE, keys::ON_DEMAND);
        manifests.pools[0].template.requirements.push(PoolRequirement { requirement, min_values: None });
        manifests.apps = vec![App::new("filler", 13_000, 1), App::new("web", 2100, 1)];
        manifests.policies.push(Manifests::policy("policy"));
        edit(manifests);
    });
    day.scale_at(5, 0)
}

fn slow(day: Day, ready_after: Option<SignedDuration>) -> Day {
    day.at(4, App::new("web", 0, 0).ready_after(ready_after))
}

fn recreated(mut app: App) -> App {
    app.deployment.rolling_update = None;
    app
}

#[test]
fn stopping_a_lone_pod_before_its_successor_starts() {
    let bug = MisreadsPolicies(|policy| policy.workloads.start_before_stop = Some(false));
    with_app(1, |app| app).drift_at(5).assert_catches(Rule::LastReadyPod, bug);
}

#[test]
fn taking_a_bound_pod_for_a_ready_one() {
    let bug = Misreads(|object| {
        if let ModelObject::Pod(pod) = object {
            *object = Pod { ready: pod.node.is_some(), ..Pod::clone(pod) }.into();
        }
    });
    for replicas in [1, 2] {
        slow(with_app(replicas, |app| app), Some(minutes(2))).drift_at(5).assert_catches(Rule::LastReadyPod, bug);
    }
}

#[test]
fn ignoring_min_ready_seconds() {
    let day = with_app(2, |mut app| {
        app.deployment.min_ready = minutes(3);
        app
    });
    day.drift_at(5).assert_catches(
        Rule::LastReadyPod,
        Misreads(|object| {
            if let ModelObject::Deployment(_, deployment) = object {
                deployment.min_ready = SignedDuration::ZERO;
            }
        }),
    );
}

#[test]
fn stopping_a_lone_pod_for_a_saving() {
    let day = oversized(|manifests| manifests.apps[1].deployment.rolling_update = None);
    day.assert_catches(Rule::LastReadyPod, MisreadsPolicies(|policy| policy.workloads.allow_downtime = Some(true)));
}

#[test]
fn evicting_more_pods_than_their_owner_allows() {
    let crashes = ScenarioEvent::FaultRates(FaultRates { crash: 0.2, ..FaultRates::default() });
    let day = with_app(4, |app| app).at(5, crashes).at(15, ScenarioEvent::FaultRates(FaultRates::default()));
    day.drift_at(5).assert_catches(
        Rule::Allowance,
        Misreads(|object| {
            if let ModelObject::Deployment(_, deployment) = object {
                deployment.rolling_update = Some(RollingUpdate { max_unavailable: 3, max_surge: 1 });
            }
        }),
    );
    with_app(3, |app| app.owned_by(Some("StatefulSet"))).drift_at(5).assert_catches(Rule::Allowance, SKIPS_PACING);
}

#[test]
fn evicting_work_that_could_be_waited_for() {
    for owner in [None, Some("Job")] {
        with_app(1, |app| app.owned_by(owner)).drift_at(5).assert_catches(Rule::Work, LOSES_WORK);
    }
    oversized(|manifests| manifests.apps[1].pod.owner = None).assert_catches(Rule::Work, LOSES_WORK);
}

#[test]
fn taking_the_last_retry_of_a_job() {
    let day = oversized(|manifests| {
        manifests.apps[1] = manifests.apps[1].clone().owned_by(Some("Job"));
        manifests.jobs.push((manifests.apps[1].pod.id.clone(), Job { retries_left: Some(1) }));
    });
    day.assert_catches(
        Rule::Work,
        Misreads(|object| {
            if let ModelObject::Job(_, job) = object {
                *job = Job::default();
            }
        }),
    );
}

#[test]
fn starting_a_successor_beside_a_pod_that_must_run_alone() {
    let bug = Misreads(|object| match object {
        ModelObject::Deployment(_, deployment) => *deployment = Deployment::with_defaults(deployment.replicas),
        ModelObject::VolumeClaim(_, claim) => claim.is_exclusive = false,
        _ => {}
    });
    with_app(1, recreated).drift_at(5).assert_catches(Rule::Overlap, bug);
    with_app(1, |app| App { shares_volume: true, ..app }).drift_at(5).assert_catches(Rule::Overlap, bug);
}

#[test]
fn leaving_a_pod_reparented() {
    let bug = Withholds(|request| matches!(request, Request::RestoreOwner { .. }));
    slow(with_app(1, |app| app), None).drift_at(5).assert_catches(Rule::NoReparentedPod, bug);
}

#[test]
fn deleting_an_expired_node_whose_pods_have_no_place() {
    let day = Day::new(|manifests| {
        manifests.pools[0].template.expire_after = Some(minutes(10));
        manifests.policies.push(Manifests::policy("policy"));
    });
    let everything = OfferingKey { instance_type: "".into(), zone: "".into(), capacity_type: "".into() };
    let day = day.at(3, ScenarioEvent::StockOut(everything, minutes(12)));
    (day.edit_at(12, |manifests| manifests.pools[0].template.expire_after = None))
        .assert_catches(Rule::Cause, MisreadsPolicies(|policy| policy.force_expiry = Some(true)));
}
