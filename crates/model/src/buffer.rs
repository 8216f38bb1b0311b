//! CapacityBuffers, and the pods that stand for their room.

use std::sync::Arc;

use crate::{Conditions, Labels, Meta, Name, ObjectId, Owner, Pod, SchedulingSpec};

const KIND: &str = "CapacityBuffer";
/// No real pod has this in its name.
const MARK: char = '#';

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Buffer {
    pub id: ObjectId,
    pub meta: Meta,
    pub strategy: String,
    pub demand: Result<BufferDemand, Unresolved>,
    pub status: BufferStatus,
}

/// What a buffer's spec and the object that it refers to come to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BufferDemand {
    pub labels: Arc<Labels>,
    pub needs: Arc<SchedulingSpec>,
    pub replicas: u32,
    /// The name and generation of its PodTemplate, if it has one.
    pub template: Option<(Name, i64)>,
}

/// Why a buffer asks for nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unresolved {
    /// The reason of its condition.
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
    /// Placeholders take memory and time, and a spec can ask for billions.
    pub const MOST_PLACEHOLDERS: u32 = 10_000;

    /// The pods that it keeps room for. They exist in plans only.
    pub fn placeholders(&self) -> impl Iterator<Item = Arc<Pod>> {
        self.demand.iter().flat_map(move |demand| {
            (1..=demand.replicas.min(Self::MOST_PLACEHOLDERS)).map(move |number| {
                Arc::new(Pod {
                    id: ObjectId::new(self.id.namespace.clone(), format!("{}{MARK}{number}", self.id.name)),
                    labels: demand.labels.clone(),
                    needs: demand.needs.clone(),
                    owner: Some(Owner { kind: KIND.into(), name: self.id.name.clone() }),
                    unschedulable: true,
                    ready: true,
                    // So low that moving it disrupts nothing.
                    priority: i32::MIN,
                    ..Pod::default()
                })
            })
        })
    }
}

impl Pod {
    /// The buffer that it is a placeholder of.
    pub fn buffer(&self) -> Option<ObjectId> {
        let owner = self.owner.as_ref().filter(|owner| owner.kind == KIND && self.id.name.contains(MARK))?;
        Some(ObjectId::new(self.id.namespace.clone(), owner.name.clone()))
    }

    pub fn is_placeholder(&self) -> bool {
        self.buffer().is_some()
    }
}
