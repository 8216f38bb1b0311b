//! Seeded clusters that mix every kind of rule.

use dovetail_model::*;
use dovetail_solver::{MinValuesPolicy, PreferencePolicy, solve};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::fixture::*;

const APPS: [&str; 6] = ["app0", "app1", "app2", "app3", "app4", "app5"];
const KEYS: [&str; 6] = [keys::HOSTNAME, keys::HOSTNAME, keys::ZONE, keys::ZONE, keys::CAPACITY_TYPE, "rack"];

pub(crate) struct Generator(pub(crate) ChaCha8Rng);

impl Generator {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *items.choose(&mut self.0).unwrap()
    }

    fn maybe<T>(&mut self, chance: f64, make: impl FnOnce(&mut Self) -> T) -> Vec<T> {
        self.0.random_bool(chance).then(|| make(self)).into_iter().collect()
    }

    fn requirement(&mut self) -> Requirement {
        let (key, values): (_, &[&str]) = self.pick(&[
            (keys::ZONE, &ZONES[..]),
            (FAMILY, &["c0", "m1", "r2"]),
            ("rack", &["1", "2", "3"]),
            (CPUS, &["2", "8", "32"]),
        ]);
        let values: Vec<_> = (0..self.0.random_range(1..=2)).map(|_| self.pick(values)).collect();
        Requirement::new(key, self.pick(&[Operator::In, Operator::In, Operator::NotIn]), values)
    }

    fn node_term(&mut self) -> NodeTerm {
        NodeTerm { labels: self.maybe(0.3, Self::requirement), names: Vec::new() }
    }

    fn subject(&mut self, app: &'static str) -> &'static str {
        if self.0.random_bool(0.6) { app } else { self.pick(&APPS) }
    }

    fn term(&mut self, app: &'static str) -> AffinityTerm {
        term(self.pick(&KEYS), self.subject(app))
    }

    fn spread(&mut self, app: &'static str) -> Spread {
        Spread {
            max_skew: self.pick(&[1, 1, 2]),
            min_domains: self.pick(&[1, 1, 1, 3]),
            honors_affinity: self.0.random_bool(0.8),
            honors_taints: self.0.random_bool(0.2),
            ..spread(self.pick(&KEYS), self.subject(app))
        }
    }

    fn needs(&mut self, app: &'static str) -> SchedulingSpec {
        let preferences = Preferences {
            nodes: self.maybe(0.1, |generator| Weighted { weight: 1, term: generator.node_term() }),
            affinity: self.maybe(0.05, |generator| Weighted { weight: 1, term: generator.term(app) }),
            anti_affinity: self.maybe(0.1, |generator| Weighted { weight: 1, term: generator.term(app) }),
            spread: self.maybe(0.1, |generator| generator.spread(app)),
        };
        SchedulingSpec {
            nodes: NodeFilter([vec![self.node_term()], self.maybe(0.1, Self::node_term)].concat()),
            tolerations: self.maybe(0.5, |_| Toleration::default()),
            host_ports: self.maybe(0.1, |generator| HostPort {
                port: generator.pick(&[80, 443]),
                protocol: "TCP".into(),
                address: None,
            }),
            spread: [
                self.maybe(0.4, |generator| generator.spread(app)),
                self.maybe(0.1, |generator| generator.spread(app)),
            ]
            .concat(),
            affinity: self.maybe(0.15, |generator| generator.term(app)),
            anti_affinity: self.maybe(0.2, |generator| generator.term(app)),
            preferences,
            ..needs(self.pick(&[100, 500, 1000, 3000, 9000]), self.pick(&[128, 1024, 4096, 20_000]))
        }
    }

    fn pools(&mut self, fixture: &mut Fixture) {
        for name in &["first", "second", "third"][..self.0.random_range(1..=3)] {
            let pool = fixture.pool(name);
            pool.weight = self.pick(&[0, 0, 10]);
            pool.template.requirements.truncate(self.pick(&[0, 1]));
            pool.template.taints = self.maybe(0.3, |generator| {
                Taint::new("team", "", generator.pick(&[Effect::NoSchedule, Effect::PreferNoSchedule]))
            });
            pool.limits.extend(
                self.maybe(0.3, |generator| generator.pick(&[(keys::CPU, 40_000), (keys::NODES, 4)]))
                    .into_iter()
                    .map(|(key, limit)| (key.into(), limit)),
            );
            for requirement in
                [self.maybe(0.4, Self::requirement), self.maybe(0.5, |_| one_of("rack", &["1", "2"]))].concat()
            {
                require(pool, requirement, self.pick(&[None, None, None, Some(2)]));
            }
        }
        for name in &["logs", "agent"][..self.0.random_range(0..=2)] {
            let SchedulingSpec { nodes, tolerations, host_ports, .. } = self.needs("app0");
            fixture.daemon(name, SchedulingSpec { nodes, tolerations, host_ports, ..needs(150, 200) });
        }
    }

    pub(crate) fn fixture(&mut self) -> Fixture {
        let mut fixture = Fixture::default();
        fixture.options.preferences =
            self.pick(&[PreferencePolicy::Respect, PreferencePolicy::Ignore, PreferencePolicy::Bounded { share: 0.2 }]);
        fixture.options.min_values = self.pick(&[MinValuesPolicy::Strict, MinValuesPolicy::BestEffort]);
        self.pools(&mut fixture);
        for index in 0..self.0.random_range(0..5) {
            let (name, zone, cpus, app) =
                (format!("old{index}"), self.pick(&ZONES), self.pick(&[2, 8, 16]), self.pick(&APPS));
            if self.0.random_bool(0.3) {
                fixture.in_flight(&name, zone, cpus, |_| {});
            } else {
                fixture.node(&name, zone, cpus, |node| {
                    node.meta
                        .labels
                        .extend(self.maybe(0.5, |generator| ("rack".into(), generator.pick(&["1", "3"]).into())))
                });
                fixture.running(app, &name, self.0.random_range(0..3), self.needs(app));
            }
        }
        for app in &APPS[..self.0.random_range(1..=APPS.len())] {
            fixture.pending(app, self.pick(&[1, 2, 5, 12]), self.needs(app));
        }
        fixture
    }
}

#[test]
fn every_plan_passes_the_audit_and_every_pod_left_out_has_a_reason() {
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..200 {
        println!("seed {seed}");
        let plan = Generator(ChaCha8Rng::seed_from_u64(seed)).fixture().plan();
        for Unplaced { reason, .. } in &plan.unplaced {
            let UnschedulableReason::Pools(verdicts) = reason else { panic!("{reason}") };
            assert!(verdicts.iter().all(|verdict| verdict.decisive().is_some()), "{reason}");
        }
        (placed, refused) = (placed + plan.placements.len(), refused + unplaced(&plan));
    }
    assert!(placed > refused && refused > 100, "{placed} placed and {refused} refused say little");
}

#[test]
fn the_order_of_the_pods_makes_no_difference() {
    for seed in 0..30 {
        let mut generator = Generator(ChaCha8Rng::seed_from_u64(seed));
        let fixture = generator.fixture();
        let mut pods = fixture.waiting();
        pods.shuffle(&mut generator.0);
        assert_eq!(solve(&fixture.cluster, &pods, &fixture.options), fixture.plan(), "seed {seed}");
    }
}
