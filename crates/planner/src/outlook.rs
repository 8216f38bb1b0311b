//! Where a cluster is headed: pending pods are placed first, and the running ones are repacked in what is left.

use std::collections::BTreeMap;

use dovetail_model::{Claim, ClaimStatus, Cluster, DisruptionReason, MachineId, Meta, Name, NewNode, Plan, Pod};
use dovetail_model::{Price, Resources, Target, Timestamp, keys};
use dovetail_solver::{Move, Options, Stay, Terms, appraise};

use crate::Gates;
use crate::disruption::{Balance, Due, Field, Kept, Proposal, Renewal, Situation};
use crate::disruption::{budget_reason, propose, renewal_waves, waves};
use crate::plan::{pods_to_place, provision};

/// The cluster once its pending pods have their room.
pub struct Outlook {
    /// What is launched and placed for pending pods.
    pub pending: Plan,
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
    Kept(Kept),
    /// It may go, but that is not worth it.
    Stays(Stay),
    /// Removing it alone would save this much, but the moves that were chosen leave no way to.
    Outbid(Price),
}

impl Outlook {
    pub fn new(cluster: &Cluster, terms: Terms, options: Options, now: Timestamp) -> Self {
        let pods = pods_to_place(cluster);
        let pending = if pods.is_empty() { Plan::default() } else { provision(cluster, &pods, &options) };
        let cluster = with_room_taken(cluster, &pending);
        Self { pending, cluster, situation: Situation { terms, ..Situation::default() }, options, now }
    }

    pub fn with_gates(mut self, gates: Gates) -> Self {
        self.situation.gates = gates;
        self
    }

    pub fn proposal(&self) -> Proposal {
        let mut proposal = propose(&self.cluster, &self.situation, &self.options, self.now);
        proposal.kept.retain(|(machine, _)| !is_stand_in(machine));
        proposal
    }

    /// `None` if there is no such machine. It searches only if this one is outdated, or nothing forbids removing it.
    pub fn fate(&self, machine: &MachineId) -> Option<Fate> {
        let why_kept = |kept: Vec<(MachineId, Kept)>| kept.into_iter().find(|(id, _)| id == machine).map(|it| it.1);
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

    /// By claim, when its replacement starts ahead of its expiry.
    pub fn early_expiries(&self) -> BTreeMap<Name, Timestamp> {
        self.field().dues.starts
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

/// As the controller leaves it a moment later: pods are nominated to nodes or planned on claims in flight.
fn with_room_taken(before: &Cluster, plan: &Plan) -> Cluster {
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
        if let Some(node) = machine.and_then(|machine| machine.node_name()) {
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
fn stand_in(cluster: &Cluster, node: &NewNode, index: usize) -> Claim {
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
