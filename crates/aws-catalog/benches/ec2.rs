//! Times the solver over all of EC2's types: `cargo bench -p dovetail-aws-catalog`. Each figure is the best of five runs.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use dovetail_api::ec2::Spec;
use dovetail_aws_catalog::{Inputs, Prices, Settings, Snapshot, Zone, build};
use dovetail_model::{
    AffinityTerm, ClassRef, Cluster, Meta, ObjectId, Pod, Pool, Price, Requirement, Resources, SchedulingSpec,
};
use dovetail_model::{Labels, Selector, Spread, keys};
use dovetail_solver::{Options, solve};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const PODS: usize = 10_000;
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

fn main() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let snapshot = Snapshot::built_in();
    let inputs = Inputs {
        types: &snapshot.types,
        spec: &Spec { ami_family: Some("Bottlerocket".into()), ..Spec::default() },
        settings: Settings::default(),
        region: &snapshot.region,
        zones: &ZONES.map(|name| Zone { name: name.into(), ..Zone::default() }),
        images: None,
        prices: &with_spot_prices(snapshot.prices(), rng),
        reservations: &[],
        placement_group: None,
    };
    let catalog = time("building the catalog", || build(&inputs)).expect("the spec is valid");
    let title = format!("{PODS} pods, {} types, spot and on-demand", catalog.types().len());

    let mut cluster = Cluster::default();
    cluster.classes.entry(ClassRef::default()).or_default();
    cluster.catalogs.insert("default".into(), Arc::new(catalog));
    cluster
        .pools
        .insert("default".into(), Pool { meta: Meta { name: "default".into(), ..Meta::default() }, ..Pool::default() });
    while let Some(left @ 1..) = PODS.checked_sub(cluster.pods().len()) {
        add_service(&mut cluster, &format!("app{left}"), rng.random_range(2..20).min(left), rng);
    }
    let pods: Vec<_> = cluster.unbound_pods().cloned().collect();
    let plan = time(&title, || solve(&cluster, &pods, &Options::default()));
    assert_eq!(plan.placements.len(), PODS, "a plan that leaves pods out is not worth timing");
    println!("  {} nodes at {}", plan.new_nodes.len(), plan.price());
}

/// Each type gets its own discount in each zone.
fn with_spot_prices(prices: Prices, rng: &mut ChaCha8Rng) -> Prices {
    let mut by_zone = |price: Price| {
        ZONES.map(|zone| (zone.into(), Price::from_dollars(price.per_hour() * rng.random_range(0.3..0.6)))).into()
    };
    let spot = prices.on_demand.iter().map(|(name, price)| (name.clone(), by_zone(*price))).collect();
    Prices { spot: Some(spot), ..prices }
}

/// Four services in ten spread over zones, one keeps its pods apart, and one in five refuses spot.
fn add_service(cluster: &mut Cluster, app: &str, replicas: usize, rng: &mut ChaCha8Rng) {
    let millicores: i64 = [100, 250, 500, 500, 1000, 1000, 2000, 3000][rng.random_range(0..8)];
    let requests = Resources::new(millicores, millicores << rng.random_range(20..24), 1);
    let mut needs = SchedulingSpec { requests, ..SchedulingSpec::default() };
    let selector = Selector::AllOf(vec![Requirement::equals("app", app)]);
    match rng.random_range(0..10) {
        0 => needs.anti_affinity.push(AffinityTerm {
            key: keys::HOSTNAME.into(),
            selector,
            namespaces: vec!["default".into()],
            namespace_selector: Selector::Nothing,
        }),
        1..5 => needs.spread.push(Spread {
            key: keys::ZONE.into(),
            selector,
            max_skew: 1,
            min_domains: 1,
            honors_affinity: true,
            honors_taints: false,
        }),
        _ => {}
    }
    if rng.random_bool(0.2) {
        needs.nodes.0[0].labels.push(Requirement::equals(keys::CAPACITY_TYPE, keys::ON_DEMAND));
    }
    let (labels, needs) = (Arc::new(Labels::from([("app".into(), app.into())])), Arc::new(needs));
    for index in 0..replicas {
        let id = ObjectId::new("default", format!("{app}-{index}"));
        cluster.insert_pod(Pod {
            id,
            labels: labels.clone(),
            needs: needs.clone(),
            unschedulable: true,
            ..Pod::default()
        });
    }
}

#[expect(clippy::disallowed_methods, reason = "a benchmark needs a clock")]
fn time<T>(title: &str, work: impl Fn() -> T) -> T {
    let run = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    println!("{title:48} {:8.1} ms", (0..5).map(run).fold(f64::MAX, f64::min) * 1000.0);
    work()
}
