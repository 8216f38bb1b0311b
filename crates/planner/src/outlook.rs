//! Where a cluster is headed: static pools are scaled and pending pods placed first,
//! and the running ones are repacked in what is left.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, ClaimStatus, Cluster, DisruptionReason, MachineId, Meta, Name, NewNode, Plan, Pod};
use dovetail_model::{Price, Resources, Target, Timestamp, keys};
use dovetail_solver::{Move, Options, Stay, Terms, appraise};

use crate::Gates;
use crate::disruption::{Balance, Due, Field, Kept, Proposal, Renewal, Situation};
use crate::disruption::{budget_reason, propose, renewal_waves, waves};
use crate::lifecycle::expiry;
use crate::plan::{pods_to_place, provision};
use crate::replicas::Forecast;

/// The cluster once its pending pods have their room.
pub struct Outlook {
    /// What is launched for static pools, and what is launched and placed for pending pods.
    pub pending: Plan,
    /// What static pools have beyond their `replicas`. Their pods count as pending.
    pub surplus: Vec<MachineId>,
    /// By static pool, why it stays short of its `replicas`.
    pub shortfalls: BTreeMap<Name, String>,
    cluster: Cluster,
    situation: Situation,
    options: Options,
    now: Timestamp,
}

/// What becomes of one machine.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Replaced(Due, Move),
    /// It should be replaced, and is neither that nor consolidated.
    Held(Due, Kept),
    /// Consolidation removes it.
    Goes(Move),
    Surplus,
    Kept(Kept),
    /// It may go, but that is not worth it.
    Stays(Stay),
    /// Removing it alone would save this much, but the moves that were chosen leave no way to.
    Outbid(Price),
}

/// What lies ahead of one claim, whatever may hold it back.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prospect {
    pub dues: Vec<Due>,
    pub expiry: Option<Expiry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Expiry {
    pub deadline: Timestamp,
    pub replacement_starts: Timestamp,
    /// The new deadline of a claim that outlived the first while no controller ran.
    pub postponed_until: Option<Timestamp>,
}

impl Outlook {
    pub fn new(cluster: &Cluster, terms: Terms, gates: Gates, options: Options, now: Timestamp) -> Self {
        let Forecast { launched, surplus, shortfalls } =
            if gates.static_capacity { Forecast::of(cluster, &options, now) } else { Forecast::default() };
        let mut scaled = cluster.clone();
        for mut claim in surplus.iter().filter_map(|id| cluster.machine(id)?.claim.cloned()) {
            claim.meta.deleting = Some(now);
            scaled.insert_claim(claim);
        }
        let pending = provision_beside(&scaled, launched, &options);
        let situation = Situation { terms, gates, ..Situation::default() };
        let mut outdated = BTreeSet::new();
        if pending.placements.iter().any(|each| matches!(each.target, Target::Existing(_))) {
            let dues = Field::survey(&scaled, &situation, &options, now).dues;
            outdated.extend(dues.claims.into_keys().map(MachineId::Claim).filter(|id| dues.outgoing.contains(id)));
        }
        let cluster = with_room_taken(&scaled, &pending, &outdated);
        Self { pending, surplus, shortfalls, cluster, situation, options, now }
    }

    pub fn proposal(&self) -> Proposal {
        let mut proposal = propose(&self.cluster, &self.situation, &self.options, self.now);
        proposal.kept.retain(|(machine, _)| !is_stand_in(machine));
        // No move is under way here, so only renewals make a machine busy.
        proposal.kept.iter_mut().filter(|(_, why)| *why == Kept::Busy).for_each(|(_, why)| *why = Kept::AfterRenewals);
        proposal.outdated.retain(|each| !is_stand_in(&each.machine));
        proposal
    }

    /// The proposal without consolidation, whose search takes far longer.
    pub fn renewals(&self) -> Proposal {
        let situation =
            Situation { pools_backing_off: self.cluster.pools.keys().cloned().collect(), ..self.situation.clone() };
        let Proposal { renewals, mut outdated, .. } = propose(&self.cluster, &situation, &self.options, self.now);
        outdated.retain(|each| !is_stand_in(&each.machine));
        Proposal { renewals, outdated, ..Proposal::default() }
    }

    /// `None` if there is no such machine. It searches only if this one is outdated, or nothing forbids removing it.
    pub fn fate(&self, machine: &MachineId) -> Option<Fate> {
        let why_kept = |kept: Vec<(MachineId, Kept)>| kept.into_iter().find(|(id, _)| id == machine).map(|it| it.1);
        if self.surplus.contains(machine) {
            return Some(Fate::Surplus);
        }
        let mut field = self.field();
        if matches!(machine, MachineId::Claim(name) if field.dues.claims.contains_key(name)) {
            return self.fate_of_outdated(machine);
        }
        field.close_unsettled(&self.cluster, self.now);
        let Some(candidate) = field.candidates.iter().find(|each| each.machine == *machine) else {
            return why_kept(field.kept).map(Fate::Kept);
        };
        let Proposal { moves, kept, .. } = self.proposal();
        let chosen = moves.into_iter().find(|each| each.sources.contains(machine)).map(Fate::Goes);
        let alone = || match appraise(&field.shop(&self.cluster), candidate, &field.terms, &field.options) {
            Err(stay) => Fate::Stays(stay),
            Ok(step) => match Balance::new(&self.cluster).objector(&step) {
                Some(pool) => Fate::Kept(Kept::Unbalanced(pool.clone())),
                None => Fate::Outbid(step.saving()),
            },
        };
        Some(chosen.or_else(|| why_kept(kept).map(Fate::Kept)).unwrap_or_else(alone))
    }

    fn fate_of_outdated(&self, machine: &MachineId) -> Option<Fate> {
        let Proposal { renewals, outdated, moves, .. } = self.proposal();
        let outdated = outdated.into_iter().find(|each| each.machine == *machine)?;
        let removes = |each: &Move| each.sources.contains(machine);
        Some(match outdated.hold {
            None => Fate::Replaced(outdated.due, renewals.into_iter().flat_map(|each| each.moves).find(removes)?),
            Some(why) => moves.into_iter().find(removes).map_or(Fate::Held(outdated.due, why), Fate::Goes),
        })
    }

    /// By claim, for those that are not leaving.
    pub fn prospects(&self) -> BTreeMap<Name, Prospect> {
        let mut dues = self.field().dues;
        let mut prospect = |claim: &Claim| {
            let postponed_until = claim.meta.annotations.get(keys::EXPIRY_POSTPONED).and_then(|it| it.parse().ok());
            let times = expiry(claim).zip(dues.starts.get(&claim.meta.name).copied());
            Prospect {
                dues: dues.claims.remove(&claim.meta.name).unwrap_or_default(),
                expiry: times.map(|(deadline, replacement_starts)| Expiry {
                    deadline,
                    replacement_starts,
                    postponed_until,
                }),
            }
        };
        self.cluster.claims().iter().map(|(name, claim)| (name.clone(), prospect(claim))).collect()
    }

    /// By pool, how many waves the renewals take under the budgets now in force. Pools go side by side.
    pub fn renewal_waves(&self, renewals: &[Renewal]) -> BTreeMap<Name, usize> {
        renewal_waves(&self.cluster, renewals, self.now)
    }

    fn field(&self) -> Field {
        Field::survey(&self.cluster, &self.situation, &self.options, self.now)
    }

    /// How many rounds of removals the moves take under the budgets now in force. Pools go side by side.
    pub fn waves(&self, moves: &[Move]) -> usize {
        let cluster = &self.cluster;
        let mut removed = BTreeMap::<&Name, Vec<DisruptionReason>>::new();
        for machine in moves.iter().flat_map(|each| &each.sources).filter_map(|id| cluster.machine(id)) {
            if let Some(pool) = machine.pool() {
                removed.entry(pool).or_default().push(budget_reason(cluster, &machine));
            }
        }
        let of_pool = |(name, reasons): (&Name, Vec<_>)| {
            let machines: Vec<_> = cluster.machines().filter(|machine| machine.pool() == Some(name)).collect();
            let added = moves.iter().flat_map(|each| &each.plan.new_nodes).filter(|node| node.pool == *name).count();
            Some(waves(cluster.pools.get(name)?, &machines, &reasons, added, self.now))
        };
        removed.into_iter().filter_map(of_pool).max().unwrap_or(0)
    }
}

/// No object's name can begin like this.
const STAND_IN: &str = "<pending>";

fn is_stand_in(machine: &MachineId) -> bool {
    matches!(machine, MachineId::Claim(name) if name.starts_with(STAND_IN))
}

/// Pending pods may use the room on `replicas`, which are the plan's first new nodes.
fn provision_beside(cluster: &Cluster, mut replicas: Vec<NewNode>, options: &Options) -> Plan {
    let (pods, mut grown) = (pods_to_place(cluster), cluster.clone());
    for (index, node) in replicas.iter().enumerate() {
        grown.insert_claim(stand_in(cluster, node, index));
    }
    let mut plan = if pods.is_empty() { Plan::default() } else { provision(&grown, &pods, options) };
    for placement in &mut plan.placements {
        match &mut placement.target {
            Target::New(index) => *index += replicas.len(),
            Target::Existing(MachineId::Claim(name)) => {
                if let Some(index) = name.strip_prefix(STAND_IN).and_then(|index| index.parse::<usize>().ok()) {
                    replicas[index].requests += &placement.pod.needs.requests;
                    placement.target = Target::New(index);
                }
            }
            Target::Existing(MachineId::Node(_)) => {}
        }
    }
    plan.new_nodes.splice(..0, replicas);
    plan
}

/// As the controller leaves it a moment later: pods are nominated to nodes or planned on claims in flight.
/// On an `outdated` machine they are bound, since its replacement would wait for that and then move them.
fn with_room_taken(before: &Cluster, plan: &Plan, outdated: &BTreeSet<MachineId>) -> Cluster {
    let mut cluster = before.clone();
    if before.claims().is_empty() {
        // With nothing to consolidate, nothing would read the result.
        return cluster;
    }
    let mut launched: Vec<_> = plan.new_nodes.iter().zip(0..).map(|(node, at)| stand_in(before, node, at)).collect();
    let mut in_flight = BTreeMap::new();
    for placement in &plan.placements {
        let (pod, machine) = match &placement.target {
            Target::New(index) => {
                launched[*index].planned_pods.push(placement.pod.id.clone());
                continue;
            }
            Target::Existing(id) => (&placement.pod, before.machine(id)),
        };
        if let Some(node) = machine.filter(|it| outdated.contains(&it.id())).and_then(|it| it.node_name()) {
            cluster.insert_pod(Pod { node: Some(node.clone()), unschedulable: false, ..Pod::clone(pod) });
        } else if let Some(node) = machine.and_then(|machine| machine.node_name()) {
            cluster.insert_pod(Pod { node: None, nominated_node: Some(node.clone()), ..Pod::clone(pod) });
        } else if let Some(claim) = machine.and_then(|machine| machine.claim) {
            in_flight.entry(&claim.meta.name).or_insert_with(|| claim.clone()).planned_pods.push(pod.id.clone());
        }
    }
    for claim in launched.into_iter().chain(in_flight.into_values()) {
        cluster.insert_claim(claim);
    }
    cluster
}

/// A launched claim for a planned node, so that it counts against limits and in the rules between pods.
pub(crate) fn stand_in(cluster: &Cluster, node: &NewNode, index: usize) -> Claim {
    let name = Name::from(format!("{STAND_IN}{index}"));
    let catalog = cluster.catalogs.get(&node.pool);
    let types = || node.instance_types.iter().filter_map(|name| catalog?.instance_type(name));
    let mut labels = node.labels.clone();
    labels.extend(types().take(1).flat_map(|first| first.labels.clone()).chain(node.market.as_ref().clone()));
    labels.insert(keys::NODE_POOL.into(), node.pool.clone());
    let mut capacity = Resources::default();
    types().for_each(|each| capacity.raise_to(&each.capacity));
    let allocatable = node.allocatable.clone();
    let mut claim = Claim {
        status: ClaimStatus { provider_id: Some(name.clone()), capacity, allocatable, ..ClaimStatus::default() },
        meta: Meta { name, labels, ..Meta::default() },
        ..Claim::default()
    };
    claim.spec.taints = cluster.pools.get(&node.pool).map(|pool| pool.template.taints.clone()).unwrap_or_default();
    claim
}
