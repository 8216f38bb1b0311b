//! The rules between pods: topology spread, affinity and anti-affinity.
//!
//! Each rule is a question about a [`Tally`]: how many pods of some sort each domain holds. All tallies are set up
//! first, from the cluster's indexes. The replay then costs a few counter updates for each placement.

mod groups;
mod rulebook;
mod tally;

use dovetail_model::{AffinityTerm, LabelSource, Name, Spread};

use crate::world::{HostId, World};
use crate::{Fault, Problem};
use groups::{GroupId, Groups};
use rulebook::{Rulebook, TallyId};
use tally::Tally;

#[derive(Clone)]
enum Rule<'a> {
    /// The tally is of the pods that the constraint selects.
    Spread { spread: &'a Spread, selects_itself: bool, tally: TallyId },
    /// For each term, the tally over its key of the pods that match all the terms.
    Affinity { terms: Vec<(&'a AffinityTerm, TallyId)>, selects_itself: bool },
    /// The tally is of the pods that this pod's term selects.
    AntiAffinity(&'a AffinityTerm, TallyId),
    /// The tally is of the pods that have this term, which selects this pod.
    Repelled(&'a AffinityTerm, TallyId),
}

pub(crate) fn check(world: &World<'_>, faults: &mut Vec<Fault>) {
    let mut groups = Groups::default();
    let placed: Vec<_> = world.steps.iter().map(|(placement, _)| groups.of_placed_pod(&placement.pod)).collect();
    let mut awaited: Vec<(GroupId, HostId)> = Vec::new();
    for (id, host) in world.hosts.iter().enumerate() {
        awaited.extend(host.awaited_pods.iter().map(|pod| (groups.of_pod(pod), id)));
        awaited.extend(host.awaited_daemons.iter().map(|daemon| (groups.of_daemon(daemon), id)));
    }
    let (on_existing, on_new) = awaited.split_at(awaited.partition_point(|&(_, host)| host < world.first_new_host));

    let mut book = Rulebook::new(world, &groups);
    on_existing.iter().for_each(|&(group, host)| book.record(group, host));
    let mut new_nodes_exist = false;
    for (&(placement, host), group) in world.steps.iter().zip(placed) {
        if host >= world.first_new_host && !new_nodes_exist {
            new_nodes_exist = true;
            on_new.iter().for_each(|&(group, host)| book.record(group, host));
        }
        let trial = Trial { world, tallies: &book.tallies, host, new_nodes_exist };
        if let Err(problem) = book.rules[group].iter().try_for_each(|rule| trial.check(rule)) {
            faults.push(Fault::of_placement(placement, problem));
        }
        book.record(group, host);
    }
}

/// One host, at one moment of the replay.
struct Trial<'a> {
    world: &'a World<'a>,
    tallies: &'a [Tally],
    host: HostId,
    new_nodes_exist: bool,
}

impl Trial<'_> {
    fn check(&self, rule: &Rule<'_>) -> Result<(), Problem> {
        let is_near = |tally: TallyId| self.tallies[tally].beside(self.host).is_some_and(|count| count > 0);
        match *rule {
            Rule::Spread { spread, selects_itself, tally } => self.check_spread(spread, selects_itself, tally),
            Rule::Affinity { ref terms, selects_itself } => {
                terms.iter().try_for_each(|(term, _)| self.require_label(&term.key))?;
                // Otherwise pods that want each other's company could never start.
                let is_first = selects_itself && terms.iter().all(|&(_, tally)| self.tallies[tally].is_empty());
                match terms.iter().find(|&&(_, tally)| !is_first && !is_near(tally)) {
                    Some((term, _)) => {
                        Err(Problem::Affinity { key: term.key.clone(), selector: term.selector.clone() })
                    }
                    None => Ok(()),
                }
            }
            Rule::AntiAffinity(term, tally) if is_near(tally) => {
                Err(Problem::AntiAffinity { key: term.key.clone(), selector: term.selector.clone() })
            }
            Rule::Repelled(term, tally) if is_near(tally) => {
                Err(Problem::Repelled { key: term.key.clone(), selector: term.selector.clone() })
            }
            Rule::AntiAffinity(..) | Rule::Repelled(..) => Ok(()),
        }
    }

    fn check_spread(&self, spread: &Spread, selects_itself: bool, tally: TallyId) -> Result<(), Problem> {
        let tally = &self.tallies[tally];
        let Some(here) = tally.beside(self.host) else {
            // A host that has the key is left out only for breaking another rule, which has its own fault.
            return self.require_label(&spread.key);
        };
        let domains = tally.domain_count(self.new_nodes_exist);
        let least = if domains < spread.min_domains { 0 } else { tally.least_of(domains) };
        let skew = here + u32::from(selects_itself) - least;
        if skew > spread.max_skew {
            return Err(Problem::Spread { key: spread.key.clone(), skew, max_skew: spread.max_skew });
        }
        Ok(())
    }

    fn require_label(&self, key: &Name) -> Result<(), Problem> {
        self.world.hosts[self.host].label(key).map(drop).ok_or_else(|| Problem::MissingTopologyKey(key.clone()))
    }
}
