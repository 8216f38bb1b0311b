//! From the groups' constraints, and the anti-affinity of the pods around them, to tallies and rules.

use dovetail_model::{AffinityTerm, Cluster, Labels, Name, SchedulingSpec, Selector, Spread, keys};

use rustc_hash::FxHashMap;

use super::selection::SelectorIndex;
use super::{Counted, Feeds, HostTies, Level, Rule, Scope, Tally, Test, Ties};
use crate::Interner;
use crate::group::Group;
use crate::wishes::Wish;

pub(crate) struct Topology<'a> {
    cluster: &'a Cluster,
    pub(crate) tallies: Interner<Tally<'a>>,
    pub(crate) scopes: Interner<Scope<'a>>,
    pub(crate) shared_keys: Interner<&'a str>,
    /// By group.
    pub(crate) ties: Vec<Ties<'a>>,
    by_selector: SelectorIndex<'a>,
    port_tallies: Vec<usize>,
}

impl<'a> Topology<'a> {
    /// `bystanders` are the pods that are expected somewhere but not bound there yet, daemons included.
    pub(crate) fn new(
        cluster: &'a Cluster,
        groups: &[Group<'a>],
        bystanders: impl Iterator<Item = &'a SchedulingSpec>,
    ) -> Self {
        let mut topology = Self {
            cluster,
            tallies: Interner::default(),
            scopes: Interner::default(),
            shared_keys: Interner::default(),
            ties: Vec::new(),
            by_selector: SelectorIndex::default(),
            port_tallies: Vec::new(),
        };
        let mut rules: Vec<_> = groups.iter().map(|group| topology.own_rules(group)).collect();

        let unbound =
            groups.iter().map(|group| &*group.pod.needs).chain(bystanders).flat_map(|needs| &needs.anti_affinity);
        let terms: Interner<_> = cluster.bound_anti_affinity().map(|(term, _)| term).chain(unbound).collect();
        let mut repelling = SelectorIndex::default();
        terms.iter().enumerate().for_each(|(index, term)| repelling.insert(&term.selector, index));
        for (group, rules) in groups.iter().zip(&mut rules) {
            for term in repelling.candidates(&group.pod.labels).map(|index| terms[index]) {
                if topology.selects(term, &group.pod.id.namespace, &group.pod.labels) {
                    let tally = topology.tally(&term.key, Counted::Holders(term));
                    rules.push(Rule { tally, test: Test::Apart, wished: false });
                }
            }
        }

        topology.ties = groups.iter().zip(rules).map(|(group, rules)| topology.ties(group, rules)).collect();
        topology.link_followers();
        topology
    }

    /// The tallies that such a pod counts in.
    pub(crate) fn feeds(&self, namespace: &Name, labels: &'a Labels, needs: &'a SchedulingSpec) -> Feeds {
        let is_counted = |tally: &usize| match &self.tallies[*tally].counted {
            Counted::Spread { namespace: counted, selector, .. } => *counted == namespace && selector.matches(labels),
            Counted::Selected(terms) => terms.iter().all(|term| self.selects(term, namespace, labels)),
            Counted::Port(port) => needs.host_ports.iter().any(|own| own.clashes_with(port)),
            Counted::Holders(_) => false,
        };
        let ports = if needs.host_ports.is_empty() { &[][..] } else { &self.port_tallies };
        let held = needs.anti_affinity.iter().filter_map(|term| {
            self.tallies.get_index_of(&Tally { level: self.level(&term.key)?, counted: Counted::Holders(term) })
        });
        let mut feeds: Feeds =
            self.by_selector.candidates(labels).chain(ports.iter().copied()).filter(is_counted).chain(held).collect();
        feeds.sort_unstable();
        feeds.dedup();
        feeds
    }

    pub(crate) fn selects(&self, term: &AffinityTerm, namespace: &Name, labels: &Labels) -> bool {
        term.selector.matches(labels) && self.cluster.term_covers_namespace(term, namespace)
    }

    fn is_on_host(&self, tally: usize) -> bool {
        self.tallies[tally].level == Level::Host
    }

    fn level(&self, key: &str) -> Option<Level> {
        if key == keys::HOSTNAME { Some(Level::Host) } else { self.shared_keys.get_index_of(key).map(Level::Shared) }
    }

    fn tally(&mut self, key: &'a str, counted: Counted<'a>) -> usize {
        let level = self.level(key).unwrap_or_else(|| Level::Shared(self.shared_keys.insert_full(key).0));
        let (tally, is_new) = self.tallies.insert_full(Tally { level, counted });
        match &self.tallies[tally].counted {
            _ if !is_new => {}
            Counted::Spread { selector, .. } => self.by_selector.insert(selector, tally),
            Counted::Selected(terms) => self.by_selector.insert(&terms[0].selector, tally),
            Counted::Port(_) => self.port_tallies.push(tally),
            Counted::Holders(_) => {}
        }
        tally
    }

    fn own_rules(&mut self, group: &Group<'a>) -> Vec<Rule<'a>> {
        let needs: &'a SchedulingSpec = &group.pod.needs;
        let mut rules = Vec::new();
        for port in &needs.host_ports {
            rules.push(Rule {
                tally: self.tally(keys::HOSTNAME, Counted::Port(port)),
                test: Test::Apart,
                wished: false,
            });
        }
        rules.extend(needs.spread.iter().map(|spread| self.spread(group, spread, &needs.spread)));
        rules.extend(self.together(group, &needs.affinity));
        rules.extend(needs.anti_affinity.iter().map(|term| self.apart(term)));

        let required = rules.len();
        for wish in group.wishes.iter() {
            match wish {
                Wish::Spread(spread) => rules.push(self.spread(group, spread, std::slice::from_ref(spread))),
                Wish::Affinity(term) => rules.extend(self.together(group, std::slice::from_ref(term))),
                Wish::AntiAffinity(term) => rules.push(self.apart(term)),
                Wish::EarliestTerm | Wish::Node(_) | Wish::NoSoftTaints => {}
            }
        }
        rules[required..].iter_mut().for_each(|rule| rule.wished = true);
        rules
    }

    fn spread(&mut self, group: &Group<'a>, spread: &'a Spread, all: &'a [Spread]) -> Rule<'a> {
        let pod = group.pod;
        let (scope, _) = self.scopes.insert_full(Scope {
            nodes: spread.honors_affinity.then_some(&pod.needs.nodes),
            tolerations: spread.honors_taints.then_some(&pod.needs.tolerations),
            keys: all.iter().map(|spread| &spread.key).collect(),
        });
        // Here alone, kube-scheduler counts no pods for an empty selector.
        let selector = if spread.selector.requirements().is_empty() { &Selector::Nothing } else { &spread.selector };
        let tally = self.tally(&spread.key, Counted::Spread { namespace: &pod.id.namespace, selector, scope });
        Rule {
            tally,
            test: Test::Spread { spread, scope, selects_self: selector.matches(&*pod.labels) },
            wished: false,
        }
    }

    fn apart(&mut self, term: &'a AffinityTerm) -> Rule<'a> {
        Rule { tally: self.tally(&term.key, Counted::Selected(vec![term])), test: Test::Apart, wished: false }
    }

    /// kube-scheduler counts a pod towards any of the terms only if all of them select it.
    fn together(&mut self, group: &Group<'a>, terms: &'a [AffinityTerm]) -> Vec<Rule<'a>> {
        let tallies: Vec<_> =
            terms.iter().map(|term| self.tally(&term.key, Counted::Selected(terms.iter().collect()))).collect();
        let selects_self = terms.iter().all(|term| self.selects(term, &group.pod.id.namespace, &group.pod.labels));
        let rule = |(term, tally): (&'a AffinityTerm, &usize)| {
            let test = Test::Together { term, first_of: selects_self.then(|| tallies.clone()) };
            Rule { tally: *tally, test, wished: false }
        };
        terms.iter().zip(&tallies).map(rule).collect()
    }

    fn ties(&self, group: &Group<'a>, rules: Vec<Rule<'a>>) -> Ties<'a> {
        let feeds = self.feeds(&group.pod.id.namespace, &group.pod.labels, &group.pod.needs);
        let touched = || rules.iter().map(|rule| rule.tally).chain(feeds.iter().copied());
        let mut shared_keys: Vec<_> = touched()
            .filter_map(|tally| if let Level::Shared(key) = self.tallies[tally].level { Some(key) } else { None })
            .collect();
        shared_keys.sort_unstable();
        shared_keys.dedup();
        let ceiling = |rule: &Rule| match rule.test {
            Test::Apart => Some((rule.tally, 0)),
            Test::Spread { spread, selects_self, .. } => {
                Some((rule.tally, spread.max_skew.saturating_sub(selects_self.into())))
            }
            Test::Together { .. } => None,
        };
        let host = HostTies {
            feeds: feeds.iter().copied().filter(|tally| self.is_on_host(*tally)).collect(),
            ceilings: rules.iter().filter(|rule| self.is_on_host(rule.tally)).filter_map(ceiling).collect(),
        };
        let follows_on_host =
            rules.iter().any(|rule| matches!(rule.test, Test::Together { .. }) && self.is_on_host(rule.tally));
        Ties { rules, feeds, host, shared_keys, follows_on_host, partners: Vec::new(), followers: Vec::new() }
    }

    fn link_followers(&mut self) {
        let mut readers: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        for (group, ties) in self.ties.iter().enumerate() {
            let together = ties.rules.iter().filter(|rule| matches!(rule.test, Test::Together { .. }));
            together.for_each(|rule| readers.entry(rule.tally).or_default().push(group));
        }
        for group in 0..if readers.is_empty() { 0 } else { self.ties.len() } {
            for tally in self.ties[group].feeds.clone() {
                for &follower in readers.get(&tally).into_iter().flatten().filter(|follower| **follower != group) {
                    match self.tallies[tally].level {
                        Level::Host => self.ties[follower].partners.push(group),
                        Level::Shared(_) => self.ties[group].followers.push(follower),
                    }
                }
            }
        }
    }
}
