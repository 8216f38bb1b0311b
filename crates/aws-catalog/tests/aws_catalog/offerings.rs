use std::collections::BTreeSet;

use dovetail_aws_catalog::{PlacementGroup, Reservation, Strategy, keys};
use dovetail_model::{LabelSource, Labels, Offering, Price, keys as core};

use crate::scene::Scene;

const A: &str = "eu-west-1a";
const B: &str = "eu-west-1b";

/// The offering of an m5.large node that has these labels.
fn offering(scene: &Scene, zone: &str, capacity_type: &str, more: &[(&str, &str)]) -> Option<Offering> {
    let id = if zone == A { "euw1-az3" } else { "euw1-az1" };
    let labels = [
        (core::INSTANCE_TYPE, "m5.large"),
        (core::ZONE, zone),
        (keys::ZONE_ID, id),
        (core::CAPACITY_TYPE, capacity_type),
    ];
    let labels: Labels = labels.iter().chain(more).map(|&(key, value)| (key.into(), value.into())).collect();
    scene.catalog(&["m5.large"]).offering_of(&labels).cloned()
}

fn terms(offering: Option<Offering>) -> Option<(f64, bool)> {
    offering.map(|offering| (offering.price.per_hour(), offering.available))
}

#[test]
fn spot_is_assumed_until_its_prices_are_known_and_then_goes_by_zone() {
    let mut scene = Scene::new("AL2023", "");
    assert_eq!(terms(offering(&scene, A, core::ON_DEMAND, &[])), Some((0.096, true)));
    assert_eq!(terms(offering(&scene, B, core::SPOT, &[])), Some((0.0672, true)));

    scene.prices.spot = Some([("m5.large".into(), [(A.into(), Price::from_dollars(0.03))].into())].into());
    assert_eq!(terms(offering(&scene, A, core::SPOT, &[])), Some((0.03, true)));
    let unpriced = offering(&scene, B, core::SPOT, &[]).unwrap();
    assert_eq!((unpriced.available, unpriced.awaits_price), (false, true));
}

#[test]
fn a_price_of_zero_is_no_price() {
    let mut scene = Scene::new("AL2023", "");
    scene.prices.on_demand.insert("m5.large".into(), Price::ZERO);
    assert!(scene.instance_type("m5.large").offerings.iter().all(|each| !each.available && each.awaits_price));
}

#[test]
fn a_zone_that_is_turned_off_keeps_its_prices_and_no_overlay_opens_it() {
    let mut scene = Scene::new("AL2023", "");
    scene.zones[0].turned_off = true;
    assert_eq!(terms(offering(&scene, A, core::ON_DEMAND, &[])), Some((0.096, false)));
    assert_eq!(terms(offering(&scene, B, core::ON_DEMAND, &[])), Some((0.096, true)));
    scene.prices.on_demand.clear();
    assert!(!offering(&scene, A, core::ON_DEMAND, &[]).unwrap().awaits_price);
}

#[test]
fn a_type_is_sold_only_where_and_how_ec2_sells_it() {
    let mut scene = Scene::new("AL2023", "");
    assert!(
        scene
            .instance_type("hpc7g.4xlarge")
            .offerings
            .iter()
            .all(|each| each.labels[core::CAPACITY_TYPE] != core::SPOT)
    );
    scene.zones[0].offered = Some(BTreeSet::new());
    scene.zones[1].offered = Some(["m5.large".into()].into());
    assert_eq!(offering(&scene, A, core::ON_DEMAND, &[]), None);
    assert_eq!(scene.offered(&["c5.large", "m5.large"]), ["m5.large"]);
}

#[test]
fn dedicated_nodes_cost_more_and_those_with_no_tenancy_label_still_have_a_price() {
    let scene = Scene::new("AL2023", "");
    let price = |more: &[_]| offering(&scene, A, core::ON_DEMAND, more).unwrap().price.per_hour();
    assert_eq!(
        [price(&[]), price(&[(keys::TENANCY, "default")]), price(&[(keys::TENANCY, "dedicated")])],
        [0.096, 0.096, 0.1056]
    );
}

#[test]
fn reservations_cost_next_to_nothing_and_hold_so_many() {
    let mut scene = Scene::new("AL2023", "");
    let reservation = Reservation {
        id: "cr-1".into(),
        instance_type: "m5.large".into(),
        zone: A.into(),
        kind: "default".into(),
        places: 3,
        ..Reservation::default()
    };
    let labels = [
        (keys::RESERVATION_ID, "cr-1"),
        (keys::RESERVATION_TYPE, "default"),
        (keys::RESERVATION_INTERRUPTIBLE, "false"),
    ];
    scene.reservations = vec![reservation.clone()];
    let found = offering(&scene, A, core::RESERVED, &labels).unwrap();
    assert_eq!((found.price.per_hour(), found.available, found.reserved), (1e-8, true, Some(3)));
    assert_eq!(offering(&scene, B, core::RESERVED, &labels), None);
    assert!(scene.instance_type("c5.large").offerings.iter().all(|each| each.reserved.is_none()));

    scene.reservations = vec![Reservation { dedicated: true, ..reservation.clone() }];
    let m5 = scene.instance_type("m5.large");
    let dedicated = m5.offerings.iter().find(|each| each.reserved.is_some()).unwrap();
    assert_eq!(dedicated.labels.label(keys::TENANCY), Some(keys::DEDICATED_TENANCY));

    for closed in [Reservation { expiring: true, ..reservation.clone() }, Reservation { places: 0, ..reservation }] {
        scene.reservations = vec![closed];
        assert!(!offering(&scene, A, core::RESERVED, &labels).unwrap().available);
    }
}

#[test]
fn each_partition_is_an_offering() {
    let mut scene = Scene::new("AL2023", "");
    for (strategy, expected) in [(Strategy::Partition, &[Some("1"), Some("2")][..]), (Strategy::Spread, &[None])] {
        scene.placement_group = Some(PlacementGroup { id: "pg-1".into(), strategy, partitions: 2 });
        let m5 = scene.instance_type("m5.large");
        let partitions: BTreeSet<_> =
            m5.offerings.iter().map(|each| each.labels.label(keys::PLACEMENT_GROUP_PARTITION)).collect();
        assert_eq!(Vec::from_iter(partitions), expected);
        assert_eq!(m5.labels.label(keys::PLACEMENT_GROUP_ID), Some("pg-1"));
    }
}
