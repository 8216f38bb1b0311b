//! Rules between pods.

use dovetail_model::*;

use crate::fixture::*;

#[test]
fn a_zone_spread_levels_out_what_runs_already() {
    let mut fixture = Fixture::new();
    let web = SchedulingSpec { spread: vec![spread(keys::ZONE, "web")], ..needs(1000, 1024) };
    fixture.node("full", "a", 4, |_| {});
    fixture.running("web", "full", 4, web.clone());
    fixture.pending("web", 8, web);
    assert_eq!(by_label(&fixture.full_plan(), "web", keys::ZONE), [("b", 4), ("c", 4)].into());
}

#[test]
fn a_spread_can_be_over_capacity_type_or_a_label_of_types() {
    let mut fixture = Fixture::new();
    fixture.pool("default").template.requirements.clear();
    require(fixture.pool("default"), one_of(FAMILY, &["c0", "m0"]), None);
    fixture.pending("web", 8, SchedulingSpec { spread: vec![spread(keys::CAPACITY_TYPE, "web")], ..needs(100, 128) });
    assert_eq!(
        by_label(&fixture.full_plan(), "web", keys::CAPACITY_TYPE),
        [(keys::ON_DEMAND, 4), (keys::SPOT, 4)].into()
    );
    fixture.pending("web", 8, SchedulingSpec { spread: vec![spread(FAMILY, "web")], ..needs(100, 128) });
    assert_eq!(bought(&fixture.full_plan()), ["c0-2", "m0-2"]);
}

#[test]
fn the_domains_of_a_pool_that_a_pod_does_not_select_do_not_count() {
    let mut fixture = Fixture::default();
    require(fixture.pool("a"), one_of("rack", &["0"]), None);
    require(fixture.pool("b"), one_of("rack", &["1", "2", "3", "4", "5", "6", "7", "8", "9"]), None);
    let nodes = NodeFilter::all_of(vec![one_of(keys::NODE_POOL, &["a"])]);
    fixture.pending("web", 2, SchedulingSpec { nodes, spread: vec![spread("rack", "web")], ..needs(100, 128) });
    fixture.pending("wide", 10, SchedulingSpec { spread: vec![spread("rack", "wide")], ..needs(100, 128) });
    let plan = fixture.full_plan();
    assert_eq!((by_label(&plan, "web", "rack"), by_label(&plan, "wide", "rack").len()), ([("0", 2)].into(), 10));
}

#[test]
fn too_few_domains_for_min_domains_hold_each_to_the_skew() {
    let mut fixture = Fixture::new();
    fixture.pending(
        "web",
        5,
        SchedulingSpec { spread: vec![Spread { min_domains: 4, ..spread(keys::ZONE, "web") }], ..needs(100, 128) },
    );
    let plan = fixture.plan();
    assert_eq!(
        (unplaced(&plan), refusal(&plan)),
        (2, FilterFailure::MinDomains { key: keys::ZONE.into(), max_skew: 1, min_domains: 4 })
    );
}

#[test]
fn a_node_bought_for_others_counts_in_a_spread_that_ignores_affinity() {
    let in_zone = |zone| NodeFilter::all_of(vec![one_of(keys::ZONE, &[zone])]);
    let mut fixture = Fixture::new();
    let ignoring = Spread { honors_affinity: false, ..spread(keys::ZONE, "web") };
    fixture.pending("web", 3, SchedulingSpec { nodes: in_zone("a"), spread: vec![ignoring], ..needs(100, 128) });
    assert_eq!(unplaced(&fixture.plan()), 0);
    fixture.pending("other", 1, SchedulingSpec { nodes: in_zone("b"), ..needs(100, 128) });
    assert_eq!(unplaced(&fixture.plan()), 2);
}

#[test]
fn pods_that_avoid_each_other_get_small_nodes_that_others_fill() {
    let mut fixture = Fixture::new();
    fixture.pending(
        "solo",
        10,
        SchedulingSpec { anti_affinity: vec![term(keys::HOSTNAME, "solo")], ..needs(900, 1024) },
    );
    fixture.pending("thin", 10, SchedulingSpec { spread: vec![spread(keys::HOSTNAME, "thin")], ..needs(500, 1024) });
    fixture.pending("web", 10, needs(500, 1024));
    assert_eq!(bought(&fixture.full_plan()), ["c0-2"; 10]);
}

#[test]
fn the_anti_affinity_of_a_running_pod_closes_its_zone() {
    let mut fixture = Fixture::new();
    for zone in ["a", "c"] {
        fixture.node(zone, zone, 8, |_| {});
        fixture.running(
            "db",
            zone,
            1,
            SchedulingSpec { anti_affinity: vec![term(keys::ZONE, "batch")], ..needs(100, 128) },
        );
    }
    fixture.pending("batch", 3, needs(100, 128));
    assert_eq!(by_label(&fixture.full_plan(), "batch", keys::ZONE), [("b", 3)].into());
}

#[test]
fn affinity_can_be_met_by_a_pod_that_is_also_pending() {
    let mut fixture = Fixture::new();
    fixture.pending(
        "cache",
        3,
        SchedulingSpec { anti_affinity: vec![term(keys::HOSTNAME, "cache")], ..needs(1000, 1024) },
    );
    let web = SchedulingSpec {
        affinity: vec![term(keys::HOSTNAME, "cache")],
        anti_affinity: vec![term(keys::HOSTNAME, "web")],
        ..needs(2000, 1024)
    };
    fixture.pending("web", 3, web);
    assert_eq!(bought(&fixture.full_plan()), ["c0-4"; 3]);

    let mut fixture = Fixture::new();
    fixture.pending(
        "db",
        1,
        SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of(keys::ZONE, &["c"])]), ..needs(100, 128) },
    );
    fixture.pending("app", 40, SchedulingSpec { affinity: vec![term(keys::ZONE, "db")], ..needs(2000, 1024) });
    assert_eq!(by_label(&fixture.full_plan(), "app", keys::ZONE), [("c", 40)].into());
}

#[test]
fn pods_that_want_one_host_get_one_that_holds_them_all() {
    let mut fixture = Fixture::new();
    fixture.pending("gang", 20, SchedulingSpec { affinity: vec![term(keys::HOSTNAME, "gang")], ..needs(1000, 1024) });
    assert_eq!(bought(&fixture.full_plan()), ["c0-32"]);
}

#[test]
fn a_term_with_no_selector_matches_no_pods() {
    let nothing = AffinityTerm { selector: Selector::Nothing, ..term(keys::HOSTNAME, "") };
    let spread = vec![Spread { selector: Selector::Nothing, ..spread(keys::HOSTNAME, "") }];
    let mut fixture = Fixture::new();
    fixture.pending("web", 5, SchedulingSpec { spread, anti_affinity: vec![nothing.clone()], ..needs(100, 128) });
    fixture.pending("lonely", 1, SchedulingSpec { affinity: vec![nothing], ..needs(100, 128) });
    let plan = fixture.plan();
    assert_eq!(bought(&plan), ["c0-2"]);
    assert_eq!(refusal(&plan), FilterFailure::Affinity { key: keys::HOSTNAME.into(), selector: Selector::Nothing });
}

#[test]
fn a_pod_goes_where_pods_with_affinity_to_it_can_run() {
    for key in [keys::ZONE, keys::HOSTNAME] {
        let mut fixture = Fixture::new();
        fixture.pending("db", 1, needs(100, 128));
        let nodes = NodeFilter::all_of(vec![one_of(keys::ZONE, &["c"])]);
        fixture.pending("web", 2, SchedulingSpec { nodes, affinity: vec![term(key, "db")], ..needs(100, 128) });
        assert_eq!(by_label(&fixture.full_plan(), "db", keys::ZONE), [("c", 1)].into(), "{key}");
    }
}

#[test]
fn pods_with_host_affinity_and_anti_affinity_get_one_target_each_and_the_rest_is_packed() {
    let mut fixture = Fixture::new();
    fixture.pending("cache", 100, needs(1000, 1024));
    let (affinity, anti_affinity) = (vec![term(keys::HOSTNAME, "cache")], vec![term(keys::HOSTNAME, "web")]);
    fixture.pending("web", 3, SchedulingSpec { affinity, anti_affinity, ..needs(500, 512) });
    let plan = fixture.full_plan();
    assert_eq!(by_label(&plan, "web", keys::ZONE), [("a", 1), ("b", 1), ("c", 1)].into());
    assert!(plan.price().per_hour() < 101.5 * 0.04 * 1.15, "{}", plan.price());
}

#[test]
fn affinity_can_be_met_by_a_daemon() {
    for key in [keys::ZONE, keys::HOSTNAME] {
        let mut fixture = Fixture::new();
        let families: &[&str] = if key == keys::ZONE { &["c0"] } else { &["m1", "m2"] };
        fixture.daemon(
            "agent",
            SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of(FAMILY, families)]), ..needs(10, 16) },
        );
        fixture.pending("web", 1, SchedulingSpec { affinity: vec![term(key, "agent")], ..needs(100, 128) });
        let types = &fixture.full_plan().new_nodes[0].instance_types;
        let runs_agent = |name: &Name| families.iter().any(|family| name.starts_with(family));
        assert!(runs_agent(&types[0]) && (key == keys::ZONE || types.iter().all(runs_agent)), "{types:?}");
    }
}

#[test]
fn a_fallback_runs_no_daemon_that_would_change_a_count() {
    let mut fixture = Fixture::new();
    fixture.daemon(
        "agent",
        SchedulingSpec { nodes: NodeFilter::all_of(vec![one_of(FAMILY, &["c1", "c2"])]), ..needs(10, 16) },
    );
    fixture.pending("web", 1, SchedulingSpec { anti_affinity: vec![term(keys::ZONE, "agent")], ..needs(100, 128) });
    assert_eq!(fixture.full_plan().new_nodes[0].instance_types, ["c0-2", "c3-2", "c4-2", "c5-2", "m0-2", "m1-2"]);
}
