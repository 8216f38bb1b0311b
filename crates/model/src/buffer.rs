//! CapacityBuffers, and the placeholder pods that represent their spare room in a plan.

use std::sync::Arc;

use crate::{Conditions, Labels, Meta, Name, ObjectId, Owner, Pod, SchedulingSpec};

const KIND: &str = "CapacityBuffer";
/// Placeholders have this in their names, where no real pod can.
const PLACEHOLDER_SEPARATOR: char = '#';

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Buffer {
    pub id: ObjectId,
    pub meta: Meta,
    pub strategy: String,
    pub demand: Result<BufferDemand, Unresolved>,
    pub status: BufferStatus,
}

/// The pods that a buffer asks room for, resolved from its spec and the object that it refers to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BufferDemand {
    pub labels: Arc<Labels>,
    pub needs: Arc<SchedulingSpec>,
    pub replicas: u32,
    /// The name and generation of the buffer's PodTemplate, if it has one.
    pub template: Option<(Name, i64)>,
}

/// Why a buffer's spec could not be resolved. Such a buffer asks for no room.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unresolved {
    /// The reason to put in the buffer's condition.
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BufferStatus {
    pub conditions: Conditions,
    pub replicas: Option<u32>,
    pub template: Option<(Name, i64)>,
    pub strategy: Option<String>,
}

impl Buffer {
    /// The most placeholders for one buffer. Each takes memory and time, and a spec can ask for billions.
    pub const MOST_PLACEHOLDERS: u32 = 10_000;

    /// The pods that the buffer keeps room for. They exist only in plans.
    pub fn placeholders(&self) -> impl Iterator<Item = Arc<Pod>> {
        self.demand.iter().flat_map(move |demand| {
            (1..=demand.replicas.min(Self::MOST_PLACEHOLDERS)).map(move |number| {
                Arc::new(Pod {
                    id: ObjectId::new(
                        self.id.namespace.clone(),
                        format!("{}{PLACEHOLDER_SEPARATOR}{number}", self.id.name),
                    ),
                    labels: demand.labels.clone(),
                    needs: demand.needs.clone(),
                    owner: Some(Owner { kind: KIND.into(), name: self.id.name.clone() }),
                    unschedulable: true,
                    ready: true,
                    // The lowest priority, so that moving a placeholder counts as no disruption.
                    priority: i32::MIN,
                    ..Pod::default()
                })
            })
        })
    }
}

impl Pod {
    /// The buffer that this pod is a placeholder for, if any.
    pub fn buffer(&self) -> Option<ObjectId> {
        let owner =
            self.owner.as_ref().filter(|owner| owner.kind == KIND && self.id.name.contains(PLACEHOLDER_SEPARATOR))?;
        Some(ObjectId::new(self.id.namespace.clone(), owner.name.clone()))
    }

    pub fn is_placeholder(&self) -> bool {
        self.buffer().is_some()
    }
}
