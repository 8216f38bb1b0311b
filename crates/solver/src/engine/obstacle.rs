//! The engine's verdicts.

use std::collections::BTreeSet;

use dovetail_model::{Attachment, FilterFailure, Machine, Name, NodeFilter, Taint, first_untolerated};

use super::{Board, Site};
use crate::topology::{HostCounts, Level, Outlook, Rule, Test};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    /// Exactly what kube-scheduler would say of the machines on the board.
    Scheduler,
    /// Stricter, for deciding what to buy: preferences are rules, and spread counts the domains that could be had.
    Buyer,
}

/// A [`FilterFailure`] that costs nothing to make, since most are never read.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Obstacle<'p> {
    Closed,
    Resource(usize),
    Taint(&'p Taint),
    Labels(&'p NodeFilter),
    VolumeLabels(&'p NodeFilter),
    /// A preferred node term, or a new node's type, does not suit the group.
    Unsuited,
    AttachLimit(&'p Name, u32),
    Rule(&'p Rule<'p>),
}

impl<'p> Board<'p> {
    /// What keeps one more pod of the group out of the bin.
    #[inline]
    pub(crate) fn obstacle(&self, group: usize, bin: usize, view: View) -> Option<Obstacle<'p>> {
        let excess = self.problem.groups[group].size.first_excess(&self.bins[bin].free).map(Obstacle::Resource);
        excess
            .or_else(|| self.mismatch(group, bin, view))
            .or_else(|| self.broken_rule(group, bin, view).map(Obstacle::Rule))
    }

    /// What keeps the group out of the bin, whatever room it has and whatever the rules between pods say.
    pub(crate) fn mismatch(&self, index: usize, bin: usize, view: View) -> Option<Obstacle<'p>> {
        let problem = self.problem;
        let machine = match &self.bins[bin].site {
            _ if !self.bins[bin].takes_pods() => return Some(Obstacle::Closed),
            Site::Existing { machine, .. } => machine,
            Site::New(purchase) => {
                let types = &problem.access(index).0[purchase.lane];
                let slots = &problem.supply.lanes[purchase.lane].slots;
                return purchase
                    .slots
                    .iter()
                    .any(|slot| !types.contains(slots[*slot].index))
                    .then_some(Obstacle::Unsuited);
            }
        };
        let (group, filter) = (&problem.groups[index], &problem.filters[index]);
        let name = machine.node_name().map(Name::as_str);
        if let Some(taint) = first_untolerated(machine.taints(), filter.tolerations) {
            return Some(Obstacle::Taint(taint));
        }
        if !filter.nodes.matches(name, machine) {
            return Some(Obstacle::Labels(filter.nodes));
        }
        if let Some(volume) = filter.volumes.iter().find(|volume| !volume.matches(name, machine)) {
            return Some(Obstacle::VolumeLabels(volume));
        }
        let unwanted = || {
            filter.first_untolerated(machine.taints()).is_some()
                || filter.terms.iter().any(|term| term.first_unmet(name, machine).is_some())
        };
        if view == View::Buyer && unwanted() {
            return Some(Obstacle::Unsuited);
        }
        self.exceeded_attach_limit(&group.volumes.attachments, bin)
    }

    /// The first rule between pods that one more pod of the group in the bin would break.
    #[inline]
    pub(crate) fn broken_rule(&self, group: usize, bin: usize, view: View) -> Option<&'p Rule<'p>> {
        let position = &self.bins[bin].position;
        let outlook = self.outlook(group, view);
        let rules = &self.problem.topology.ties[group].rules;
        rules.iter().find(|rule| !self.counts.allows(rule, position.locale, &position.host, outlook))
    }

    /// The first rule between pods that keeps the group out of a locale, on whichever host.
    pub(crate) fn broken_shared_rule(&self, group: usize, locale: usize) -> Option<&'p Rule<'p>> {
        let topology = &self.problem.topology;
        let mut shared =
            topology.ties[group].rules.iter().filter(|rule| topology.tallies[rule.tally].level != Level::Host);
        shared.find(|rule| !self.counts.allows(rule, locale, &HostCounts::default(), self.outlook(group, View::Buyer)))
    }

    /// How many pods the group's spread constraints count in a locale.
    pub(crate) fn crowding(&self, group: usize, locale: usize) -> u32 {
        let spreads =
            self.problem.topology.ties[group].rules.iter().filter(|rule| matches!(rule.test, Test::Spread { .. }));
        spreads.filter_map(|rule| self.counts.count(rule.tally, locale, &HostCounts::default())).sum()
    }

    pub(crate) fn describe(&self, obstacle: Obstacle<'_>, group: usize, bin: usize) -> FilterFailure {
        let first_unmet = |filter: &NodeFilter| {
            let machine = self.bins[bin].machine()?;
            filter.0.first()?.first_unmet(machine.node_name().map(Name::as_str), machine).cloned()
        };
        match obstacle {
            Obstacle::Closed => FilterFailure::Closed,
            Obstacle::Resource(axis) => FilterFailure::Resources {
                resource: self.problem.axes.name(axis).into(),
                asked: self.problem.groups[group].size[axis],
                free: self.bins[bin].free[axis],
            },
            Obstacle::Taint(taint) => FilterFailure::Taint(taint.clone()),
            Obstacle::Labels(filter) => FilterFailure::NodeAffinity(first_unmet(filter)),
            Obstacle::VolumeLabels(filter) => FilterFailure::VolumeAffinity(first_unmet(filter)),
            Obstacle::Unsuited => FilterFailure::NodeAffinity(None),
            Obstacle::AttachLimit(driver, limit) => FilterFailure::AttachLimit { driver: driver.clone(), limit },
            Obstacle::Rule(rule) => self.problem.topology.refusal(rule),
        }
    }

    fn outlook(&self, group: usize, view: View) -> Outlook<'_> {
        match view {
            View::Scheduler => Outlook::AsIs,
            View::Buyer => Outlook::Buying(&self.prospects[group].locales),
        }
    }

    fn exceeded_attach_limit(&self, wanted: &[Attachment<'p>], bin: usize) -> Option<Obstacle<'p>> {
        wanted.first()?;
        let problem = self.problem;
        let Site::Existing { machine, attached, .. } = &self.bins[bin].site else { return None };
        let node = machine.node_name()?;
        let limits = problem.cluster.storage.attach_limits.get(node)?;
        let added = self.bins[bin].contents.iter().flat_map(|(group, _)| &problem.groups[*group].volumes.attachments);
        let held: BTreeSet<_> = attached.get_or_init(|| self.attached_to(machine)).iter().chain(added).collect();
        limits.iter().find_map(|(driver, limit)| {
            let more = wanted.iter().filter(|each| each.driver == driver && !held.contains(each)).count();
            let idle = self.idle_attachments.get_or_init(|| problem.cluster.idle_attachments());
            let total = more
                + idle.get(&(node, driver)).unwrap_or(&0)
                + held.iter().filter(|each| each.driver == driver).count();
            (more > 0 && total > *limit as usize).then_some(Obstacle::AttachLimit(driver, *limit))
        })
    }

    fn attached_to(&self, machine: &Machine<'p>) -> BTreeSet<Attachment<'p>> {
        let cluster = self.problem.cluster;
        let bound = machine.node_name().into_iter().flat_map(|name| cluster.pods_on(name));
        let planned = machine.claim.into_iter().flat_map(|claim| cluster.planned_pods(claim));
        let nominated = cluster.unbound_pods().filter(|pod| pod.nominated_node.as_ref() == machine.node_name());
        bound.chain(planned).chain(nominated).flat_map(|pod| cluster.storage.attachments_of(pod)).collect()
    }
}
