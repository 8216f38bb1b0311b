//! Weights, limits, taints, labels of a pool's own, and `minValues`.

use dovetail_model::*;
use dovetail_solver::MinValuesPolicy;

use crate::fixture::*;

#[test]
fn a_heavier_pool_is_used_up_to_its_limit_though_it_costs_more() {
    let mut fixture = Fixture::new();
    let preferred = fixture.pool("preferred");
    (preferred.weight, preferred.limits) = (10, [(keys::CPU.into(), 16_000)].into());
    require(preferred, one_of(FAMILY, &["r5"]), None);
    fixture.pending("web", 10, needs(3900, 1024));
    assert_eq!(by_label(&fixture.full_plan(), "web", keys::NODE_POOL), [("default", 6), ("preferred", 4)].into());
}

#[test]
fn between_equal_weights_the_cheaper_pool_wins_and_then_the_later_name() {
    let mut fixture = Fixture::new();
    fixture.pool("other");
    fixture.pending("web", 1, needs(1000, 1024));
    assert_eq!(fixture.full_plan().new_nodes[0].pool, "other");
    require(fixture.pool("other"), one_of(FAMILY, &["m0"]), None);
    assert_eq!(fixture.full_plan().new_nodes[0].pool, "default");
}

#[test]
fn a_node_limit_leaves_the_rest_pending_and_says_so() {
    let mut fixture = Fixture::new();
    fixture.pool("default").limits.insert(keys::NODES.into(), 3);
    fixture.pending("solo", 5, SchedulingSpec { anti_affinity: vec![term(keys::HOSTNAME, "solo")], ..needs(100, 128) });
    let plan = fixture.plan();
    assert_eq!((plan.new_nodes.len(), unplaced(&plan)), (3, 2));
    assert_eq!(refusal(&plan), FilterFailure::Limit { resource: keys::NODES.into(), limit: 3, used: 3 });
}

#[test]
fn under_a_node_limit_nodes_grow_past_the_size_cap() {
    let mut fixture = Fixture::new();
    fixture.pool("default").limits.insert(keys::NODES.into(), 2);
    fixture.pending("web", 100, needs(1000, 1024));
    assert_eq!(fixture.full_plan().new_nodes.len(), 2);
}

#[test]
fn limits_count_nodes_in_flight() {
    let mut fixture = Fixture::new();
    fixture.pool("default").limits.insert(keys::CPU.into(), 12_000);
    fixture.in_flight("coming", "a", 8, |_| {});
    fixture.pending("web", 5, needs(3500, 1024));
    let plan = fixture.plan();
    assert_eq!((bought(&plan), unplaced(&plan)), (vec!["c0-4"], 2));
    assert!(plan.new_nodes[0].instance_types.iter().all(|name| name.ends_with("-4")), "no fallback passes the limit");
}

#[test]
fn taints_keep_pods_out_and_startup_taints_do_not() {
    let mut fixture = Fixture::new();
    let template = &mut fixture.pool("default").template;
    template.taints.push(Taint::new("team", "data", Effect::NoSchedule));
    template.startup_taints.push(Taint::new("booting", "", Effect::NoExecute));
    fixture.pending("guest", 1, needs(100, 128));
    fixture.pending(
        "member",
        1,
        SchedulingSpec {
            tolerations: vec![Toleration { key: Some("team".into()), ..Toleration::default() }],
            ..needs(100, 128)
        },
    );
    let plan = fixture.plan();
    assert_eq!(plan.placements.iter().map(|each| each.pod.id.name.as_str()).collect::<Vec<_>>(), ["member-0"]);
    assert_eq!(refusal(&plan), FilterFailure::Taint(Taint::new("team", "data", Effect::NoSchedule)));
}

#[test]
fn a_pools_own_label_takes_the_value_that_its_pods_ask_for() {
    let mut fixture = Fixture::new();
    require(fixture.pool("default"), Requirement::new("team", Operator::Exists, [""; 0]), None);
    for team in ["red", "blue"] {
        fixture.pending(
            team,
            3,
            SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of("team", &[team])]), ..needs(100, 128) },
        );
    }
    fixture.pending(
        "stray",
        1,
        SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of("tier", &["gold"])]), ..needs(100, 128) },
    );
    let plan = fixture.plan();
    assert_eq!(
        (by_label(&plan, "red", "team"), by_label(&plan, "blue", "team")),
        ([("red", 3)].into(), [("blue", 3)].into())
    );
    assert_eq!(refusal(&plan), FilterFailure::NodeAffinity(Some(one_of("tier", &["gold"]))));
}

#[test]
fn beta_labels_select_as_their_stable_ones_do() {
    let mut fixture = Fixture::new();
    let nodes = NodeFilter::all_of(vec![
        one_of("failure-domain.beta.kubernetes.io/zone", &["c"]),
        one_of("beta.kubernetes.io/instance-type", &["m2-4"]),
    ]);
    fixture.pending("old", 1, SchedulingSpec { nodes, ..needs(100, 128) });
    let plan = fixture.full_plan();
    assert_eq!((bought(&plan), by_label(&plan, "old", keys::ZONE)), (vec!["m2-4"], [("c", 1)].into()));
}

#[test]
fn min_values_on_types_widen_the_list_or_refuse() {
    let mut fixture = Fixture::new();
    require(fixture.pool("default"), Requirement::new(FAMILY, Operator::Exists, [""; 0]), Some(10));
    fixture.pending("web", 1, needs(1000, 1024));
    let node = &fixture.full_plan().new_nodes[0];
    assert_eq!((node.instance_types.len(), node.min_values_relaxed), (10, false));

    fixture.pending(
        "web",
        1,
        SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of(FAMILY, &["c0", "c1"])]), ..needs(1000, 1024) },
    );
    assert_eq!(refusal(&fixture.plan()), FilterFailure::MinValues { key: FAMILY.into(), wanted: 10, found: 2 });
    fixture.options.min_values = MinValuesPolicy::BestEffort;
    assert!(fixture.full_plan().new_nodes[0].min_values_relaxed);
}

#[test]
fn a_volume_in_one_zone_relaxes_min_values_only_under_best_effort() {
    let mut fixture = Fixture::new();
    require(fixture.pool("default"), one_of(keys::ZONE, &ZONES), Some(2));
    let storage = &mut fixture.cluster.storage;
    storage
        .volumes
        .insert("pv".into(), Volume { nodes: NodeFilter::all_of(vec![one_of(keys::ZONE, &["b"])]), driver: None });
    storage
        .claims
        .insert(ObjectId::new("default", "data"), VolumeClaim { volume: Some("pv".into()), ..VolumeClaim::default() });
    fixture.pods("db", 1, needs(1000, 1024), |pod| pod.volume_claims.push("data".into()));
    assert_eq!(refusal(&fixture.plan()), FilterFailure::MinValues { key: keys::ZONE.into(), wanted: 2, found: 1 });

    fixture.options.min_values = MinValuesPolicy::BestEffort;
    let plan = fixture.full_plan();
    assert_eq!((plan.new_nodes[0].min_values_relaxed, by_label(&plan, "db", keys::ZONE)), (true, [("b", 1)].into()));
}

#[test]
fn a_limit_goes_to_the_higher_priority() {
    let mut fixture = Fixture::new();
    fixture.pool("default").limits.insert(keys::CPU.into(), 16_000);
    let on =
        |family| SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of(FAMILY, &[family])]), ..needs(3900, 1024) };
    fixture.pending("batch", 10, on("c0"));
    fixture.pods("vital", 2, on("r0"), |pod| pod.priority = 1000);
    let plan = fixture.plan();
    assert_eq!((by_label(&plan, "vital", keys::NODE_POOL), unplaced(&plan)), ([("default", 2)].into(), 8));
}

#[test]
fn with_too_few_nodes_for_a_spread_those_that_are_allowed_grow() {
    for key in [keys::ZONE, keys::HOSTNAME] {
        let mut fixture = Fixture::new();
        fixture.pool("default").limits.insert(keys::NODES.into(), 2);
        fixture.pending("web", 30, SchedulingSpec { spread: vec![spread(key, "web")], ..needs(1000, 1024) });
        assert_eq!(bought(&fixture.full_plan()), ["c0-16"; 2], "{key}");
    }
}

#[test]
fn under_a_limit_nodes_get_their_larger_fallbacks_in_turn() {
    let mut fixture = Fixture::new();
    fixture.options.price_ceilings.fixed_by_pool.insert("default".into(), 100.0);
    require(fixture.pool("default"), one_of(FAMILY, &["c0"]), None);
    fixture.pool("default").limits.insert(keys::CPU.into(), 32_000);
    fixture.pending(
        "solo",
        4,
        SchedulingSpec { anti_affinity: vec![term(keys::HOSTNAME, "solo")], ..needs(1000, 1024) },
    );
    assert_eq!(fixture.full_plan().new_nodes.iter().map(|node| node.instance_types.len()).collect::<Vec<_>>(), [3; 4]);
}
