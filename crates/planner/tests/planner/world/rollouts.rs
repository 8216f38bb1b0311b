//! Fleets that drift, and what tests ask about their replacement.

use std::sync::Arc;

use dovetail_model::*;
use dovetail_planner::{Cause, DecisionKind, Halt, Rollout};

use super::{World, budget, labels, pod};

impl World {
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
        world.deploy("web", 2 * nodes, Pod { labels: Arc::new(labels(&[("app", "web")])), ..pod(3900) });
        world.run(40);
        assert!(world.is_at_rest());
        assert_eq!(world.fleet(), vec!["large"; nodes]);
        world.forget();
        world
    }

    pub(crate) fn forget(&mut self) {
        self.writes.clear();
        self.decisions.clear();
        self.launches.clear();
    }

    pub(crate) fn set_budget(&mut self, nodes: u32) {
        self.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(nodes))]);
    }

    /// Edits the pool's template, so that its new nodes have this label `image`.
    pub(crate) fn set_image(&mut self, image: &str) {
        self.edit_pool(|pool| {
            pool.template.labels.insert("image".into(), image.into());
            pool.template_hash = image.into();
        });
    }

    pub(crate) fn nodes_with_image(&self, image: &str) -> usize {
        self.cluster.nodes().values().filter(|node| node.meta.labels.label("image") == Some(image)).count()
    }

    pub(crate) fn has_rolled_to(&self, image: &str) -> bool {
        self.nodes_with_image(image) == self.instances.len() && self.is_at_rest()
    }

    /// Edits the one policy, which selects every pool.
    pub(crate) fn edit_policy(&mut self, edit: impl FnOnce(&mut Policy)) {
        let fresh = Policy { meta: self.meta("brake"), selector: Selector::AllOf(Vec::new()), ..Policy::default() };
        edit(self.cluster.policies.entry("brake".into()).or_insert(fresh));
        self.touch(Kind::DisruptionPolicy, "brake");
    }

    pub(crate) fn rollout(&self) -> Option<Rollout> {
        Rollout::of(&self.cluster, self.pool())
    }

    pub(crate) fn halt(&self) -> Option<Halt> {
        self.rollout()?.halt().cloned()
    }

    pub(crate) fn removed(&self, why: Cause) -> usize {
        self.removals().into_iter().filter(|each| *each == why).count()
    }

    /// Whether the event of an outdated node that stays has these words.
    pub(crate) fn says_it_stays(&self, words: &str) -> bool {
        self.count_notices(|what| matches!(what, DecisionKind::NotReplaced { why, .. } if why.contains(words))) > 0
    }

    pub(crate) fn ready_pods(&self) -> usize {
        self.cluster.pods().values().filter(|pod| pod.ready && pod.deleting.is_none() && !pod.is_daemon()).count()
    }
}
