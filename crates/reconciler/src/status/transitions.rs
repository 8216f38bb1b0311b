//! Reports the conditions of pools and classes as they change.

use std::collections::BTreeMap;

use dovetail_model::{Conditions, Kind, ObjectRef};

use crate::decision::{About, DecisionKind};
use crate::runtime::Context;

/// By object, the conditions that it had when it was last seen.
#[derive(Debug, Default)]
pub(crate) struct ObservedConditions(BTreeMap<ObjectRef, Conditions>);

impl ObservedConditions {
    pub(crate) fn report_changes(&mut self, cx: &mut Context<'_>, object: &ObjectRef) {
        let name = &object.id.name;
        let current = match object.kind {
            Kind::NodePool => cx.cluster.pools.get(name).map(|pool| (&pool.meta, &pool.status.conditions)),
            _ => cx
                .cluster
                .classes
                .values()
                .find(|each| each.meta.name == *name)
                .map(|each| (&each.meta, &each.conditions)),
        };
        let Some((meta, conditions)) = current else {
            self.0.remove(object);
            return;
        };
        let Some(before) = self.0.insert(object.clone(), conditions.clone()) else { return };
        for condition in &conditions.0 {
            if before.get(&condition.kind).and_then(|earlier| earlier.status) != condition.status {
                cx.emit(About::of(object.kind, meta), DecisionKind::Transition(condition.clone()));
            }
        }
    }
}
