use crate::{Conditions, Effect, Meta, Name, Resources, Taint, Timestamp, keys};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    pub provider_id: Option<Name>,
    /// Exactly as in its spec, so that a write can send them back.
    pub taints: Vec<Taint>,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub conditions: Conditions,
    /// The field that could not be read, and why. Such a node takes no pods and is left as it is.
    pub problem: Option<String>,
}

impl Node {
    pub fn ready_since(&self) -> Option<Timestamp> {
        self.conditions.true_since("Ready")
    }

    /// Whether only its version tells it from `other`, as after a kubelet's heartbeat.
    pub fn repeats(&self, other: &Self) -> bool {
        let mut other = other.clone();
        other.meta.version.clone_from(&self.meta.version);
        *self == other
    }

    /// Whether its cordon is steering's, and so about to end.
    pub fn is_held_for_daemons(&self) -> bool {
        self.meta.annotations.contains_key(keys::HELD_FOR_DAEMONS)
    }

    /// Whether steering still keeps it for the pods that hold its tickets.
    pub fn is_gated(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == keys::STEERING_TAINT && taint.effect == Effect::NoSchedule)
    }
}
