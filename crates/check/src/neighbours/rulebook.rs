//! Works out, before the replay, which rules bind each group and which tallies its pods count in.

use std::rc::Rc;
use std::slice;

use dovetail_model::{AffinityTerm, Cluster, Labels, Name, Pod, Selector};
use rustc_hash::FxHashMap;

use super::Rule;
use super::groups::{Group, GroupId, Groups};
use super::tally::{Domains, Scope, Tally};
use crate::world::{HostId, World};

/// An index into [`Rulebook::tallies`].
pub(super) type TallyId = usize;

/// The pods that a tally counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject<'a> {
    Spreading {
        selector: &'a Selector,
        namespace: &'a Name,
    },
    /// Never empty.
    MatchingAll(&'a [AffinityTerm]),
}

impl<'a> Subject<'a> {
    /// One that every such pod matches.
    fn selector(self) -> &'a Selector {
        match self {
            Self::Spreading { selector, .. } => selector,
            Self::MatchingAll(terms) => &terms[0].selector,
        }
    }

    fn covers(self, cluster: &Cluster, namespace: &Name) -> bool {
        match self {
            Self::Spreading { namespace: own, .. } => own == namespace,
            Self::MatchingAll(terms) => terms.iter().all(|term| cluster.term_covers_namespace(term, namespace)),
        }
    }

    fn matches(self, labels: &Labels) -> bool {
        match self {
            // Here alone, kube-scheduler takes an empty selector to count no pod.
            Self::Spreading { selector: Selector::AllOf(requirements), .. } if requirements.is_empty() => false,
            Self::Spreading { selector, .. } => selector.matches(labels),
            Self::MatchingAll(terms) => terms.iter().all(|term| term.selector.matches(labels)),
        }
    }

    fn includes_group(self, cluster: &Cluster, group: &Group<'_>) -> bool {
        self.covers(cluster, group.namespace) && self.matches(group.labels)
    }

    /// A terminating pod no longer counts towards spread, but still attracts and repels.
    fn includes_bound(self, pod: &Pod) -> bool {
        (pod.deleting.is_none() || matches!(self, Self::MatchingAll(_))) && self.matches(&pod.labels)
    }
}

pub(super) struct Rulebook<'a> {
    /// By group.
    pub(super) rules: Vec<Vec<Rule<'a>>>,
    pub(super) tallies: Vec<Tally>,
    /// By group.
    counted_in: Vec<Vec<TallyId>>,
    world: &'a World<'a>,
    groups: &'a Groups<'a>,
    domains: FxHashMap<Scope<'a>, Rc<Domains>>,
    subjects: FxHashMap<(Subject<'a>, Scope<'a>), TallyId>,
    holders: FxHashMap<&'a AffinityTerm, Option<TallyId>>,
}

impl<'a> Rulebook<'a> {
    /// The tallies start with the bound pods.
    pub(super) fn new(world: &'a World<'a>, groups: &'a Groups<'a>) -> Self {
        let mut book = Self {
            rules: vec![Vec::new(); groups.all.len()],
            tallies: Vec::new(),
            counted_in: vec![Vec::new(); groups.all.len()],
            world,
            groups,
            domains: FxHashMap::default(),
            subjects: FxHashMap::default(),
            holders: FxHashMap::default(),
        };
        for (id, group) in groups.all.iter().enumerate().filter(|(_, group)| group.is_placed) {
            book.rules[id] = book.own_rules(group);
        }
        for (id, group) in groups.all.iter().enumerate() {
            for term in &group.needs.anti_affinity {
                let tally = book.tally_of_holders(term);
                book.counted_in[id].extend(tally);
            }
        }
        for (term, pods) in world.cluster.bound_anti_affinity() {
            if let Some(tally) = book.tally_of_holders(term) {
                pods.filter_map(|pod| world.host_of(pod)).for_each(|host| book.tallies[tally].add(host));
            }
        }
        book
    }

    /// Notes that a pod of the group is now on the host.
    pub(super) fn record(&mut self, group: GroupId, host: HostId) {
        for &tally in &self.counted_in[group] {
            self.tallies[tally].add(host);
        }
    }

    fn own_rules(&mut self, group: &Group<'a>) -> Vec<Rule<'a>> {
        let &Group { namespace, labels, needs, .. } = group;
        let mut rules = Vec::new();
        for spread in &needs.spread {
            let subject = Subject::Spreading { selector: &spread.selector, namespace };
            let tally = self.tally_of(subject, Scope::of_spread(spread, needs));
            rules.push(Rule::Spread { spread, selects_itself: spread.selector.matches(labels), tally });
        }
        if !needs.affinity.is_empty() {
            let subject = Subject::MatchingAll(&needs.affinity);
            let terms = needs.affinity.iter().map(|term| (term, self.tally_of(subject, Scope::all_hosts(&term.key))));
            let terms = terms.collect();
            rules.push(Rule::Affinity { terms, selects_itself: subject.includes_group(self.world.cluster, group) });
        }
        for term in &needs.anti_affinity {
            let tally = self.tally_of(Subject::MatchingAll(slice::from_ref(term)), Scope::all_hosts(&term.key));
            rules.push(Rule::AntiAffinity(term, tally));
        }
        rules
    }

    fn tally_of(&mut self, subject: Subject<'a>, scope: Scope<'a>) -> TallyId {
        let key = (subject, scope);
        if let Some(&tally) = self.subjects.get(&key) {
            return tally;
        }
        let (world, tally) = (self.world, self.new_tally(&key.1));
        self.subjects.insert(key, tally);
        let bound = world.cluster.bound_pods_matching(subject.selector(), |each| subject.covers(world.cluster, each));
        for host in bound.into_iter().filter(|pod| subject.includes_bound(pod)).filter_map(|pod| world.host_of(pod)) {
            self.tallies[tally].add(host);
        }
        for group in self.groups_in(subject) {
            self.counted_in[group].push(tally);
        }
        tally
    }

    /// The tally of the pods that have this anti-affinity term. `None` if the term repels no pod of the plan.
    fn tally_of_holders(&mut self, term: &'a AffinityTerm) -> Option<TallyId> {
        if let Some(&tally) = self.holders.get(term) {
            return tally;
        }
        let mut repelled = self.groups_in(Subject::MatchingAll(slice::from_ref(term)));
        repelled.retain(|&group| self.groups.all[group].is_placed);
        let tally = (!repelled.is_empty()).then(|| self.new_tally(&Scope::all_hosts(&term.key)));
        for group in repelled {
            self.rules[group].extend(tally.map(|tally| Rule::Repelled(term, tally)));
        }
        self.holders.insert(term, tally);
        tally
    }

    fn groups_in(&self, subject: Subject<'a>) -> Vec<GroupId> {
        let mut groups = self.groups.candidates(subject.selector());
        groups.retain(|&group| subject.includes_group(self.world.cluster, &self.groups.all[group]));
        groups
    }

    fn new_tally(&mut self, scope: &Scope<'a>) -> TallyId {
        let domains = self.domains.entry(scope.clone()).or_insert_with(|| Rc::new(Domains::new(self.world, scope)));
        self.tallies.push(Tally::new(domains.clone()));
        self.tallies.len() - 1
    }
}
