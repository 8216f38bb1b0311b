//! What gets bought.

use dovetail_model::*;
use dovetail_solver::SizeCap;

use crate::fixture::*;

fn cpus(plan: &Plan) -> Vec<i64> {
    plan.new_nodes.iter().map(|node| (node.allocatable.cpu + 100) / 1000).collect()
}

#[test]
fn one_pod_gets_the_cheapest_type_that_holds_it() {
    let mut fixture = Fixture::new();
    fixture.pending("web", 1, needs(1000, 12 << 10));
    assert_eq!(bought(&fixture.full_plan()), ["r0-2"]);
}

#[test]
fn pods_of_opposite_shapes_share_nodes() {
    let mut fixture = Fixture::new();
    fixture.offer(
        "default",
        vec![instance_type("m", 8, 32, 0.4), instance_type("c", 8, 8, 0.35), instance_type("r", 8, 64, 0.6)],
    );
    fixture.pending("compute", 10, needs(6000, 2 << 10));
    fixture.pending("cache", 10, needs(1500, 29 << 10));
    assert_eq!(bought(&fixture.full_plan()), ["m-8"; 10]);
}

#[test]
fn a_few_large_pods_are_not_priced_by_their_pod_slots() {
    // Only the large type holds these without waste, and it has far fewer pod slots per dollar.
    let mut fixture = Fixture::new();
    let mut types: Vec<_> =
        (0..8).map(|rank| instance_type(&format!("s{rank}"), 32, 128, 1.6 + f64::from(rank) * 0.001)).collect();
    types.iter_mut().zip(1..).for_each(|(each, rank)| each.allocatable.pods = 700 + rank);
    types.push(instance_type("l", 100, 400, 5.0));
    fixture.offer("default", types);
    fixture.options.size_cap = SizeCap::None;
    fixture.pending("job", 50, needs(19_900, 70 << 10));
    assert_eq!(bought(&fixture.full_plan()), ["l-100"; 10]);
}

#[test]
fn spot_is_bought_where_allowed_and_lists_fifteen_fallbacks() {
    let mut fixture = Fixture::new();
    fixture.pool("default").template.requirements.clear();
    fixture.pending("any", 40, needs(900, 2048));
    fixture.pending(
        "steady",
        4,
        SchedulingSpec {
            nodes: NodeFilter::all_of(vec![one_of(keys::CAPACITY_TYPE, &[keys::ON_DEMAND])]),
            ..needs(3900, 2048)
        },
    );
    let plan = fixture.full_plan();
    assert_eq!(by_label(&plan, "steady", keys::CAPACITY_TYPE), [(keys::ON_DEMAND, 4)].into());
    assert_eq!(by_label(&plan, "any", keys::CAPACITY_TYPE), [(keys::SPOT, 40)].into());
    for node in &plan.new_nodes {
        let wanted = if node.market[keys::CAPACITY_TYPE] == keys::SPOT { 16 } else { 6 };
        assert_eq!(node.instance_types.len(), wanted);
    }
}

#[test]
fn a_type_is_filled_only_as_far_as_its_fallbacks_go() {
    let mut fixture = Fixture::new();
    let mut types: Vec<_> =
        (0..6).map(|rank| instance_type(&format!("m{rank}"), 16, 64, 0.8 + f64::from(rank) * 0.01)).collect();
    types[0].allocatable.memory += 1 << 30;
    fixture.offer("default", types);
    fixture.pending("web", 130, needs(100, 1024));
    let plan = fixture.full_plan();
    assert_eq!(plan.new_nodes.iter().map(|node| node.instance_types.len()).collect::<Vec<_>>(), [6, 6, 6]);
}

#[test]
fn the_size_cap_follows_the_pool_and_can_be_set() {
    let largest = |replicas, size_cap| {
        let mut fixture = Fixture::new();
        fixture.options.size_cap = size_cap;
        fixture.pending("web", replicas, needs(1000, 2048));
        cpus(&fixture.full_plan()).into_iter().max()
    };
    assert_eq!(largest(200, SizeCap::Auto), Some(16));
    assert_eq!(largest(700, SizeCap::Auto), Some(32));
    assert_eq!(largest(5000, SizeCap::Auto), Some(64));
    assert_eq!(largest(5000, SizeCap::Cpus(8)), Some(8));
}

#[test]
fn the_size_cap_yields_to_a_large_pod_and_to_a_pool_of_large_types() {
    let mut fixture = Fixture::new();
    fixture.options.size_cap = SizeCap::Cpus(8);
    fixture.pending("big", 1, needs(1000, 200 << 10));
    assert_eq!(bought(&fixture.full_plan()), ["r0-32"]);

    let mut fixture = Fixture::new();
    require(fixture.pool("default"), one_of(CPUS, &["64", "128"]), None);
    fixture.pending("web", 126, needs(1000, 1024));
    assert_eq!(bought(&fixture.full_plan()), ["c0-64"; 2]);
}

#[test]
fn what_is_out_of_stock_is_passed_over() {
    let mut fixture = Fixture::new();
    fixture.pending("web", 1, needs(1000, 1024));
    let key = |zone: &str| OfferingKey {
        instance_type: "c0-2".into(),
        zone: zone.into(),
        capacity_type: keys::ON_DEMAND.into(),
    };
    fixture.options.out_of_stock = [key("a"), key("b")].into();
    let plan = fixture.full_plan();
    assert_eq!((bought(&plan), plan.new_nodes[0].market[keys::ZONE].as_str()), (vec!["c0-2"], "c"));
    fixture.options.out_of_stock.insert(key("c"));
    assert_eq!(bought(&fixture.full_plan()), ["c1-2"]);
}

#[test]
fn nodes_that_could_go_anywhere_are_spread_over_the_zones() {
    let mut fixture = Fixture::new();
    fixture.options.size_cap = SizeCap::Cpus(4);
    fixture.pending("web", 300, needs(3900, 4096));
    let plan = fixture.full_plan();
    let zones = by_label(&plan, "web", keys::ZONE);
    assert!(zones.values().all(|nodes| (95..=105).contains(nodes)), "{zones:?}");
}

#[test]
fn a_node_goes_to_the_partition_with_fewest() {
    let in_partition = |number| {
        let labels = labels(&[(keys::ZONE, "a"), (keys::CAPACITY_TYPE, keys::ON_DEMAND), (RACK, number)]);
        Offering { labels: labels.into(), ..offering("a", keys::ON_DEMAND, 0.1) }
    };
    let mut fixture = Fixture::new();
    fixture.use_example_provider("default");
    let offerings = ["1", "2", "3"].map(in_partition).into();
    fixture.offer("default", vec![InstanceType { offerings, ..instance_type("m", 4, 16, 0.1) }]);
    for number in ["1", "3"] {
        fixture.node(number, "a", 0, |node| node.meta.labels.extend(labels(&[(RACK, number)])));
    }
    fixture.pending("web", 1, needs(1000, 1024));
    assert_eq!(fixture.full_plan().new_nodes[0].market[RACK], "2");
}

#[test]
fn each_type_is_charged_for_its_own_daemons() {
    let on = |cpus: &[&str]| NodeTerm { labels: vec![one_of(CPUS, cpus)], names: Vec::new() };
    let mut fixture = Fixture::new();
    fixture.daemon("small", SchedulingSpec { nodes: NodeFilter(vec![on(&["2", "4"])]), ..needs(200, 0) });
    fixture.daemon("large", SchedulingSpec { nodes: NodeFilter(vec![on(&["8", "16"])]), ..needs(3000, 0) });
    fixture.pending("web", 1, needs(1700, 1024));
    let plan = fixture.full_plan();
    assert_eq!((bought(&plan), plan.new_nodes[0].requests.cpu), (vec!["c0-2"], 1900));

    // Either of two terms is enough to be charged.
    for (millicores, expected) in [(1700, "c0-4"), (3600, "c0-8")] {
        let mut fixture = Fixture::new();
        fixture.daemon("either", SchedulingSpec { nodes: NodeFilter(vec![on(&["2"]), on(&["4"])]), ..needs(500, 0) });
        fixture.pending("web", 1, needs(millicores, 1024));
        assert_eq!(bought(&fixture.full_plan()), [expected]);
    }
}

#[test]
fn a_reservation_is_used_up_first_and_never_overdrawn() {
    let mut types = instance_types();
    let reserved = types.iter_mut().find(|each| each.name == "m3-8").unwrap();
    reserved.offerings.push(Offering { reserved: Some(3), ..offering("b", keys::RESERVED, 1e-8) });
    let mut fixture = Fixture::new();
    fixture.pool("default").template.requirements.clear();
    fixture.offer("default", types);
    fixture.in_flight("taken", "b", 0, |claim| {
        claim.meta.labels.extend(labels(&[(keys::CAPACITY_TYPE, keys::RESERVED), (keys::INSTANCE_TYPE, "m3-8")]));
    });
    fixture.pending("web", 10, needs(3900, 1024));
    assert_eq!(
        by_label(&fixture.full_plan(), "web", keys::CAPACITY_TYPE),
        [(keys::RESERVED, 4), (keys::SPOT, 6)].into()
    );
    fixture.options.use_reservations = false;
    assert_eq!(by_label(&fixture.full_plan(), "web", keys::CAPACITY_TYPE), [(keys::SPOT, 10)].into());
}

#[test]
fn gpus_are_bought_only_for_pods_that_ask() {
    let mut types = instance_types();
    let mut gpu = instance_type("g", 16, 64, 3.0);
    gpu.allocatable.set("nvidia.com/gpu", 2);
    types.push(gpu);
    let mut fixture = Fixture::new();
    fixture.offer("default", types);
    let mut training = needs(1000, 1024);
    training.requests.set("nvidia.com/gpu", 1);
    fixture.pending("training", 4, training);
    fixture.pending("web", 100, needs(1000, 2048));
    assert_eq!(bought(&fixture.full_plan()).iter().filter(|name| **name == "g-16").count(), 2);
}

#[test]
fn an_alias_of_the_zone_counts_only_for_the_provider_that_has_it() {
    let mut fixture = Fixture::new();
    let nodes = NodeFilter(vec![NodeTerm { labels: vec![one_of(DISK_ZONE, &["b"])], names: Vec::new() }]);
    fixture.pending("db", 1, SchedulingSpec { nodes, ..needs(1000, 1024) });
    assert_eq!(fixture.plan().new_nodes.len(), 0);
    fixture.use_example_provider("default");
    assert_eq!(fixture.full_plan().new_nodes[0].market[keys::ZONE], "b");
}
