//! Which PodDisruptionBudgets cover a pod.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use dovetail_model::{Cluster, Labels, Name, ObjectId, Phase, Pod, PodBudget};
use rustc_hash::FxHashMap;

/// PodDisruptionBudgets by namespace and a label that they require, for judging a whole cluster.
pub(crate) struct PdbIndex<'a> {
    by_label: BTreeMap<(&'a Name, &'a Name, &'a Name), Vec<&'a PodBudget>>,
    /// By namespace, the budgets whose selector requires no particular label value.
    others: BTreeMap<&'a Name, Vec<&'a PodBudget>>,
    /// A cache. Replicas share one copy of their labels.
    known: RefCell<FxHashMap<(&'a Name, *const Labels), Pdbs<'a>>>,
}

pub(crate) type Pdbs<'a> = Rc<[&'a PodBudget]>;

impl<'a> PdbIndex<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        let mut index = Self { by_label: BTreeMap::new(), others: BTreeMap::new(), known: RefCell::default() };
        for budget in cluster.pod_budgets.values() {
            let namespace = &budget.id.namespace;
            // Budgets often share a label, such as the release's, so each is indexed by its least common one.
            let crowd = |key, value| index.by_label.get(&(namespace, key, value)).map_or(0, Vec::len);
            let anchors = budget.selector.anchors();
            match anchors.min_by_key(|each| each.values.iter().map(|value| crowd(&each.key, value)).sum::<usize>()) {
                Some(anchor) => anchor.values.iter().for_each(|value| {
                    index.by_label.entry((namespace, &anchor.key, value)).or_default().push(budget);
                }),
                None => index.others.entry(namespace).or_default().push(budget),
            }
        }
        index
    }

    pub(crate) fn pdbs_of(&self, pod: &'a Pod) -> Pdbs<'a> {
        if pod.phase == Phase::Pending {
            return self.look_up(pod);
        }
        let key = (&pod.id.namespace, Arc::as_ptr(&pod.labels));
        self.known.borrow_mut().entry(key).or_insert_with(|| self.look_up(pod)).clone()
    }

    fn look_up(&self, pod: &'a Pod) -> Pdbs<'a> {
        let namespace = &pod.id.namespace;
        let filed = pod.labels.iter().filter_map(|(key, value)| self.by_label.get(&(namespace, key, value)));
        let near = filed.chain(self.others.get(namespace)).flatten().copied();
        let mut budgets: Vec<_> = near.filter(|budget| covers(budget, pod)).collect();
        budgets.sort_by_key(|budget| &budget.id);
        budgets.dedup_by_key(|budget| &budget.id);
        budgets.into()
    }
}

/// The Eviction API consults no budget for a pod that has not started.
fn covers(budget: &PodBudget, pod: &Pod) -> bool {
    pod.phase != Phase::Pending && budget.selector.matches(&*pod.labels)
}

/// Whether evicting a pod that the budget covers takes one of its disruptions.
pub(crate) fn is_charged(budget: &PodBudget, pod: &Pod) -> bool {
    pod.ready || !budget.allows_unhealthy
}

pub(crate) fn pdbs_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a PodBudget> {
    let from_namespace = cluster.pod_budgets.range(ObjectId::new(pod.id.namespace.clone(), "")..);
    from_namespace
        .take_while(|(id, _)| id.namespace == pod.id.namespace)
        .map(|(_, budget)| budget)
        .filter(|budget| covers(budget, pod))
}
