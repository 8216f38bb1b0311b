use dovetail_model::*;
use dovetail_solver::PreferencePolicy;

use crate::fixture::*;

const BOUNDED: PreferencePolicy = PreferencePolicy::Bounded { share: 0.2 };

fn prefer(weight: i32, requirement: Requirement) -> Weighted<NodeTerm> {
    Weighted { weight, term: NodeTerm { labels: vec![requirement], names: Vec::new() } }
}

#[test]
fn a_soft_host_spread_is_ten_nodes_only_under_respect() {
    for (policy, nodes) in [(PreferencePolicy::Respect, 10), (PreferencePolicy::Ignore, 1), (BOUNDED, 1)] {
        let mut fixture = Fixture::new();
        fixture.options.preferences = policy;
        let preferences = Preferences { spread: vec![spread(keys::HOSTNAME, "web")], ..Preferences::default() };
        fixture.pending("web", 10, SchedulingSpec { preferences, ..needs(100, 128) });
        assert_eq!(fixture.full_plan().new_nodes.len(), nodes, "{policy:?}");
    }
}

#[test]
fn bounded_keeps_a_cheap_preference_beside_an_expensive_one() {
    let mut fixture = Fixture::new();
    fixture.options.preferences = BOUNDED;
    for (app, family) in [("modest", "c2"), ("lavish", "r5")] {
        let preferences = Preferences { nodes: vec![prefer(1, one_of(FAMILY, &[family]))], ..Preferences::default() };
        fixture.pending(app, 1, SchedulingSpec { preferences, ..needs(15_000, 1024) });
    }
    assert_eq!(bought(&fixture.full_plan()), ["c0-16", "c2-16"]);
}

#[test]
fn the_heaviest_satisfiable_preference_wins() {
    let mut fixture = Fixture::new();
    let nodes = [(10, "b"), (100, "nowhere"), (50, "c")]
        .map(|(weight, zone)| prefer(weight, one_of(keys::ZONE, &[zone])))
        .into();
    fixture.pending(
        "web",
        2,
        SchedulingSpec { preferences: Preferences { nodes, ..Preferences::default() }, ..needs(100, 128) },
    );
    assert_eq!(by_label(&fixture.full_plan(), "web", keys::ZONE), [("c", 2)].into());
}

#[test]
fn a_preference_is_relaxed_only_for_the_pods_that_need_it() {
    let mut fixture = Fixture::new();
    let anti_affinity = vec![Weighted { weight: 1, term: term(keys::ZONE, "web") }];
    fixture.pending(
        "web",
        5,
        SchedulingSpec { preferences: Preferences { anti_affinity, ..Preferences::default() }, ..needs(100, 128) },
    );
    assert_eq!(by_label(&fixture.full_plan(), "web", keys::ZONE).len(), 3);
}

#[test]
fn required_terms_are_tried_in_order() {
    let mut fixture = Fixture::new();
    let terms = ["x9", "r3", "c0"].map(|family| prefer(0, one_of(FAMILY, &[family])).term);
    fixture.pending("web", 1, SchedulingSpec { nodes: NodeFilter(terms.into()), ..needs(100, 128) });
    assert_eq!(bought(&fixture.full_plan()), ["r3-2"]);
}

#[test]
fn a_pool_with_a_soft_taint_is_the_last_resort() {
    let mut fixture = Fixture::new();
    let reluctant = fixture.pool("reluctant");
    reluctant.weight = 10;
    reluctant.template.taints.push(Taint::new("avoid", "", Effect::PreferNoSchedule));
    fixture.pending("web", 1, needs(100, 128));
    assert_eq!(fixture.full_plan().new_nodes[0].pool, "default");
    fixture.pool("default").limits.insert(keys::NODES.into(), 0);
    assert_eq!(fixture.full_plan().new_nodes[0].pool, "reluctant");
}

#[test]
fn preferences_do_not_use_up_a_limit_that_other_pods_need() {
    let mut fixture = Fixture::new();
    fixture.pool("default").limits.insert(keys::CPU.into(), 16_000);
    let preferences = Preferences { spread: vec![spread(keys::HOSTNAME, "web")], ..Preferences::default() };
    fixture.pending("web", 12, SchedulingSpec { preferences, ..needs(1200, 1024) });
    assert_eq!(fixture.full_plan().price(), Price::from_dollars(16.0 * 0.04));
}

#[test]
fn bounded_gives_up_only_the_preference_that_costs() {
    let mut fixture = Fixture::new();
    fixture.options.preferences = BOUNDED;
    let (nodes, apart) = (vec![prefer(1, one_of(keys::ZONE, &["c"]))], vec![spread(keys::HOSTNAME, "web")]);
    fixture.pending(
        "web",
        10,
        SchedulingSpec {
            preferences: Preferences { nodes, spread: apart.clone(), ..Preferences::default() },
            ..needs(100, 128)
        },
    );
    let plan = fixture.full_plan();
    assert_eq!((bought(&plan), by_label(&plan, "web", keys::ZONE)), (vec!["c0-2"], [("c", 10)].into()));

    // Here a host each costs next to nothing, and the family a lot.
    let preferences =
        Preferences { nodes: vec![prefer(1, one_of(FAMILY, &["r5"]))], spread: apart, ..Preferences::default() };
    fixture.pending("web", 10, SchedulingSpec { preferences, ..needs(1850, 128) });
    assert_eq!(bought(&fixture.full_plan()), ["c0-2"; 10]);
}
