//! Rules between pods, compiled to tallies: each pod feeds some, and each rule reads one.

mod compile;
mod counts;
mod locale;
mod selection;

use dovetail_model::{AffinityTerm, FilterFailure, HostPort, LabelSource, Name, NodeFilter, Selector, Spread, Taint};
use dovetail_model::{Toleration, first_untolerated};
use smallvec::SmallVec;

pub(crate) use compile::Topology;
pub(crate) use counts::{Counts, HostCounts, Outlook, Position};
pub(crate) use locale::Locales;

/// How many pods of some description each domain holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Tally<'a> {
    pub(crate) level: Level,
    pub(crate) counted: Counted<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Level {
    /// Each machine is its own domain.
    Host,
    /// Machines share a domain: their value of this key of the [`Locales`].
    Shared(usize),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Counted<'a> {
    /// Pods that are not terminating, on the machines in a scope.
    Spread { namespace: &'a Name, selector: &'a Selector, scope: usize },
    /// Pods that all of these terms select.
    Selected(Vec<&'a AffinityTerm>),
    /// Pods that have this anti-affinity term.
    Holders(&'a AffinityTerm),
    /// Pods whose ports clash with this one.
    Port(&'a HostPort),
}

/// The machines that a spread constraint looks at.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scope<'a> {
    nodes: Option<&'a NodeFilter>,
    tolerations: Option<&'a [Toleration]>,
    /// kube-scheduler passes over a node that lacks the key of any of the pod's constraints.
    keys: Vec<&'a Name>,
}

impl Scope<'_> {
    pub(crate) fn includes<'t>(
        &self,
        name: Option<&str>,
        labels: &impl LabelSource,
        taints: impl IntoIterator<Item = &'t Taint>,
    ) -> bool {
        self.keys.iter().all(|key| labels.label(key).is_some())
            && self.nodes.is_none_or(|nodes| nodes.matches(name, labels))
            && self.tolerations.is_none_or(|tolerations| first_untolerated(taints, tolerations).is_none())
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Rule<'a> {
    pub(crate) tally: usize,
    pub(crate) test: Test<'a>,
    /// It is only a preference.
    pub(crate) wished: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Test<'a> {
    /// The domain is not too far ahead of the emptiest one.
    Spread { spread: &'a Spread, scope: usize, selects_self: bool },
    /// The domain has none.
    Apart,
    /// The domain has some. A pod that selects itself may go anywhere while the tallies `first_of` are all empty.
    Together { term: &'a AffinityTerm, first_of: Option<Vec<usize>> },
}

/// The tallies that a pod counts in, sorted.
pub(crate) type Feeds = SmallVec<[usize; 4]>;

/// A group's rules on a host, in the form that says how many more fit at a glance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct HostTies {
    pub(crate) feeds: Feeds,
    /// A pod may join only while each tally is at most this.
    pub(crate) ceilings: SmallVec<[(usize, u32); 2]>,
}

/// All that ties a group to other pods.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ties<'a> {
    pub(crate) rules: Vec<Rule<'a>>,
    pub(crate) feeds: Feeds,
    pub(crate) host: HostTies,
    /// The keys of the shared tallies that it reads or feeds.
    pub(crate) shared_keys: Vec<usize>,
    /// It must share a host with some pod.
    pub(crate) follows_on_host: bool,
    /// The other groups that it could share a host with to meet that.
    pub(crate) partners: Vec<usize>,
    /// The other groups that must share a zone, or another shared domain, with pods such as its own.
    pub(crate) followers: Vec<usize>,
}

impl Topology<'_> {
    pub(crate) fn refusal(&self, rule: &Rule<'_>) -> FilterFailure {
        let describe = |term: &AffinityTerm| (term.key.clone(), term.selector.clone());
        match (&rule.test, &self.tallies[rule.tally].counted) {
            (Test::Spread { spread, .. }, _) => {
                FilterFailure::Spread { key: spread.key.clone(), max_skew: spread.max_skew }
            }
            (Test::Together { term, .. }, _) => {
                let (key, selector) = describe(term);
                FilterFailure::Affinity { key, selector }
            }
            (Test::Apart, Counted::Port(port)) => FilterFailure::HostPort((*port).clone()),
            (Test::Apart, Counted::Holders(term)) => {
                let (key, selector) = describe(term);
                FilterFailure::Repelled { key, selector }
            }
            (Test::Apart, counted) => {
                let term = if let Counted::Selected(terms) = counted { terms.first() } else { None };
                let (key, selector) = term.map(|term| describe(term)).unwrap_or_default();
                FilterFailure::AntiAffinity { key, selector }
            }
        }
    }
}
