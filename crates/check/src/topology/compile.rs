//! Compiles the rules of each group, and the counters that count its pods, before the plan is replayed.

use std::rc::Rc;
use std::slice;

use dovetail_model::{AffinityTerm, Cluster, Labels, Name, Pod, Selector};
use rustc_hash::FxHashMap;

use super::Rule;
use super::counter::{DomainCounter, Domains, Scope};
use super::groups::{Group, GroupId, Groups};
use crate::context::{AuditContext, HostId};

/// An index into [`CompiledRules::counters`].
pub(super) type CounterId = usize;

/// The pods that a counter counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CountedPods<'a> {
    Spreading {
        selector: &'a Selector,
        namespace: &'a Name,
    },
    /// The pods that match all of these terms. There is at least one term.
    MatchingAll(&'a [AffinityTerm]),
}

impl<'a> CountedPods<'a> {
    /// A selector that every counted pod matches.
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
            // In a spread constraint, unlike elsewhere, kube-scheduler counts no pods for an empty selector.
            Self::Spreading { selector: Selector::AllOf(requirements), .. } if requirements.is_empty() => false,
            Self::Spreading { selector, .. } => selector.matches(labels),
            Self::MatchingAll(terms) => terms.iter().all(|term| term.selector.matches(labels)),
        }
    }

    fn includes_group(self, cluster: &Cluster, group: &Group<'_>) -> bool {
        self.covers(cluster, group.namespace) && self.matches(group.labels)
    }

    /// A terminating pod no longer counts in a spread, but still counts for affinity and anti-affinity.
    fn includes_bound(self, pod: &Pod) -> bool {
        (pod.deleting.is_none() || matches!(self, Self::MatchingAll(_))) && self.matches(&pod.labels)
    }
}

pub(super) struct CompiledRules<'a> {
    /// The rules of each group.
    pub(super) rules: Vec<Vec<Rule<'a>>>,
    pub(super) counters: Vec<DomainCounter>,
    /// For each group, the counters that count its pods.
    counted_in: Vec<Vec<CounterId>>,
    context: &'a AuditContext<'a>,
    groups: &'a Groups<'a>,
    domains: FxHashMap<Scope<'a>, Rc<Domains>>,
    by_counted: FxHashMap<(CountedPods<'a>, Scope<'a>), CounterId>,
    by_anti_affinity: FxHashMap<&'a AffinityTerm, Option<CounterId>>,
}

impl<'a> CompiledRules<'a> {
    /// Builds the counters, and fills them with the bound pods.
    pub(super) fn new(context: &'a AuditContext<'a>, groups: &'a Groups<'a>) -> Self {
        let mut compiled = Self {
            rules: vec![Vec::new(); groups.all.len()],
            counters: Vec::new(),
            counted_in: vec![Vec::new(); groups.all.len()],
            context,
            groups,
            domains: FxHashMap::default(),
            by_counted: FxHashMap::default(),
            by_anti_affinity: FxHashMap::default(),
        };
        for (id, group) in groups.all.iter().enumerate().filter(|(_, group)| group.is_placed) {
            compiled.rules[id] = compiled.own_rules(group);
        }
        for (id, group) in groups.all.iter().enumerate() {
            for term in &group.needs.anti_affinity {
                let counter = compiled.counter_of_term(term);
                compiled.counted_in[id].extend(counter);
            }
        }
        for (term, pods) in context.cluster.bound_anti_affinity() {
            if let Some(counter) = compiled.counter_of_term(term) {
                pods.filter_map(|pod| context.host_of(pod)).for_each(|host| compiled.counters[counter].add(host));
            }
        }
        compiled
    }

    /// Notes that a pod of the group is now on the host.
    pub(super) fn record(&mut self, group: GroupId, host: HostId) {
        for &counter in &self.counted_in[group] {
            self.counters[counter].add(host);
        }
    }

    fn own_rules(&mut self, group: &Group<'a>) -> Vec<Rule<'a>> {
        let &Group { namespace, labels, needs, .. } = group;
        let mut rules = Vec::new();
        for spread in &needs.spread {
            let counted = CountedPods::Spreading { selector: &spread.selector, namespace };
            let counter = self.counter_of(counted, Scope::of_spread(spread, needs));
            rules.push(Rule::Spread { spread, selects_itself: spread.selector.matches(labels), counter });
        }
        if !needs.affinity.is_empty() {
            let counted = CountedPods::MatchingAll(&needs.affinity);
            let terms = needs.affinity.iter().map(|term| (term, self.counter_of(counted, Scope::all_hosts(&term.key))));
            let terms = terms.collect();
            rules.push(Rule::Affinity { terms, selects_itself: counted.includes_group(self.context.cluster, group) });
        }
        for term in &needs.anti_affinity {
            let counter = self.counter_of(CountedPods::MatchingAll(slice::from_ref(term)), Scope::all_hosts(&term.key));
            rules.push(Rule::AntiAffinity(term, counter));
        }
        rules
    }

    fn counter_of(&mut self, counted: CountedPods<'a>, scope: Scope<'a>) -> CounterId {
        let key = (counted, scope);
        if let Some(&counter) = self.by_counted.get(&key) {
            return counter;
        }
        let (context, counter) = (self.context, self.new_counter(&key.1));
        self.by_counted.insert(key, counter);
        let bound =
            context.cluster.bound_pods_matching(counted.selector(), |each| counted.covers(context.cluster, each));
        for host in bound.into_iter().filter(|pod| counted.includes_bound(pod)).filter_map(|pod| context.host_of(pod)) {
            self.counters[counter].add(host);
        }
        for group in self.groups_in(counted) {
            self.counted_in[group].push(counter);
        }
        counter
    }

    /// The counter of the pods that have this anti-affinity term, or `None` if the term selects no pod that the plan
    /// places.
    fn counter_of_term(&mut self, term: &'a AffinityTerm) -> Option<CounterId> {
        if let Some(&counter) = self.by_anti_affinity.get(term) {
            return counter;
        }
        let mut repelled = self.groups_in(CountedPods::MatchingAll(slice::from_ref(term)));
        repelled.retain(|&group| self.groups.all[group].is_placed);
        let counter = (!repelled.is_empty()).then(|| self.new_counter(&Scope::all_hosts(&term.key)));
        for group in repelled {
            self.rules[group].extend(counter.map(|counter| Rule::Repelled(term, counter)));
        }
        self.by_anti_affinity.insert(term, counter);
        counter
    }

    fn groups_in(&self, counted: CountedPods<'a>) -> Vec<GroupId> {
        let mut groups = self.groups.candidates(counted.selector());
        groups.retain(|&group| counted.includes_group(self.context.cluster, &self.groups.all[group]));
        groups
    }

    fn new_counter(&mut self, scope: &Scope<'a>) -> CounterId {
        let domains = self.domains.entry(scope.clone()).or_insert_with(|| Rc::new(Domains::new(self.context, scope)));
        self.counters.push(DomainCounter::new(domains.clone()));
        self.counters.len() - 1
    }
}
