//! Everything about one solve that stays fixed while pods are placed.

use std::sync::Arc;

use dovetail_model::{Cluster, Daemon, Machine, Pod, Unplaced};

use crate::group::{Applicant, Group, Grouping, group};
use crate::supply::{Access, Accesses, Context, Filter, Supply};
use crate::topology::{Feeds, Locales, Topology};
use crate::vector::{Axes, CPU};
use crate::{Options, SizeCap};

pub(crate) struct Problem<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) options: &'a Options,
    pub(crate) applicants: &'a [Applicant<'a>],
    pub(crate) axes: Axes<'a>,
    pub(crate) groups: Vec<Group<'a>>,
    pub(crate) hopeless: Vec<Unplaced>,
    pub(crate) daemons: &'a [Daemon],
    /// By daemon.
    pub(crate) daemon_feeds: Vec<Feeds>,
    /// Those that stay, each with its locale.
    pub(crate) machines: Vec<(Machine<'a>, usize)>,
    pub(crate) topology: Topology<'a>,
    pub(crate) locales: Locales<'a>,
    pub(crate) supply: Supply<'a>,
    pub(crate) accesses: Accesses<'a>,
    /// By group.
    pub(crate) filters: Vec<Filter<'a>>,
    /// By group: an index into `accesses`.
    pub(crate) access_of: Vec<usize>,
    /// By pool, in CPUs.
    pub(crate) size_caps: Vec<u32>,
}

impl<'a> Problem<'a> {
    pub(crate) fn new(
        cluster: &'a Cluster,
        daemons: &'a [Daemon],
        applicants: &'a [Applicant<'a>],
        options: &'a Options,
    ) -> Self {
        let Grouping { axes, groups, hopeless } = group(cluster, daemons, applicants, options);
        let bystanders = expected_pods(cluster).map(|(_, pod)| &*pod.needs);
        let topology = Topology::new(cluster, &groups, bystanders.chain(daemons.iter().map(|daemon| &*daemon.needs)));
        let daemon_feeds: Vec<_> =
            daemons.iter().map(|daemon| topology.feeds(&daemon.id.namespace, &daemon.labels, &daemon.needs)).collect();

        let mut locales = Locales::new(topology.shared_keys.iter().copied().collect());
        let staying = cluster.machines().filter(|machine| !machine.is_deleting());
        let machines = staying.map(|machine| (machine, locales.locate(&machine))).collect();
        let supply = Supply::new(cluster, &groups, &mut locales, &Context { axes: &axes, daemons, options });

        let filters: Vec<_> =
            groups.iter().zip(&topology.ties).map(|(group, ties)| Filter::of(group, ties, &daemon_feeds)).collect();
        let mut accesses = Accesses::default();
        let access_of = groups
            .iter()
            .zip(&filters)
            .map(|(group, filter)| accesses.of(group, filter, &supply, options.min_values))
            .collect();

        let mut problem = Self {
            cluster,
            options,
            applicants,
            axes,
            groups,
            hopeless,
            daemons,
            daemon_feeds,
            machines,
            topology,
            locales,
            supply,
            accesses,
            filters,
            access_of,
            size_caps: Vec::new(),
        };
        problem.size_caps = match options.size_cap {
            SizeCap::Auto => problem.proportionate_caps(),
            SizeCap::Cpus(cpus) => vec![cpus; problem.supply.pools.len()],
            SizeCap::None => vec![u32::MAX; problem.supply.pools.len()],
        };
        problem
    }

    pub(crate) fn access(&self, group: usize) -> &Access {
        &self.accesses.distinct[self.access_of[group]]
    }

    /// The size cap of a lane's pool. A reservation is paid for already, so it has none.
    pub(crate) fn size_cap(&self, lane: usize) -> u32 {
        let lane = &self.supply.lanes[lane];
        if lane.slots.iter().take(1).any(|slot| slot.reserved.is_some()) { u32::MAX } else { self.size_caps[lane.pool] }
    }

    /// Losing a node should cost a pool a twentieth of its pods at most. Smaller than 16 CPUs, daemons weigh too
    /// much; larger than 64, nothing more is saved; and under six times the largest pod, pods pack badly.
    fn proportionate_caps(&self) -> Vec<u32> {
        let Supply { pools, lanes, .. } = &self.supply;
        let (mut requested, mut largest) = (vec![0i64; pools.len()], vec![0i64; pools.len()]);
        for (machine, _) in &self.machines {
            let pool = pools.iter().position(|seller| Some(&seller.pool.meta.name) == machine.pool());
            let running = machine.node_name().and_then(|name| self.cluster.requests_on(name));
            let planned = machine.claim.filter(|_| machine.is_starting()).map(|claim| &claim.spec.requests);
            if let (Some(pool), Some(requests)) = (pool, planned.or(running)) {
                requested[pool] = requested[pool].saturating_add(requests.cpu);
            }
        }
        for (index, group) in self.groups.iter().enumerate() {
            for (pool, seller) in pools.iter().enumerate() {
                let mut slots = seller.lanes.clone().flat_map(|lane| {
                    let types = &self.access(index).0[lane];
                    // The dearest are the roomiest, so this ends at once unless the pod fits nowhere.
                    lanes[lane]
                        .slots
                        .iter()
                        .rev()
                        .take(if types.is_clear() { 0 } else { usize::MAX })
                        .filter(|slot| types.contains(slot.index))
                });
                if slots.any(|slot| group.size.fits_in(&slot.room)) {
                    // Pods that run were counted with their machines.
                    let pending =
                        group.members.iter().filter(|member| self.applicants[**member].pod.node.is_none()).count();
                    requested[pool] = requested[pool].saturating_add(group.size[CPU].saturating_mul(pending as i64));
                    largest[pool] = largest[pool].max(group.size[CPU]);
                }
            }
        }
        let cap = |(requested, largest): (i64, i64)| {
            (requested / 20).clamp(16_000, 64_000).max(largest.saturating_mul(6)) / 1000
        };
        requested.into_iter().zip(largest).map(|each| u32::try_from(cap(each)).unwrap_or(u32::MAX)).collect()
    }
}

/// Pods that are not bound but have a machine waiting for them: planned on its claim, or nominated to its node.
pub(crate) fn expected_pods(cluster: &Cluster) -> impl Iterator<Item = (Machine<'_>, &Arc<Pod>)> {
    let planning = cluster.machines().filter_map(|machine| Some((machine, machine.planning_claim()?)));
    let planned = planning.flat_map(|(machine, claim)| cluster.planned_pods(claim).map(move |pod| (machine, pod)));
    let nominated = cluster
        .unbound_pods()
        .filter_map(|pod| Some((cluster.machine_of_node(cluster.nodes().get(pod.nominated_node.as_ref()?)?), pod)));
    planned.chain(nominated).filter(|(machine, _)| !machine.is_deleting())
}
