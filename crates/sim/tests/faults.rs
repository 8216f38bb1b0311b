//! The controller keeps its promises on bad days, and the checks notice one that does not.

use dovetail_model::{BudgetSize, Cluster, DoNotDisrupt, Effect, Pod, Taint, keys};
use dovetail_reconciler::{MetaPatch, Request};
use dovetail_sim::faults::{complaint, endure, world};
use dovetail_sim::{BugInjector, Rule};
use dovetail_state::ModelObject;

fn survive(seeds: std::ops::Range<u64>) {
    let complaints: Vec<_> = seeds.filter_map(|seed| Some(complaint(seed, endure(world(seed)).first()?))).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn the_first_hundred_bad_days_pass() {
    survive(0..100);
}

#[test]
fn the_second_hundred_bad_days_pass() {
    survive(100..200);
}

#[test]
fn a_late_eviction_of_a_namesake_is_not_held_against_the_controller() {
    survive(6150..6151);
}

#[test]
fn a_chosen_node_may_go_under_a_protected_pod_when_it_is_interrupted() {
    survive(7000..7001);
}

#[test]
fn one_seed_fixes_everything() {
    let history = |seed| {
        let mut world = world(seed);
        world.run_until(dovetail_model::SignedDuration::from_mins(15));
        world.finish()
    };
    assert_eq!(history(3), history(3));
    assert_ne!(history(3), history(4));
}

#[derive(Clone, Copy)]
enum Bug {
    /// In what the controller is shown.
    Misreads(fn(&mut ModelObject)),
    /// In each write.
    Miswrites(fn(&mut Request)),
    /// Given each write, it may send another beside it or, if it returns the same, withhold it.
    Strays(fn(&Cluster, &Request) -> Option<Request>),
}

impl BugInjector for Bug {
    fn see(&mut self, object: &mut ModelObject) {
        if let Self::Misreads(bug) = self {
            bug(object);
        }
    }

    fn send(&mut self, view: &Cluster, writes: &mut Vec<Request>) {
        match *self {
            Self::Misreads(_) => {}
            Self::Miswrites(bug) => writes.iter_mut().for_each(bug),
            Self::Strays(bug) => {
                for write in std::mem::take(writes) {
                    match bug(view, &write) {
                        Some(same) if same == write => {}
                        other => writes.extend([write].into_iter().chain(other)),
                    }
                }
            }
        }
    }
}

#[track_caller]
fn assert_caught(rule: Rule, bug: Bug) {
    let is_caught = |seed| {
        let mut world = world(seed);
        world.tamper_with(Box::new(bug));
        endure(world).iter().any(|violation| violation.rule == rule)
    };
    assert!((0..60).any(is_caught), "{rule:?}");
}

#[test]
fn a_new_token_for_a_repeated_launch_is_caught() {
    assert_caught(
        Rule::OneInstance,
        Bug::Miswrites(|write| {
            if let Request::Launch { attempt, .. } = write {
                attempt.number += u32::from(attempt.may_be_repeat);
            }
        }),
    );
}

#[test]
fn ignoring_budgets_limits_or_protections_is_caught() {
    assert_caught(
        Rule::Budget,
        Bug::Misreads(|object| {
            if let ModelObject::Pool(pool) = object {
                pool.disruption.budgets[0].size = BudgetSize::Percent(100);
            }
        }),
    );
    assert_caught(
        Rule::Limits,
        Bug::Misreads(|object| {
            if let ModelObject::Pool(pool) = object {
                pool.limits.clear();
            }
        }),
    );
    assert_caught(
        Rule::Protection,
        Bug::Misreads(|object| {
            if let ModelObject::Pod(pod) = object {
                *object = Pod { do_not_disrupt: DoNotDisrupt::Unset, ..Pod::clone(pod) }.into();
            }
        }),
    );
}

#[test]
fn evicting_before_the_replacement_is_there_is_caught() {
    assert_caught(
        Rule::Slot,
        Bug::Strays(|view, write| {
            let Request::PatchClaim { claim, meta, .. } = write else { return None };
            meta.annotations.get(keys::MOVE)?;
            let node = view.machine_of_claim(view.claims().get(&claim.name)?).node_name()?;
            view.pods_on(node)
                .find(|pod| pod.is_movable())
                .map(|pod| Request::Evict { pod: pod.id.clone(), uid: pod.uid.clone() })
        }),
    );
}

#[test]
fn touching_a_node_that_is_not_ours_is_caught() {
    assert_caught(
        Rule::Ownership,
        Bug::Strays(|view, write| {
            let node = (&view.nodes()["foreign"].meta).into();
            matches!(write, Request::CreateClaim { .. }).then(|| Request::PatchNode {
                node,
                meta: MetaPatch::default(),
                taints: None,
                cordoned: Some(true),
                owner: None,
            })
        }),
    );
}

#[test]
fn what_is_left_over_in_the_end_is_caught() {
    assert_caught(
        Rule::PodsRun,
        Bug::Strays(|_, write| matches!(write, Request::CreateClaim { .. }).then(|| write.clone())),
    );
    assert_caught(
        Rule::NoLeftInstance,
        Bug::Miswrites(|write| {
            if let Request::Terminate { provider_id, .. } = write {
                *provider_id = Some("sim:///another".into());
            }
        }),
    );
    assert_caught(
        Rule::NoLeftMark,
        Bug::Misreads(|object| {
            if let ModelObject::Node(node) = object {
                node.taints.retain(|taint| !taint.is_same(&Taint::new(keys::STEERING_TAINT, "", Effect::NoSchedule)));
            }
        }),
    );
    assert_caught(
        Rule::NoLeftMark,
        Bug::Misreads(|object| {
            if let ModelObject::Claim(claim) = object {
                claim.meta.finalizers.retain(|_| claim.meta.deleting.is_none());
            }
        }),
    );
    assert_caught(
        Rule::AtRest,
        Bug::Strays(|view, write| {
            let pool = (&view.pools["default"].meta).into();
            (*write == Request::ListInstances).then(|| Request::PatchPool { pool, meta: MetaPatch::default() })
        }),
    );
}
