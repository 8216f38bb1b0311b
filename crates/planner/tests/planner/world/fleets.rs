//! Fleets that are worth consolidating, and what tests ask about moves.

use std::sync::Arc;

use dovetail_model::*;
use dovetail_planner::{DecisionKind, Input, Request};

use super::{World, budget, labels, pod};

impl World {
    /// Large nodes with two small pods of `web` each. Consolidation has just been turned on, with no budget.
    pub(crate) fn oversized(nodes: usize) -> Self {
        let mut world = Self::new();
        world.edit_pool(|pool| pool.disruption.consolidate_after = None);
        world.strand("web", nodes, pod(500));
        world.edit_pool(|pool| {
            pool.disruption.consolidate_after = Some(SignedDuration::ZERO);
            pool.disruption.budgets = vec![budget(BudgetSize::Percent(100))];
        });
        world
    }

    /// Leaves two replicas on each of these many new large nodes, and forgets how they got there.
    pub(crate) fn strand(&mut self, name: &str, nodes: usize, template: Pod) {
        let needs =
            SchedulingSpec { requests: pod(7000).needs.requests.clone(), ..SchedulingSpec::clone(&template.needs) };
        self.deploy("ballast", nodes, Pod { needs: Arc::new(needs), ..pod(1) });
        self.run(30);
        self.deploy(name, 2 * nodes, Pod { labels: Arc::new(labels(&[("app", name)])), ..template });
        self.run(1);
        self.scale("ballast", 0);
        self.run(30);
        assert!(self.is_at_rest());
        self.writes.clear();
        self.decisions.clear();
        self.launches.clear();
    }

    /// A copy of the default pool, which only pods of the template that is returned can use.
    pub(crate) fn add_tainted_pool(&mut self, name: &str, millicpus: i64) -> Pod {
        let mut pool = Pool { meta: self.meta(name), ..self.pool().clone() };
        pool.template.taints = vec![Taint::new(name, "", Effect::NoSchedule)];
        self.cluster.pools.insert(name.into(), pool);
        self.cluster.catalogs.insert(name.into(), self.cluster.catalogs["default"].clone());
        self.restart();
        super::pod_with(millicpus, |needs| {
            needs.tolerations = vec![Toleration { key: Some(name.into()), ..Toleration::default() }];
            let labels = vec![Requirement::equals(keys::NODE_POOL, name)];
            needs.nodes = NodeFilter(vec![NodeTerm { labels, names: Vec::new() }]);
        })
    }

    pub(crate) fn set_price(&mut self, instance_type: &str, dollars: f64) {
        let catalog = &self.cluster.catalogs["default"];
        let mut types = catalog.types().to_vec();
        let offerings = types.iter_mut().filter(|each| each.name == instance_type).flat_map(|each| &mut each.offerings);
        offerings.for_each(|offering| offering.price = Price::from_dollars(dollars));
        self.cluster.catalogs.insert("default".into(), Arc::new(catalog.with_types(types)));
        self.view.catalogs = self.cluster.catalogs.clone();
        self.tell(Input::Changed(Change::Catalogs));
    }

    pub(crate) fn add_pod_budget(&mut self, name: &str, app: &str, disruptions_allowed: i32) {
        let (id, selector) = (ObjectId::new("default", name), Selector::AllOf(vec![Requirement::equals("app", app)]));
        self.unseen.insert(ObjectRef { kind: Kind::PodDisruptionBudget, id: id.clone() });
        self.cluster
            .pod_budgets
            .insert(id.clone(), PodBudget { id, selector, disruptions_allowed, ..PodBudget::default() });
    }

    /// A PodDisruptionBudget that follows the health of the workload.
    pub(crate) fn limit_evictions(&mut self, app: &str, max_unavailable: usize) {
        self.add_pod_budget(app, app, 0);
        self.tolerances.insert(app.into(), max_unavailable);
    }

    /// Only a read of the node's pods shows this one.
    pub(crate) fn bind_unwatched(&mut self, node: &Node, template: Pod) {
        let unseen = self.unseen.clone();
        self.create_pod("Job", "late", Pod { node: Some(node.meta.name.clone()), ..template });
        self.unseen = unseen;
    }

    pub(crate) fn fleet(&self) -> Vec<&str> {
        let mut types: Vec<_> = self.instances.values().map(|each| each.labels[keys::INSTANCE_TYPE].as_str()).collect();
        types.sort();
        types
    }

    pub(crate) fn evictions(&self) -> usize {
        self.count_writes(|write| matches!(write, Request::Evict { .. }))
    }

    pub(crate) fn moves(&self) -> usize {
        self.count_notices(|what| matches!(what, DecisionKind::MoveStarted { .. }))
    }

    /// Why each move was undone.
    pub(crate) fn undone(&self) -> Vec<&str> {
        let whats = self.decisions.iter().map(|decision| &decision.what);
        whats
            .filter_map(|what| if let DecisionKind::MoveUndone { why, .. } = what { Some(&**why) } else { None })
            .collect()
    }

    /// How many nodes count against budgets.
    pub(crate) fn disrupting(&self) -> usize {
        let conditions = self.cluster.claims().values().map(|claim| &claim.status.conditions);
        conditions.filter(|each| each.is_true("DisruptionReason") && !each.is_true("InstanceTerminating")).count()
    }

    /// No taint, record or spare node is left of any move.
    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        assert!(self.is_at_rest());
        assert_eq!((self.instances.len(), self.disrupting()), (self.cluster.nodes().len(), 0));
        for Machine { claim, node, .. } in self.cluster.machines() {
            let (claim, node) = (claim.unwrap(), node.unwrap());
            assert_eq!(node.taints, claim.spec.taints);
            assert!([&claim.meta, &node.meta].iter().all(|meta| !meta.annotations.contains_key(keys::MOVE)));
            assert!(self.cluster.pods_on(&node.meta.name).any(|pod| pod.is_movable()), "{} is spare", node.meta.name);
        }
    }
}
