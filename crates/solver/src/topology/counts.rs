//! The tallies' current values, and what the rules make of them.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::{Counted, HostTies, Level, Locales, Rule, Test, Topology};

/// One machine's host tallies, sorted. Most are zero and absent.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostCounts(SmallVec<[(u32, u32); 4]>);

impl HostCounts {
    #[inline]
    pub(crate) fn get(&self, tally: usize) -> u32 {
        self.find(tally).map_or(0, |index| self.0[index].1)
    }

    /// Returns the new count.
    pub(crate) fn add(&mut self, tally: usize, change: i32) -> u32 {
        let index = self.find(tally).unwrap_or_else(|index| {
            self.0.insert(index, (tally as u32, 0));
            index
        });
        self.0[index].1 = self.0[index].1.saturating_add_signed(change);
        self.0[index].1
    }

    /// How many more pods with these ties the machine may take.
    #[inline]
    pub(crate) fn headroom(&self, ties: &HostTies) -> u32 {
        let under = |&(tally, ceiling): &(usize, u32)| match ceiling.checked_sub(self.get(tally)) {
            None => 0,
            Some(slack) if ties.feeds.contains(&tally) => slack.saturating_add(1),
            Some(_) => u32::MAX,
        };
        ties.ceilings.iter().map(under).min().unwrap_or(u32::MAX)
    }

    #[inline]
    fn find(&self, tally: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&(tally as u32), |(tally, _)| *tally)
    }
}

/// Where a machine stands in the topology.
#[derive(Debug, Clone, Default)]
pub(crate) struct Position {
    pub(crate) locale: usize,
    /// The scopes that include it.
    pub(crate) scopes: FixedBitSet,
    pub(crate) host: HostCounts,
}

/// Which world a rule is judged in.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Outlook<'l> {
    /// kube-scheduler's: only required rules, and only domains that have a machine.
    AsIs,
    /// A buyer's: preferences count, and so do an empty host and each of these locales, where the pod could have one.
    Buying(&'l [usize]),
}

pub(crate) struct Counts<'p> {
    topology: &'p Topology<'p>,
    locales: &'p Locales<'p>,
    /// By tally and domain. For a host tally it is instead how many machines hold one pod, two pods and so on.
    domains: Vec<Vec<u32>>,
    totals: Vec<u32>,
    /// By scope: its machines in each locale.
    machines: Vec<Vec<u32>>,
}

impl<'p> Counts<'p> {
    pub(crate) fn new(topology: &'p Topology<'p>, locales: &'p Locales<'p>) -> Self {
        let width = |level| if let Level::Shared(key) = level { locales.domain_count(key) } else { 0 };
        Self {
            topology,
            locales,
            domains: topology.tallies.iter().map(|tally| vec![0; width(tally.level)]).collect(),
            totals: vec![0; topology.tallies.len()],
            machines: vec![vec![0; locales.len()]; topology.scopes.len()],
        }
    }

    /// Counts a machine in, or with -1 out.
    pub(crate) fn add_machine(&mut self, position: &Position, change: i32) {
        for scope in position.scopes.ones() {
            bump(&mut self.machines[scope][position.locale], change);
        }
    }

    pub(crate) fn add_pods(&mut self, feeds: &[usize], position: &mut Position, change: i32) {
        for &tally in feeds {
            let definition = &self.topology.tallies[tally];
            if matches!(definition.counted, Counted::Spread { scope, .. } if !position.scopes.contains(scope)) {
                continue;
            }
            if definition.level != Level::Host {
                self.add_shared(tally, position.locale, change);
                continue;
            }
            let after = position.host.add(tally, change);
            bump(&mut self.totals[tally], change);
            let histogram = &mut self.domains[tally];
            for (pods, machines) in [(after.saturating_add_signed(-change) as usize, -1), (after as usize, 1)] {
                if pods > 0 {
                    histogram.resize(histogram.len().max(pods), 0);
                    bump(&mut histogram[pods - 1], machines);
                }
            }
        }
    }

    /// Counts pods in a locale but on no machine in particular. A host tally ignores this.
    pub(crate) fn add_shared(&mut self, tally: usize, locale: usize, change: i32) {
        if let Some(domain) = self.shared_domain(tally, locale) {
            bump(&mut self.domains[tally][domain], change);
            bump(&mut self.totals[tally], change);
        }
    }

    /// `None` where the machine lacks the tally's key.
    #[inline]
    pub(crate) fn count(&self, tally: usize, locale: usize, host: &HostCounts) -> Option<u32> {
        match self.topology.tallies[tally].level {
            Level::Host => Some(host.get(tally)),
            Level::Shared(key) => Some(self.domains[tally][self.locales.domain(locale, key)?]),
        }
    }

    /// Whether one more pod may join a machine.
    #[inline]
    pub(crate) fn allows(&self, rule: &Rule<'_>, locale: usize, host: &HostCounts, outlook: Outlook<'_>) -> bool {
        if rule.wished && matches!(outlook, Outlook::AsIs) {
            return true;
        }
        match (&rule.test, self.count(rule.tally, locale, host)) {
            (Test::Apart, count) => count.is_none_or(|count| count == 0),
            (_, None) => false,
            (Test::Together { first_of, .. }, Some(count)) => {
                count > 0
                    || first_of.as_ref().is_some_and(|tallies| tallies.iter().all(|tally| self.totals[*tally] == 0))
            }
            (&Test::Spread { spread, scope, selects_self }, Some(count)) => {
                let Some(needed) = (count + u32::from(selects_self)).checked_sub(spread.max_skew) else { return true };
                needed == 0 || self.emptiest(rule.tally, scope, spread.min_domains, outlook) >= needed
            }
        }
    }

    fn shared_domain(&self, tally: usize, locale: usize) -> Option<usize> {
        match self.topology.tallies[tally].level {
            Level::Shared(key) => self.locales.domain(locale, key),
            Level::Host => None,
        }
    }

    /// The count of a spread's emptiest domain, which is zero while there are fewer than `min_domains`.
    fn emptiest(&self, tally: usize, scope: usize, min_domains: u32, outlook: Outlook<'_>) -> u32 {
        let counts = &self.domains[tally];
        let machines = &self.machines[scope];
        match (self.topology.tallies[tally].level, outlook) {
            (Level::Host, Outlook::Buying(_)) => 0,
            (Level::Host, Outlook::AsIs) => {
                let hosts: u32 = machines.iter().sum();
                let all_hold_some = hosts >= min_domains && counts.iter().sum::<u32>() == hosts;
                counts.iter().position(|machines| all_hold_some && *machines > 0).map_or(0, |index| index as u32 + 1)
            }
            (Level::Shared(key), _) => {
                let present = (0..machines.len()).filter(|locale| machines[*locale] > 0);
                let possible = if let Outlook::Buying(locales) = outlook { locales } else { &[] };
                let domains =
                    present.chain(possible.iter().copied()).filter_map(|locale| self.locales.domain(locale, key));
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
