//! Times the solver on generated workloads: `cargo bench -p dovetail-solver`. Each figure is the best of three runs.

#[path = "../tests/solver/fixture.rs"]
pub mod fixture;

use std::hint::black_box;
use std::time::Instant;

use dovetail_model::*;
use dovetail_solver::{ConsolidationParams, repack, solve};
use fixture::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn main() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for pods in [1000, 10_000, 100_000] {
        let mut fixture = services(pods, rng);
        time_solve(&format!("{pods} pods of services"), &fixture);
        run_pending(&mut fixture);
        let leaving: Vec<_> = fixture.cluster.pods().keys().filter(|_| rng.random_bool(0.55)).cloned().collect();
        leaving.iter().for_each(|pod| drop(fixture.cluster.remove_pod(pod)));
        let candidates = fixture.candidates();
        time("  repacking after 55% have gone", || {
            repack(&fixture.cluster, &candidates, &ConsolidationParams::default(), &fixture.options).moves
        });
    }

    let mut fixture = Fixture::new();
    for app in (0..10_000).map(|index| format!("app{index}")) {
        let millicores = rng.random_range(50..4000);
        fixture.pending(
            &app,
            1,
            with_rule(needs(millicores, rng.random_range(millicores / 2..millicores * 8)), &app, rng),
        );
    }
    time_solve("10000 pods that are all different", &fixture);

    let mut fixture = services(10_000, rng);
    fixture.pool("default").template.requirements.clear();
    fixture.offer("default", wide_catalog(rng));
    time_solve("10000 pods, 1300 types, spot and on-demand", &fixture);

    let mut fixture = services(150_000, rng);
    fixture.options.size_cap = dovetail_solver::SizeCap::Cpus(32);
    run_pending(&mut fixture);
    fixture.pending("late", 1, SchedulingSpec { spread: vec![spread(keys::ZONE, "late")], ..needs(20_000, 1024) });
    time_solve(&format!("1 pod among 150000 on {} nodes", fixture.cluster.nodes().len()), &fixture);
}

fn services(pods: usize, rng: &mut ChaCha8Rng) -> Fixture {
    let mut fixture = Fixture::new();
    while let Some(left @ 1..) = pods.checked_sub(fixture.cluster.pods().len()) {
        let app = format!("app{left}");
        let millicores = [100, 250, 500, 500, 1000, 1000, 2000, 3000][rng.random_range(0..8)];
        let needs = with_rule(needs(millicores, millicores << rng.random_range(0..4)), &app, rng);
        fixture.pending(&app, rng.random_range(2..20).min(left), needs);
    }
    fixture
}

/// Four workloads in ten spread over zones, and one keeps its pods apart.
fn with_rule(mut needs: SchedulingSpec, app: &str, rng: &mut ChaCha8Rng) -> SchedulingSpec {
    match rng.random_range(0..10) {
        0 => needs.anti_affinity.push(term(keys::HOSTNAME, app)),
        1..5 => needs.spread.push(spread(keys::ZONE, app)),
        _ => {}
    }
    needs
}

/// As many types as EC2 has, each with its own spot price in each zone.
fn wide_catalog(rng: &mut ChaCha8Rng) -> Vec<InstanceType> {
    let mut draw = |index: i64| {
        let (cpus, per_cpu) = (2 << (index % 7), 2 << (index / 7 % 3));
        let dollars = cpus as f64 * (0.03 + 0.005 * per_cpu as f64) * rng.random_range(1.0..1.6);
        let mut drawn = instance_type(&format!("f{}", index / 7), cpus, cpus * per_cpu, dollars);
        for offering in drawn.offerings.iter_mut().filter(|each| each.labels[keys::CAPACITY_TYPE] == keys::SPOT) {
            offering.price = Price::from_dollars(dollars * rng.random_range(0.3..0.6));
        }
        drawn
    };
    (0..1300).map(&mut draw).collect()
}

fn run_pending(fixture: &mut Fixture) {
    let plan = fixture.full_plan();
    fixture.launch(&plan).iter().for_each(|(pod, node)| fixture.bind(pod, node));
}

fn time_solve(title: &str, fixture: &Fixture) {
    let pods = fixture.waiting();
    time(title, || solve(&fixture.cluster, &pods, &fixture.options));
}

#[expect(clippy::disallowed_methods, reason = "a benchmark needs a clock")]
fn time<T>(title: &str, work: impl Fn() -> T) {
    let run = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    println!("{title:48} {:8.1} ms", (0..3).map(run).fold(f64::MAX, f64::min) * 1000.0);
}
