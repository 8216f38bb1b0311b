//! Counts of pods by topology domain.

use std::rc::Rc;

use dovetail_model::{LabelSource, Name, NodeFilter, SchedulingSpec, Spread, Toleration, keys};
use rustc_hash::FxHashMap;

use crate::context::{AuditContext, Host, HostId, HostKind};

/// A topology key, and which hosts take part.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Scope<'a> {
    key: &'a Name,
    required_keys: Vec<&'a Name>,
    nodes: Option<&'a NodeFilter>,
    tolerations: Option<&'a [Toleration]>,
}

impl<'a> Scope<'a> {
    pub(super) fn all_hosts(key: &'a Name) -> Self {
        Self { key, required_keys: Vec::new(), nodes: None, tolerations: None }
    }

    /// kube-scheduler counts a node only if it has the keys of all of the pod's constraints.
    pub(super) fn of_spread(spread: &'a Spread, needs: &'a SchedulingSpec) -> Self {
        Self {
            key: &spread.key,
            required_keys: needs.spread.iter().map(|each| &each.key).collect(),
            nodes: spread.honors_affinity.then_some(&needs.nodes),
            tolerations: spread.honors_taints.then_some(&needs.tolerations),
        }
    }

    fn includes(&self, host: &Host<'_>) -> bool {
        self.required_keys.iter().all(|key| host.label(key).is_some())
            && self.nodes.is_none_or(|nodes| nodes.matches(host.name(), host))
            && self.tolerations.is_none_or(|tolerations| host.untolerated_taint(tolerations).is_none())
    }
}

/// The domains of a scope, numbered.
pub(super) struct Domains {
    of_host: Vec<Option<u32>>,
    without_new_nodes: u32,
    with_new_nodes: u32,
}

impl Domains {
    pub(super) fn new(context: &AuditContext<'_>, scope: &Scope<'_>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut of_host = Vec::with_capacity(context.hosts.len());
        for host in &context.hosts {
            // New nodes have no names yet, but will each have their own.
            let unnamed = match host.kind {
                HostKind::New { index, .. } if scope.key == keys::HOSTNAME => Some(index),
                _ => None,
            };
            let next = numbers.len() as u32;
            let value = host.label(scope.key).filter(|_| scope.includes(host));
            of_host.push(value.map(|value| *numbers.entry((value, unnamed)).or_insert(next)));
        }
        let count = |hosts: &[Option<u32>]| hosts.iter().flatten().max().map_or(0, |highest| highest + 1);
        Self { without_new_nodes: count(&of_host[..context.first_new_host]), with_new_nodes: count(&of_host), of_host }
    }
}

pub(super) struct DomainCounter {
    domains: Rc<Domains>,
    counts: FxHashMap<u32, u32>,
    /// At index `n`, how many domains hold more than `n` pods. This finds the least count without a scan.
    holding_more_than: Vec<u32>,
}

impl DomainCounter {
    pub(super) fn new(domains: Rc<Domains>) -> Self {
        Self { domains, counts: FxHashMap::default(), holding_more_than: Vec::new() }
    }

    pub(super) fn add(&mut self, host: HostId) {
        let Some(domain) = self.domains.of_host[host] else { return };
        let count = self.counts.entry(domain).or_default();
        match self.holding_more_than.get_mut(*count as usize) {
            Some(domains) => *domains += 1,
            None => self.holding_more_than.push(1),
        }
        *count += 1;
    }

    /// The count in the host's domain, or `None` if the host is in no domain.
    pub(super) fn count_at(&self, host: HostId) -> Option<u32> {
        self.domains.of_host[host].map(|domain| self.counts.get(&domain).copied().unwrap_or(0))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub(super) fn domain_count(&self, new_nodes_exist: bool) -> u32 {
        if new_nodes_exist { self.domains.with_new_nodes } else { self.domains.without_new_nodes }
    }

    /// The count of the emptiest domain, given the number of domains.
    pub(super) fn least_of(&self, domains: u32) -> u32 {
        self.holding_more_than.partition_point(|&holding| holding == domains) as u32
    }
}
