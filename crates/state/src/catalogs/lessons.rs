//! What the nodes of one class have shown about their types. A provider can only estimate what is allocatable.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Catalog, Claim, LabelSource, Name, Node, Resources, Timestamp, keys};

use super::is_huge_pages;

/// By instance type. A lesson outlasts its node, or the same mistake would be made again.
#[derive(Debug, Default)]
pub(super) struct Lessons(BTreeMap<Name, Lesson>);

#[derive(Debug)]
struct Lesson {
    /// `None` once the provider's estimate has moved on, until a newer node reports.
    build: Option<Build>,
    /// When the newest claim that taught it was made.
    latest: Timestamp,
    /// The least of each resource that a node of this build has reported.
    allocatable: Resources,
}

/// What makes nodes of one type differ. The newest claim tells which build the next launch will get.
#[derive(Debug, PartialEq)]
struct Build {
    image: Option<Name>,
    class_hash: Option<Name>,
}

impl Lessons {
    /// Says whether anything new was learned.
    pub(super) fn learn(&mut self, claim: &Claim, node: &Node) -> bool {
        let has_joined =
            [keys::REGISTERED, keys::INITIALIZED].iter().all(|key| node.meta.labels.label(key) == Some("true"));
        let is_sound = has_joined && claim.problem.is_none() && node.problem.is_none();
        let Some(instance_type) = node.meta.labels.get(keys::INSTANCE_TYPE).filter(|_| is_sound) else {
            return false;
        };
        let class_hash = claim.meta.annotations.get(format!("{}-hash", claim.spec.class.label_key()).as_str()).cloned();
        let build = Some(Build { image: claim.status.image_id.clone(), class_hash });
        let created = claim.meta.created;
        match self.0.get_mut(instance_type) {
            Some(lesson) if lesson.build == build => {
                lesson.latest = lesson.latest.max(created);
                lower(&mut lesson.allocatable, &node.allocatable)
            }
            Some(lesson) if lesson.latest >= created => false,
            _ => {
                self.0.insert(
                    instance_type.clone(),
                    Lesson { build, latest: created, allocatable: node.allocatable.clone() },
                );
                true
            }
        }
    }

    /// A new estimate means new settings, such as another `maxPods`, of which older nodes know nothing.
    pub(super) fn forget_where_estimates_differ(&mut self, before: &Catalog, after: &Catalog) {
        for (name, lesson) in &mut self.0 {
            if let (Some(before), Some(after)) = (before.instance_type(name), after.instance_type(name))
                && before.allocatable != after.allocatable
            {
                lesson.build = None;
                lesson.allocatable = Resources::default();
            }
        }
    }

    pub(super) fn correct(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        if self.0.is_empty() {
            return catalog.clone();
        }
        let mut types = catalog.types().to_vec();
        for each in &mut types {
            for (resource, amount) in self.0.get(&each.name).into_iter().flat_map(|lesson| lesson.allocatable.iter()) {
                // Any other resource may come from a DaemonSet that the next node does not get.
                if each.allocatable.get(resource) > 0 || is_huge_pages(resource) {
                    each.allocatable.set(resource, amount);
                }
            }
        }
        if types == catalog.types() { catalog.clone() } else { Arc::new(catalog.with_types(types)) }
    }
}

/// Says whether `least` changed. What is not reported teaches nothing: it may be a device whose plugin has yet to run.
fn lower(least: &mut Resources, reported: &Resources) -> bool {
    let mut changed = false;
    for (resource, amount) in reported.iter() {
        if least.get(resource) == 0 || amount < least.get(resource) {
            least.set(resource, amount);
            changed = true;
        }
    }
    changed
}
