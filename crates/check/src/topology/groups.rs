//! Groups the pods that are not bound yet, which the cluster's indexes do not cover. Replicas share a group, so they
//! are handled once.

use std::sync::Arc;

use dovetail_model::{Daemon, Labels, Name, Pod, SchedulingSpec, Selector};
use rustc_hash::FxHashMap;

/// An index into [`Groups::all`].
pub(super) type GroupId = usize;

/// Pods that no rule can tell apart.
pub(super) struct Group<'a> {
    pub(super) namespace: &'a Name,
    pub(super) labels: &'a Labels,
    pub(super) needs: &'a SchedulingSpec,
    /// Whether the plan places one of these pods. Only then are their own rules checked.
    pub(super) is_placed: bool,
}

#[derive(Default)]
pub(super) struct Groups<'a> {
    pub(super) all: Vec<Group<'a>>,
    by_identity: FxHashMap<(&'a Name, *const Labels, *const SchedulingSpec), GroupId>,
    by_label: FxHashMap<(&'a Name, &'a Name), Vec<GroupId>>,
}

impl<'a> Groups<'a> {
    pub(super) fn of_placed_pod(&mut self, pod: &'a Pod) -> GroupId {
        let id = self.of_pod(pod);
        self.all[id].is_placed = true;
        id
    }

    pub(super) fn of_pod(&mut self, pod: &'a Pod) -> GroupId {
        self.intern(&pod.id.namespace, &pod.labels, &pod.needs)
    }

    pub(super) fn of_daemon(&mut self, daemon: &'a Daemon) -> GroupId {
        self.intern(&daemon.id.namespace, &daemon.labels, &daemon.needs)
    }

    fn intern(&mut self, namespace: &'a Name, labels: &'a Arc<Labels>, needs: &'a Arc<SchedulingSpec>) -> GroupId {
        *self.by_identity.entry((namespace, Arc::as_ptr(labels), Arc::as_ptr(needs))).or_insert_with(|| {
            let id = self.all.len();
            self.all.push(Group { namespace, labels, needs, is_placed: false });
            for label in labels.iter() {
                self.by_label.entry(label).or_default().push(id);
            }
            id
        })
    }

    /// The groups that the selector may match, without duplicates. The caller must still test each one.
    pub(super) fn candidates(&self, selector: &'a Selector) -> Vec<GroupId> {
        let lists_by_anchor = selector.anchors().map(|anchor| {
            anchor.values.iter().filter_map(|value| self.by_label.get(&(&anchor.key, value))).collect::<Vec<_>>()
        });
        let Some(lists) = lists_by_anchor.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) else {
            return (0..self.all.len()).collect();
        };
        let mut ids: Vec<_> = lists.into_iter().flatten().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
