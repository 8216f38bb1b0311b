//! Whether each node suits its pods, and holds them. None of this depends on any other node.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use dovetail_model::{Attachment, HostPort, Machine, Name, NodeFilter, Placement, Pod, Resources, SchedulingSpec};
use dovetail_model::{Storage, VolumeNeeds};

use crate::purchase::Variant;
use crate::world::{Host, Site, World};
use crate::{Fault, Problem};

pub(crate) fn check(world: &World<'_>, faults: &mut Vec<Fault>) {
    let mut arrivals = vec![Vec::new(); world.hosts.len()];
    for &(placement, host) in &world.steps {
        arrivals[host].push(placement);
    }
    let (storage, idle) = (&world.cluster.storage, LazyCell::new(|| world.cluster.idle_attachments()));
    for (host, arrivals) in world.hosts.iter().zip(arrivals) {
        match &host.site {
            Site::Existing(_) if arrivals.is_empty() => {}
            Site::Existing(machine) => {
                let (mut load, allocatable) = (Load::already_on(world, host), machine.allocatable());
                for placement in arrivals {
                    let verdict = check_on_existing(&placement.pod, host, &allocatable, &load, storage)
                        .and_then(|volumes| check_attach_limits(&volumes, machine, &load, storage, &idle));
                    faults.extend(verdict.err().map(|problem| Fault::of_placement(placement, problem)));
                    load.add_pod(&placement.pod, storage);
                }
            }
            Site::New { index, variants, .. } => {
                let mut cargo = Cargo::default();
                for placement in arrivals {
                    let verdict = cargo.add(placement, host, storage);
                    faults.extend(verdict.err().map(|problem| Fault::of_placement(placement, problem)));
                }
                faults.extend(
                    variants.iter().find_map(|variant| {
                        Some(cargo.fault_on(*index, variant)?.on_type(&variant.instance_type.name))
                    }),
                );
            }
        }
    }
}

/// What pods take up on a node.
#[derive(Default)]
struct Load<'a> {
    requests: Resources,
    ports: Vec<&'a HostPort>,
    attachments: BTreeSet<Attachment<'a>>,
}

impl<'a> Load<'a> {
    fn already_on(world: &World<'a>, host: &Host<'a>) -> Self {
        let mut load = Self::default();
        world.pods_on(host).for_each(|pod| load.add_pod(pod, &world.cluster.storage));
        host.awaited_daemons.iter().for_each(|daemon| load.add(&daemon.needs));
        load
    }

    fn add(&mut self, needs: &'a SchedulingSpec) {
        self.requests += &needs.requests;
        self.ports.extend(&needs.host_ports);
    }

    fn add_pod(&mut self, pod: &'a Pod, storage: &'a Storage) {
        self.add(&pod.needs);
        self.attachments.extend(storage.attachments_of(pod));
    }
}

/// The rules that are the same for an existing node and a new one. Returns what the pod's volumes need.
fn admit<'a>(pod: &Pod, host: &Host<'_>, load: &Load<'_>, storage: &'a Storage) -> Result<VolumeNeeds<'a>, Problem> {
    if pod.problem.is_some() || pod.needs.uses_dra {
        return Err(Problem::UnknownNeeds);
    }
    if let Some(taint) = host.untolerated_taint(&pod.needs.tolerations) {
        return Err(Problem::Taint(taint.clone()));
    }
    check_ports(&pod.needs.host_ports, load.ports.iter().copied())?;
    storage.needs_of(pod).map_err(Problem::Volume)
}

fn check_ports<'a>(wanted: &[HostPort], taken: impl Iterator<Item = &'a HostPort> + Clone) -> Result<(), Problem> {
    match wanted.iter().find(|port| taken.clone().any(|other| port.clashes_with(other))) {
        Some(port) => Err(Problem::HostPort(port.clone())),
        None => Ok(()),
    }
}

/// Like kube-scheduler, this overlooks a shortage of something that `added` does not ask for.
fn check_resources(added: &Resources, used: &Resources, allocatable: &Resources) -> Result<(), Problem> {
    for (resource, amount) in added.iter() {
        let (asked, room) = (amount.saturating_add(used.get(resource)), allocatable.get(resource));
        if asked > room {
            return Err(Problem::Resources { resource: resource.into(), asked, room });
        }
    }
    Ok(())
}

fn check_on_existing<'a>(
    pod: &Pod,
    host: &Host<'_>,
    allocatable: &Resources,
    load: &Load<'_>,
    storage: &'a Storage,
) -> Result<VolumeNeeds<'a>, Problem> {
    let volumes = admit(pod, host, load, storage)?;
    if !pod.needs.nodes.matches(host.name(), host) {
        return Err(Problem::NodeAffinity);
    }
    if !volumes.filters.iter().all(|filter| filter.matches(host.name(), host)) {
        return Err(Problem::VolumeAffinity);
    }
    check_resources(&pod.needs.requests, &load.requests, allocatable)?;
    Ok(volumes)
}

fn check_attach_limits<'a>(
    volumes: &VolumeNeeds<'_>,
    machine: &Machine<'a>,
    load: &Load<'_>,
    storage: &'a Storage,
    idle: &impl Deref<Target = BTreeMap<(&'a Name, &'a Name), usize>>,
) -> Result<(), Problem> {
    let Some((node, limits)) = machine.node_name().and_then(|name| storage.attach_limits.get_key_value(name)) else {
        return Ok(());
    };
    let fresh: BTreeSet<_> = volumes.attachments.iter().filter(|each| !load.attachments.contains(each)).collect();
    for (driver, &limit) in limits {
        let added = fresh.iter().filter(|each| each.driver == driver).count();
        let in_use = load.attachments.iter().filter(|each| each.driver == driver).count();
        if added > 0 && added + in_use + idle.get(&(node, driver)).unwrap_or(&0) > limit as usize {
            return Err(Problem::AttachLimit { driver: driver.clone(), limit });
        }
    }
    Ok(())
}

/// What the pods of a new node ask of it, summed up once to be held against each of its types.
#[derive(Default)]
struct Cargo<'a> {
    load: Load<'a>,
    /// Each distinct filter, with the first placement that has it and what it means not to match.
    filters: BTreeMap<&'a NodeFilter, (&'a Placement, Problem)>,
    with_ports: Vec<&'a Placement>,
}

impl<'a> Cargo<'a> {
    fn add(&mut self, placement: &'a Placement, host: &Host<'_>, storage: &'a Storage) -> Result<(), Problem> {
        let needs = &placement.pod.needs;
        let volumes = admit(&placement.pod, host, &self.load, storage);
        self.load.add(needs);
        self.filters.entry(&needs.nodes).or_insert_with(|| (placement, Problem::NodeAffinity));
        if !needs.host_ports.is_empty() {
            self.with_ports.push(placement);
        }
        for filter in volumes?.filters {
            self.filters.entry(filter).or_insert_with(|| (placement, Problem::VolumeAffinity));
        }
        Ok(())
    }

    fn fault_on(&self, index: usize, variant: &Variant<'_>) -> Option<Fault> {
        for (filter, (placement, problem)) in &self.filters {
            if !filter.matches(None, &variant.labels()) {
                return Some(Fault::of_placement(placement, problem.clone()));
            }
        }
        let daemon_ports = variant.daemons.iter().flat_map(|daemon| &daemon.needs.host_ports);
        for placement in &self.with_ports {
            if let Err(problem) = check_ports(&placement.pod.needs.host_ports, daemon_ports.clone()) {
                return Some(Fault::of_placement(placement, problem));
            }
        }
        let (pods, daemons, room) = (&self.load.requests, &variant.overhead, &variant.instance_type.allocatable);
        let verdict = check_resources(pods, daemons, room).and_then(|()| check_resources(daemons, pods, room));
        verdict.err().map(|problem| Fault::of_node(index, problem))
    }
}
