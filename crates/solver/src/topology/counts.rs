//! The current values of the counters, and the evaluation of rules against them.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::{Counted, HostConstraints, Level, Locations, Rule, RuleKind, Topology};

/// One machine's host counters, as sorted pairs of a counter and its value. Most are zero, and are left out.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostCounts(SmallVec<[(u32, u32); 4]>);

impl HostCounts {
    #[inline]
    pub(crate) fn get(&self, counter: usize) -> u32 {
        self.find(counter).map_or(0, |index| self.0[index].1)
    }

    /// Returns the new count.
    pub(crate) fn add(&mut self, counter: usize, change: i32) -> u32 {
        let index = self.find(counter).unwrap_or_else(|index| {
            self.0.insert(index, (counter as u32, 0));
            index
        });
        self.0[index].1 = self.0[index].1.saturating_add_signed(change);
        self.0[index].1
    }

    /// How many more pods with these constraints the machine may take.
    #[inline]
    pub(crate) fn headroom(&self, constraints: &HostConstraints) -> u32 {
        let under = |&(counter, max_count): &(usize, u32)| match max_count.checked_sub(self.get(counter)) {
            None => 0,
            Some(slack) if constraints.counted_in.contains(&counter) => slack.saturating_add(1),
            Some(_) => u32::MAX,
        };
        constraints.max_counts.iter().map(under).min().unwrap_or(u32::MAX)
    }

    #[inline]
    fn find(&self, counter: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&(counter as u32), |(counter, _)| *counter)
    }
}

/// A machine's place in the topology, and the counts of the pods on it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Position {
    pub(crate) location: usize,
    /// The spread scopes that include the machine.
    pub(crate) scopes: FixedBitSet,
    pub(crate) host: HostCounts,
}

/// The domains that a spread constraint compares.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SpreadDomains<'l> {
    /// Only domains that have a machine, as in kube-scheduler. Preferences are ignored.
    Existing,
    /// Also a new, empty host, and each of these locations where the pod could get a node. Preferences count as rules.
    Launchable(&'l [usize]),
}

pub(crate) struct Counts<'p> {
    topology: &'p Topology<'p>,
    locations: &'p Locations<'p>,
    /// The number of pods, by counter and domain. For a host counter it is a histogram instead: how many machines hold
    /// one pod, two pods and so on.
    domains: Vec<Vec<u32>>,
    totals: Vec<u32>,
    /// The number of machines, by scope and location.
    machines: Vec<Vec<u32>>,
}

impl<'p> Counts<'p> {
    pub(crate) fn new(topology: &'p Topology<'p>, locations: &'p Locations<'p>) -> Self {
        let width = |level| if let Level::Shared(key) = level { locations.domain_count(key) } else { 0 };
        Self {
            topology,
            locations,
            domains: topology.counters.iter().map(|counter| vec![0; width(counter.level)]).collect(),
            totals: vec![0; topology.counters.len()],
            machines: vec![vec![0; locations.len()]; topology.scopes.len()],
        }
    }

    /// Adds a machine. With `change` of -1, removes it.
    pub(crate) fn add_machine(&mut self, position: &Position, change: i32) {
        for scope in position.scopes.ones() {
            bump(&mut self.machines[scope][position.location], change);
        }
    }

    pub(crate) fn add_pods(&mut self, counted_in: &[usize], position: &mut Position, change: i32) {
        for &counter in counted_in {
            let definition = &self.topology.counters[counter];
            if matches!(definition.counted, Counted::Spread { scope, .. } if !position.scopes.contains(scope)) {
                continue;
            }
            if definition.level != Level::Host {
                self.add_shared(counter, position.location, change);
                continue;
            }
            let after = position.host.add(counter, change);
            bump(&mut self.totals[counter], change);
            let histogram = &mut self.domains[counter];
            for (pods, machines) in [(after.saturating_add_signed(-change) as usize, -1), (after as usize, 1)] {
                if pods > 0 {
                    histogram.resize(histogram.len().max(pods), 0);
                    bump(&mut histogram[pods - 1], machines);
                }
            }
        }
    }

    /// Counts pods in a location but on no particular machine. A host counter ignores this.
    pub(crate) fn add_shared(&mut self, counter: usize, location: usize, change: i32) {
        if let Some(domain) = self.shared_domain(counter, location) {
            bump(&mut self.domains[counter][domain], change);
            bump(&mut self.totals[counter], change);
        }
    }

    /// The counter's value in a machine's domain, or `None` if the machine lacks the topology key.
    #[inline]
    pub(crate) fn count(&self, counter: usize, location: usize, host: &HostCounts) -> Option<u32> {
        match self.topology.counters[counter].level {
            Level::Host => Some(host.get(counter)),
            Level::Shared(key) => Some(self.domains[counter][self.locations.domain(location, key)?]),
        }
    }

    /// Whether one more pod may join a machine.
    #[inline]
    pub(crate) fn allows(
        &self,
        rule: &Rule<'_>,
        location: usize,
        host: &HostCounts,
        spread_domains: SpreadDomains<'_>,
    ) -> bool {
        if rule.is_preference && matches!(spread_domains, SpreadDomains::Existing) {
            return true;
        }
        match (&rule.kind, self.count(rule.counter, location, host)) {
            (RuleKind::AntiAffinity, count) => count.is_none_or(|count| count == 0),
            (_, None) => false,
            (RuleKind::Affinity { self_match_counters, .. }, Some(count)) => {
                count > 0
                    || self_match_counters
                        .as_ref()
                        .is_some_and(|counters| counters.iter().all(|counter| self.totals[*counter] == 0))
            }
            (&RuleKind::Spread { spread, scope, selects_self }, Some(count)) => {
                let Some(needed) = (count + u32::from(selects_self)).checked_sub(spread.max_skew) else { return true };
                needed == 0 || self.emptiest(rule.counter, scope, spread.min_domains, spread_domains) >= needed
            }
        }
    }

    fn shared_domain(&self, counter: usize, location: usize) -> Option<usize> {
        match self.topology.counters[counter].level {
            Level::Shared(key) => self.locations.domain(location, key),
            Level::Host => None,
        }
    }

    /// The count of a spread's emptiest domain, which is zero while there are fewer than `min_domains`.
    fn emptiest(&self, counter: usize, scope: usize, min_domains: u32, spread_domains: SpreadDomains<'_>) -> u32 {
        let counts = &self.domains[counter];
        let machines = &self.machines[scope];
        match (self.topology.counters[counter].level, spread_domains) {
            (Level::Host, SpreadDomains::Launchable(_)) => 0,
            (Level::Host, SpreadDomains::Existing) => {
                let hosts: u32 = machines.iter().sum();
                let all_hold_some = hosts >= min_domains && counts.iter().sum::<u32>() == hosts;
                counts.iter().position(|machines| all_hold_some && *machines > 0).map_or(0, |index| index as u32 + 1)
            }
            (Level::Shared(key), _) => {
                let present = (0..machines.len()).filter(|location| machines[*location] > 0);
                let possible = if let SpreadDomains::Launchable(locations) = spread_domains { locations } else { &[] };
                let domains =
                    present.chain(possible.iter().copied()).filter_map(|location| self.locations.domain(location, key));
                if min_domains > 1 && domains.clone().collect::<FixedBitSet>().count_ones(..) < min_domains as usize {
                    return 0;
                }
                domains.map(|domain| counts[domain]).min().unwrap_or(0)
            }
        }
    }
}

fn bump(count: &mut u32, change: i32) {
    *count = count.saturating_add_signed(change);
}
