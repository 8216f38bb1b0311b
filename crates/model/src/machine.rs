//! A NodeClaim and its Node as one thing, seen as it will be once it has started.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use crate::{Claim, Effect, LabelSource, Name, Node, Prospective, Resources, Taint, keys};

/// Names a machine: by its claim if it has one, since that outlasts the Node at both ends.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MachineId {
    Claim(Name),
    Node(Name),
}

impl fmt::Display for MachineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Claim(name) | Self::Node(name)) = self;
        f.write_str(name)
    }
}

/// At least one of the two is set. A machine with no claim is not Dovetail's, but its room counts.
#[derive(Debug, Clone, Copy)]
pub struct Machine<'a> {
    pub claim: Option<&'a Claim>,
    pub node: Option<&'a Node>,
}

static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule));

impl<'a> Machine<'a> {
    pub fn id(&self) -> MachineId {
        match self.claim {
            Some(claim) => MachineId::Claim(claim.meta.name.clone()),
            None => MachineId::Node(self.node_name().cloned().unwrap_or_default()),
        }
    }

    pub fn node_name(&self) -> Option<&'a Name> {
        self.node.map(|node| &node.meta.name)
    }

    pub fn pool(&self) -> Option<&'a Name> {
        self.claim?.pool()
    }

    /// Either object is being deleted.
    pub fn is_leaving(&self) -> bool {
        self.claim.is_some_and(|claim| claim.meta.deleting.is_some())
            || self.node.is_some_and(|node| node.meta.deleting.is_some())
    }

    /// Either object could not be read in full.
    pub fn is_unreadable(&self) -> bool {
        self.claim.is_some_and(|claim| claim.problem.is_some()) || self.node.is_some_and(|node| node.problem.is_some())
    }

    /// It has a claim, and no initialized Node yet.
    pub fn is_starting(&self) -> bool {
        self.claim.is_some() && self.node.is_none_or(|node| node.meta.labels.label(keys::INITIALIZED) != Some("true"))
    }

    /// kube-scheduler can use it now, with no help from steering.
    pub fn is_open(&self) -> bool {
        !self.is_starting() && self.node.is_some_and(|node| !node.is_gated() && !node.is_held_for_daemons())
    }

    /// Whether a plan may add pods. Before its launch, a claim's type is not known, and so neither is its room.
    pub fn takes_pods(&self) -> bool {
        let claim_is_sound = |claim: &Claim| {
            // A claim whose Node has come and gone is waiting to be collected.
            let lost_node = self.node.is_none() && claim.status.conditions.is_true("Registered");
            claim.is_launched() && !lost_node && !claim.is_overdue()
        };
        !self.is_leaving() && !self.is_unreadable() && self.claim.is_none_or(claim_is_sound)
    }

    /// The taints that will last: not those of its start, nor steering's.
    pub fn taints(&self) -> impl Iterator<Item = &'a Taint> + use<'a> {
        let starting = self.claim.filter(|_| self.is_starting());
        let passes = move |taint: &Taint| {
            starting.is_some_and(|claim| {
                taint.is_transient() || claim.spec.startup_taints.iter().any(|each| each.is_same(taint))
            })
        };
        let on_node = self.node.into_iter().flat_map(|node| &node.taints);
        let held = self.node.is_some_and(Node::is_held_for_daemons);
        let steers = move |taint: &Taint| taint.key == keys::STEERING_TAINT || (held && taint.is_same(&CORDON));
        let cordon = self.node.filter(|node| node.cordoned && !held).map(|_| &*CORDON);
        on_node
            .filter(move |taint| !steers(taint) && !passes(taint))
            .chain(cordon)
            .chain(starting.into_iter().flat_map(|claim| &claim.spec.taints))
    }

    /// A starting node reports nothing for a device whose plugin has yet to run: its claim's estimate stands in.
    pub fn allocatable(&self) -> Cow<'a, Resources> {
        match (self.claim.filter(|_| self.is_starting()), self.node) {
            (None, Some(node)) => Cow::Borrowed(&node.allocatable),
            (Some(claim), None) => Cow::Borrowed(&claim.status.allocatable),
            (Some(claim), Some(node)) => {
                Cow::Owned(claim.status.allocatable.iter().chain(node.allocatable.iter()).collect())
            }
            (None, None) => Cow::Owned(Resources::default()),
        }
    }
}

impl LabelSource for Machine<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        let on_node = self.node.and_then(|node| node.meta.labels.label(key));
        if on_node.is_some() || !self.is_starting() {
            return on_node;
        }
        let claim = self.claim?;
        let stable = keys::stable(key);
        if stable == keys::HOSTNAME {
            return Some(&claim.meta.name);
        }
        let required = || claim.requirements().filter(|each| each.key == stable).find_map(|each| each.only_value());
        claim.meta.labels.label(stable).or_else(|| required().map(Name::as_str)).or_else(|| Prospective(&[]).label(key))
    }
}
