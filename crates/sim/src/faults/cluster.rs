//! A small cluster in which every pod can be placed.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::*;
use dovetail_state::{GatedKinds, Index, ModelObject, PdbSpec, Scope};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::Setup;

pub(super) const ZONES: [&str; 3] = ["a", "b", "c"];
pub(super) const MOST_REPLICAS: usize = 12;
const GIB: i64 = 1 << 30;

#[derive(Clone)]
pub(super) struct Draft {
    pub(super) pool: Pool,
    objects: Vec<ModelObject>,
    tolerances: BTreeMap<ObjectId, PdbSpec>,
}

impl Draft {
    pub(super) fn draw(rng: &mut impl RngExt) -> Self {
        let mut draft = Self { pool: pool(rng), objects: Vec::new(), tolerances: BTreeMap::new() };
        if rng.random_bool(0.7) {
            let tolerates_all = Toleration { key: None, value: None, effect: None };
            let tolerations = Vec::from_iter(rng.random_bool(0.5).then_some(tolerates_all));
            let needs = Arc::new(SchedulingSpec {
                requests: Resources::new(100, GIB / 8, 1),
                tolerations,
                ..SchedulingSpec::default()
            });
            draft.objects.push(ModelObject::Daemon(Daemon {
                id: ObjectId::new("system", "agent"),
                needs,
                ..Daemon::default()
            }));
        }
        draft.objects.push(foreign_node().into());
        for app in 0..rng.random_range(2..6) {
            draft.add_app(&format!("app{app}"), rng);
        }
        draft
    }

    fn add_app(&mut self, name: &str, rng: &mut impl RngExt) {
        let selector = Selector::AllOf(vec![Requirement::equals("app", name)]);
        let requests = Resources::new(rng.random_range(1..30) * 100, rng.random_range(1..16) * GIB / 4, 1);
        let mut needs = SchedulingSpec { requests, ..SchedulingSpec::default() };
        match rng.random_range(0..6) {
            0 => needs.spread.push(Spread {
                key: keys::ZONE.into(),
                selector: selector.clone(),
                max_skew: 1,
                min_domains: 1,
                honors_affinity: true,
                honors_taints: false,
            }),
            1 => needs.anti_affinity.push(AffinityTerm {
                key: keys::HOSTNAME.into(),
                selector: selector.clone(),
                namespaces: vec!["default".into()],
                namespace_selector: Selector::Nothing,
            }),
            _ => {}
        }
        let kind = if rng.random_bool(0.2) { "StatefulSet" } else { "ReplicaSet" };
        let pod = Pod {
            labels: Arc::new([("app".into(), name.into())].into()),
            needs: Arc::new(needs),
            owner: Some(Owner { kind: kind.into(), name: name.into() }),
            grace_period: SignedDuration::from_secs(30),
            do_not_disrupt: if rng.random_bool(0.15) { DoNotDisrupt::Always } else { DoNotDisrupt::Unset },
            ..Pod::default()
        };
        let pods = (0..rng.random_range(1..=MOST_REPLICAS))
            .map(|it| Pod { id: ObjectId::new("default", format!("{name}-{it}")), ..pod.clone() });
        self.objects.extend(pods.map(ModelObject::from));
        if rng.random_bool(0.4) {
            let id = ObjectId::new("default", name);
            self.objects.push(ModelObject::PodBudget(PodBudget { id: id.clone(), selector, ..PodBudget::default() }));
            self.tolerances.insert(id, PdbSpec::of_unavailable(rng.random_range(1..3)));
        }
    }

    pub(super) fn setup(&self) -> Arc<Setup> {
        let mut index =
            Index::new(Scope { class_kinds: vec![dovetail_kwok::CLASS_KIND], gated: GatedKinds::default() });
        let class = Class { meta: Meta { name: "default".into(), ..Meta::default() }, ..Class::default() };
        let definitions = [ModelObject::Class(self.pool.template.class.clone(), class), self.pool.clone().into()];
        for object in definitions.into_iter().chain(self.objects.clone()) {
            index.apply_model_object(object, "", 0);
        }
        index.set_catalog(self.pool.template.class.clone(), Arc::new(catalog()));
        Arc::new(Setup::new(index, self.tolerances.clone()))
    }
}

fn pool(rng: &mut impl RngExt) -> Pool {
    let sizes = [BudgetSize::Nodes(1), BudgetSize::Nodes(2), BudgetSize::Percent(10), BudgetSize::Percent(50)];
    let limits = [(keys::NODES, MOST_REPLICAS as i64 + 4), (keys::CPU, 260_000)];
    Pool {
        meta: Meta { name: "default".into(), generation: 1, ..Meta::default() },
        template: Template { class: dovetail_kwok::CLASS_KIND.named("default"), ..Template::default() },
        template_hash: "1".into(),
        limits: limits.into_iter().filter(|_| rng.random_bool(0.5)).map(|(it, limit)| (it.into(), limit)).collect(),
        disruption: Disruption {
            consolidate_after: Some(SignedDuration::from_secs(rng.random_range(0..3) * 30)),
            budgets: Vec::from_iter(sizes.choose(rng).map(|size| Budget { size: *size, reasons: None, window: None })),
            ..Disruption::default()
        },
        ..Pool::default()
    }
}

fn catalog() -> Catalog {
    let instance_type = |cpus: i64| {
        let name = Name::from(format!("t{cpus}"));
        let offering = |zone: &str, (bought, share): (&str, f64)| Offering {
            labels: Arc::new([(keys::ZONE.into(), zone.into()), (keys::CAPACITY_TYPE.into(), bought.into())].into()),
            price: Price::from_dollars(0.04 * cpus as f64 * share),
            available: true,
            ..Offering::default()
        };
        InstanceType {
            labels: [(keys::INSTANCE_TYPE.into(), name.clone())].into(),
            name,
            capacity: Resources::new(cpus * 1000, cpus * 4 * GIB, 110),
            allocatable: Resources::new(cpus * 1000 - 100, cpus * 4 * GIB - GIB, 110),
            offerings: ZONES
                .iter()
                .flat_map(|zone| [(keys::ON_DEMAND, 1.0), (keys::SPOT, 0.4)].map(|it| offering(zone, it)))
                .collect(),
            capacity_overlaid: false,
        }
    };
    Catalog::new([2, 4, 8, 16].map(instance_type).into(), &[])
}

/// Of a node group: pods may use it, and nothing may be done to it.
fn foreign_node() -> Node {
    let (reason, message, since) = Default::default();
    let ready =
        Condition { kind: "Ready".into(), status: Some(true), reason, message, since, observed_generation: None };
    let labels = [(keys::HOSTNAME.into(), "foreign".into()), (keys::ZONE.into(), ZONES[0].into())].into();
    Node {
        meta: Meta { name: "foreign".into(), labels, ..Meta::default() },
        provider_id: Some("sim:///foreign".into()),
        capacity: Resources::new(2000, 8 * GIB, 110),
        allocatable: Resources::new(2000, 8 * GIB, 110),
        conditions: Conditions(vec![ready]),
        ..Node::default()
    }
}
