//! A NodeClaim and its Node as one thing, seen as it will be once it has started.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::{Claim, Effect, ExpectedLabels, LabelSource, Name, Node, Resources, Taint, keys};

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
    node_name: Option<&'a Name>,
    pool: Option<&'a Name>,
    /// Its values of [`PLACE`], if they have been looked up.
    place: Option<&'a Place>,
    state: State,
}

/// The labels that most solves ask of every machine.
const PLACE: [&str; 3] = [keys::ZONE, keys::PARTITION, keys::HOSTNAME];

type Place = [Option<Name>; PLACE.len()];

/// What every pass over the fleet asks. Reading it from the objects would take most of a decision's time.
#[derive(Debug, Clone, Copy, Default)]
struct State {
    is_deleting: bool,
    is_unreadable: bool,
    is_starting: bool,
    is_in_service: bool,
    is_ready: bool,
    has_sound_claim: bool,
    has_planned_pods: bool,
}

/// A [`Machine`] that owns its parts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Linked {
    claim: Option<Arc<Claim>>,
    node: Option<Arc<Node>>,
    node_name: Option<Name>,
    pool: Option<Name>,
    place: Place,
    state: State,
}

impl Linked {
    pub(crate) fn new(claim: Option<&Arc<Claim>>, node: Option<&Arc<Node>>) -> Self {
        let machine = Machine::new(claim.map(|it| &**it), node.map(|it| &**it));
        Self {
            claim: claim.cloned(),
            node: node.cloned(),
            node_name: machine.node_name.cloned(),
            pool: machine.pool.cloned(),
            place: PLACE.map(|key| machine.label(key).map(Name::from)),
            state: machine.state,
        }
    }

    #[inline]
    pub(crate) fn view(&self) -> Machine<'_> {
        Machine {
            claim: self.claim.as_deref(),
            node: self.node.as_deref(),
            node_name: self.node_name.as_ref(),
            pool: self.pool.as_ref(),
            place: Some(&self.place),
            state: self.state,
        }
    }
}

static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule));

impl<'a> Machine<'a> {
    pub fn new(claim: Option<&'a Claim>, node: Option<&'a Node>) -> Self {
        let is_starting =
            claim.is_some() && node.is_none_or(|node| node.meta.labels.label(keys::INITIALIZED) != Some("true"));
        let is_sound = |claim: &Claim| {
            // A claim whose Node has come and gone is waiting to be collected.
            let lost_node = node.is_none() && claim.status.conditions.is_true("Registered");
            claim.is_launched() && !lost_node && !claim.is_overdue()
        };
        let state = State {
            is_deleting: claim.is_some_and(|it| it.meta.deleting.is_some())
                || node.is_some_and(|it| it.meta.deleting.is_some()),
            is_unreadable: claim.is_some_and(|it| it.problem.is_some()) || node.is_some_and(|it| it.problem.is_some()),
            is_starting,
            is_in_service: !is_starting && node.is_some_and(|node| !node.is_gated() && !node.is_held_for_daemons()),
            is_ready: node.is_some_and(|node| node.ready_since().is_some()),
            has_sound_claim: claim.is_none_or(is_sound),
            has_planned_pods: claim.is_some_and(|claim| !claim.planned_pods.is_empty()),
        };
        let (node_name, pool) = (node.map(|node| &node.meta.name), claim.and_then(Claim::pool));
        Self { claim, node, node_name, pool, place: None, state }
    }

    pub fn id(&self) -> MachineId {
        match self.claim {
            Some(claim) => MachineId::Claim(claim.meta.name.clone()),
            None => MachineId::Node(self.node_name().cloned().unwrap_or_default()),
        }
    }

    pub fn node_name(&self) -> Option<&'a Name> {
        self.node_name
    }

    pub fn pool(&self) -> Option<&'a Name> {
        self.pool
    }

    /// Either object is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.state.is_deleting
    }

    /// Either object could not be read in full.
    pub fn is_unreadable(&self) -> bool {
        self.state.is_unreadable
    }

    /// It has a claim, and no initialized Node yet.
    pub fn is_starting(&self) -> bool {
        self.state.is_starting
    }

    /// kube-scheduler can use it now, with no help from steering.
    pub fn is_in_service(&self) -> bool {
        self.state.is_in_service
    }

    /// It has a Node, and that is Ready.
    pub fn is_ready(&self) -> bool {
        self.state.is_ready
    }

    /// Its claim, if that lists pods that wait for it.
    pub fn planning_claim(&self) -> Option<&'a Claim> {
        self.claim.filter(|_| self.state.has_planned_pods)
    }

    /// Whether a plan may add pods. Before its launch, a claim's type is not known, and so neither is its room.
    pub fn takes_pods(&self) -> bool {
        !self.is_deleting() && !self.is_unreadable() && self.state.has_sound_claim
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
        let held = !self.is_in_service() && self.node.is_some_and(Node::is_held_for_daemons);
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
        if let Some((place, index)) = self.place.zip(PLACE.iter().position(|each| *each == key)) {
            return place[index].as_deref();
        }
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
        claim
            .meta
            .labels
            .label(stable)
            .or_else(|| required().map(Name::as_str))
            .or_else(|| ExpectedLabels(&[]).label(key))
    }
}
