//! Clusters that many tests start from.

use std::sync::Arc;

use dovetail_model::*;

use super::{World, budget, labelled, pod};

impl World {
    /// One small node, which runs the one pod of `web`.
    pub(crate) fn running() -> Self {
        let mut world = Self::new();
        world.deploy("web", 1, pod(500));
        world.run_until(20, Self::is_at_rest);
        world
    }

    /// Large nodes with two small pods of `web` each. Consolidation has just been turned on, with no budget.
    pub(crate) fn oversized(nodes: usize) -> Self {
        let mut world = Self::new();
        world.edit_pool(|pool| pool.disruption.consolidate_after = None);
        world.fill_sparsely("web", nodes, pod(500));
        world.edit_pool(|pool| {
            pool.disruption.consolidate_after = Some(SignedDuration::ZERO);
            pool.disruption.budgets = vec![budget(BudgetSize::Percent(100))];
        });
        world
    }

    /// Leaves two replicas on each of these many new large nodes, and forgets how they got there.
    pub(crate) fn fill_sparsely(&mut self, name: &str, nodes: usize, template: Pod) {
        let requests = pod(7000).needs.requests.clone();
        let needs = SchedulingSpec { requests, ..SchedulingSpec::clone(&template.needs) };
        self.deploy("filler", nodes, Pod { needs: Arc::new(needs), ..pod(1) });
        self.run(30);
        self.deploy(name, 2 * nodes, labelled(name, template));
        self.run(1);
        self.scale("filler", 0);
        self.run(30);
        assert!(self.is_at_rest());
        self.forget();
    }

    /// One large node with only the pods that `add` creates, in a pool that does not consolidate yet and has no budget.
    pub(crate) fn roomy(add: impl FnOnce(&mut Self)) -> Self {
        let mut world = Self::new();
        world.edit_pool(|pool| {
            pool.disruption.consolidate_after = None;
            pool.disruption.budgets = vec![budget(BudgetSize::Percent(100))];
        });
        world.deploy("filler", 1, pod(6000));
        world.run(30);
        add(&mut world);
        world.run(1);
        world.scale("filler", 0);
        world.run(30);
        assert_eq!(world.fleet(), ["large"]);
        world.forget();
        world
    }

    /// Large nodes that two pods of `web` each fill, in a pool that does not consolidate and has no budget.
    pub(crate) fn full(nodes: usize) -> Self {
        Self::full_with(nodes, |_| {})
    }

    pub(crate) fn full_with(nodes: usize, edit: impl FnOnce(&mut Pool)) -> Self {
        let mut world = Self::new();
        world.edit_pool(|pool| {
            pool.disruption.consolidate_after = None;
            pool.disruption.budgets = vec![budget(BudgetSize::Percent(100))];
            edit(pool);
        });
        world.deploy("web", 2 * nodes, labelled("web", pod(3900)));
        world.run(40);
        assert!(world.is_at_rest());
        assert_eq!(world.fleet(), vec!["large"; nodes]);
        world.forget();
        world
    }
}

impl World {
    /// Small nodes with one pod of `web` each, which leaves a quarter of them unused. Larger types are allowed by now.
    pub(crate) fn fragmented(nodes: usize) -> Self {
        let mut world = Self::new();
        let requirement = Requirement::equals(keys::INSTANCE_TYPE, "small");
        world.edit_pool(|pool| pool.template.requirements = vec![PoolRequirement { requirement, min_values: None }]);
        world.deploy("web", nodes, pod(1500));
        world.run_until(60, Self::is_at_rest);
        world.edit_pool(|pool| pool.template.requirements.clear());
        world.forget();
        world
    }
}
