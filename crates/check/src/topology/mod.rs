//! The rules between pods: topology spread, affinity and anti-affinity.
//!
//! Each rule reads a [`DomainCounter`], which counts certain pods in each topology domain. All counters are first
//! filled from the cluster's indexes. Replaying the plan then takes a few counter updates for each placement.

mod compile;
mod counter;
mod groups;

use dovetail_model::{AffinityTerm, LabelSource, Name, Spread};

use crate::context::{AuditContext, HostId};
use crate::{Fault, Problem};
use compile::{CompiledRules, CounterId};
use counter::DomainCounter;
use groups::{GroupId, Groups};

#[derive(Clone)]
enum Rule<'a> {
    /// The counter counts the pods that the constraint selects.
    Spread { spread: &'a Spread, selects_itself: bool, counter: CounterId },
    /// Each term has a counter, over its topology key, of the pods that match all the terms.
    Affinity { terms: Vec<(&'a AffinityTerm, CounterId)>, selects_itself: bool },
    /// The counter counts the pods that this pod's term selects.
    AntiAffinity(&'a AffinityTerm, CounterId),
    /// Another pod's anti-affinity term selects this pod. The counter counts the pods that have the term.
    Repelled(&'a AffinityTerm, CounterId),
}

pub(crate) fn check(context: &AuditContext<'_>, faults: &mut Vec<Fault>) {
    let mut groups = Groups::default();
    let placed: Vec<_> = context.placements.iter().map(|(placement, _)| groups.of_placed_pod(&placement.pod)).collect();
    let mut awaited: Vec<(GroupId, HostId)> = Vec::new();
    for (id, host) in context.hosts.iter().enumerate() {
        awaited.extend(host.awaited_pods.iter().map(|pod| (groups.of_pod(pod), id)));
        awaited.extend(host.awaited_daemons.iter().map(|daemon| (groups.of_daemon(daemon), id)));
    }
    let (on_existing, on_new) = awaited.split_at(awaited.partition_point(|&(_, host)| host < context.first_new_host));

    let mut compiled = CompiledRules::new(context, &groups);
    on_existing.iter().for_each(|&(group, host)| compiled.record(group, host));
    let mut new_nodes_exist = false;
    for (&(placement, host), group) in context.placements.iter().zip(placed) {
        if host >= context.first_new_host && !new_nodes_exist {
            new_nodes_exist = true;
            on_new.iter().for_each(|&(group, host)| compiled.record(group, host));
        }
        let checker = PlacementCheck { context, counters: &compiled.counters, host, new_nodes_exist };
        if let Err(problem) = compiled.rules[group].iter().try_for_each(|rule| checker.check(rule)) {
            faults.push(Fault::of_placement(placement, problem));
        }
        compiled.record(group, host);
    }
}

/// Checks one placement against the counters as they stand at that point of the plan.
struct PlacementCheck<'a> {
    context: &'a AuditContext<'a>,
    counters: &'a [DomainCounter],
    host: HostId,
    new_nodes_exist: bool,
}

impl PlacementCheck<'_> {
    fn check(&self, rule: &Rule<'_>) -> Result<(), Problem> {
        let is_in_domain =
            |counter: CounterId| self.counters[counter].count_at(self.host).is_some_and(|count| count > 0);
        match *rule {
            Rule::Spread { spread, selects_itself, counter } => self.check_spread(spread, selects_itself, counter),
            Rule::Affinity { ref terms, selects_itself } => {
                terms.iter().try_for_each(|(term, _)| self.require_label(&term.key))?;
                // The first pod that matches its own affinity may go anywhere, or such a workload could never start.
                let is_first = selects_itself && terms.iter().all(|&(_, counter)| self.counters[counter].is_empty());
                match terms.iter().find(|&&(_, counter)| !is_first && !is_in_domain(counter)) {
                    Some((term, _)) => {
                        Err(Problem::Affinity { key: term.key.clone(), selector: term.selector.clone() })
                    }
                    None => Ok(()),
                }
            }
            Rule::AntiAffinity(term, counter) if is_in_domain(counter) => {
                Err(Problem::AntiAffinity { key: term.key.clone(), selector: term.selector.clone() })
            }
            Rule::Repelled(term, counter) if is_in_domain(counter) => {
                Err(Problem::Repelled { key: term.key.clone(), selector: term.selector.clone() })
            }
            Rule::AntiAffinity(..) | Rule::Repelled(..) => Ok(()),
        }
    }

    fn check_spread(&self, spread: &Spread, selects_itself: bool, counter: CounterId) -> Result<(), Problem> {
        let counter = &self.counters[counter];
        let Some(here) = counter.count_at(self.host) else {
            // If the host has the key, it was left out for breaking another rule, which reports its own fault.
            return self.require_label(&spread.key);
        };
        let domains = counter.domain_count(self.new_nodes_exist);
        let least = if domains < spread.min_domains { 0 } else { counter.least_of(domains) };
        let skew = here + u32::from(selects_itself) - least;
        if skew > spread.max_skew {
            return Err(Problem::Spread { key: spread.key.clone(), skew, max_skew: spread.max_skew });
        }
        Ok(())
    }

    fn require_label(&self, key: &Name) -> Result<(), Problem> {
        self.context.hosts[self.host].label(key).map(drop).ok_or_else(|| Problem::MissingTopologyKey(key.clone()))
    }
}
