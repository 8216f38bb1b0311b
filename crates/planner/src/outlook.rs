//! Where a cluster is headed: static pools are scaled and pending pods placed first,
//! and the running ones are repacked in what is left.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, Cluster, DisruptionReason, Machine, MachineId, Name, NewNode, Plan};
use dovetail_model::{Placement, Price, Target, Timestamp, keys};
use dovetail_solver::{ConsolidationParams, Move, Options, Stay, evaluate_single};

use crate::buffers::{Filling, Seats, fill, seated, without_placeholders};
use crate::disruption::{Balance, DisruptionInputs, DisruptionPlan, Due, Field, KeepReason, ReplacementPlan};
use crate::disruption::{budget_reason, propose, renewal_waves, waves};
use crate::lifecycle::expiry;
use crate::plan::{pods_to_place, provision};
use crate::replicas::StaticPoolPlan;
use crate::stand_ins::{stand_in, stand_in_index, with_room_taken};
use crate::{Cause, Gates};

/// The cluster once its pending pods have their room.
pub struct Forecast {
    /// What is launched for static pools and CapacityBuffers, and what is launched and placed for pending pods.
    pub pending: Plan,
    /// What static pools have beyond their `replicas`. Their pods count as pending.
    pub surplus: Vec<MachineId>,
    /// By static pool, why it stays short of its `replicas`.
    pub shortfalls: BTreeMap<Name, String>,
    cluster: Cluster,
    situation: DisruptionInputs,
    options: Options,
    now: Timestamp,
}

/// What becomes of one machine.
#[derive(Debug, Clone, PartialEq)]
pub enum NodeOutcome {
    Replaced(Due, Move),
    /// It should be replaced, and is neither that nor consolidated.
    Held(Due, KeepReason),
    /// Consolidation removes it.
    Goes(Move),
    Surplus,
    Kept(KeepReason),
    /// It may go, but that is not worth it.
    Stays(Stay),
    /// Removing it alone would save this much, but the moves that were chosen leave no way to.
    Outbid(Price),
}

/// What lies ahead of one claim, whatever may hold it back.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ClaimForecast {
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

impl Forecast {
    pub fn new(cluster: &Cluster, terms: ConsolidationParams, gates: Gates, options: Options, now: Timestamp) -> Self {
        let StaticPoolPlan { launched, surplus, shortfalls } =
            if gates.static_capacity { StaticPoolPlan::of(cluster, &options, now) } else { StaticPoolPlan::default() };
        let mut scaled = cluster.clone();
        for mut claim in surplus.iter().filter_map(|id| cluster.machine(id)?.claim.cloned()) {
            claim.meta.deleting = Some(now);
            scaled.insert_claim(claim);
        }
        let mut pending = provision_beside(&scaled, launched, &options);
        let Filling { new_nodes, seats, unplaced, .. } =
            fill(&scaled, &pending, Seats::recorded(&scaled).all(), &options, |_| true);
        let shared = pending.new_nodes.len();
        pending.new_nodes.extend(new_nodes);
        pending.unplaced.extend(unplaced);
        let situation = DisruptionInputs { terms, gates, ..DisruptionInputs::default() };
        let mut outdated = BTreeSet::new();
        if pending.placements.iter().any(|each| matches!(each.target, Target::Existing(_))) {
            let dues = Field::survey(&scaled, &situation, &options, now).dues;
            outdated.extend(dues.claims.into_keys().map(MachineId::Claim).filter(|id| dues.outgoing.contains(id)));
        }
        // With nothing to consolidate, nothing would read the room.
        let cluster = match scaled.claims().is_empty() {
            true => scaled,
            false => seated(&with_room_taken(&scaled, &pending, &outdated), &seats).into_owned(),
        };
        for (pod, index) in seats.into_iter().filter_map(|seat| Some((seat.pod, stand_in_index(&seat.machine)?))) {
            if index < shared {
                pending.new_nodes[index].requests += &pod.needs.requests;
            }
            pending.placements.push(Placement { pod, target: Target::New(index) });
        }
        Self { pending, surplus, shortfalls, cluster, situation, options, now }
    }

    pub fn proposal(&self) -> DisruptionPlan {
        self.propose(&self.situation)
    }

    fn propose(&self, situation: &DisruptionInputs) -> DisruptionPlan {
        let mut proposal = propose(&self.cluster, situation, &self.options, self.now);
        for moves in proposal.renewals.iter_mut().map(|each| &mut each.moves).chain([&mut proposal.moves]) {
            *moves = std::mem::take(moves).into_iter().map(without_placeholders).collect();
        }
        proposal.kept.retain(|(machine, _)| stand_in_index(machine).is_none());
        // No move is under way here, so only renewals make a machine busy.
        proposal
            .kept
            .iter_mut()
            .filter(|(_, why)| *why == KeepReason::Busy)
            .for_each(|(_, why)| *why = KeepReason::AfterRenewals);
        proposal.outdated.retain(|each| stand_in_index(&each.machine).is_none());
        proposal
    }

    /// The proposal without consolidation, whose search takes far longer.
    pub fn renewals(&self) -> DisruptionPlan {
        let situation = DisruptionInputs {
            pools_backing_off: self.cluster.pools.keys().cloned().collect(),
            ..self.situation.clone()
        };
        let DisruptionPlan { renewals, outdated, .. } = self.propose(&situation);
        DisruptionPlan { renewals, outdated, ..DisruptionPlan::default() }
    }

    /// `None` if there is no such machine. It searches only if this one is outdated, or nothing forbids removing it.
    pub fn fate(&self, machine: &MachineId) -> Option<NodeOutcome> {
        let why_kept =
            |kept: Vec<(MachineId, KeepReason)>| kept.into_iter().find(|(id, _)| id == machine).map(|it| it.1);
        if self.surplus.contains(machine) {
            return Some(NodeOutcome::Surplus);
        }
        let mut field = self.field();
        if matches!(machine, MachineId::Claim(name) if field.dues.claims.contains_key(name)) {
            return self.fate_of_outdated(machine);
        }
        field.close_unsettled(&self.cluster, self.now);
        let Some(candidate) = field.candidates.iter().find(|each| each.machine == *machine) else {
            return why_kept(field.kept).map(NodeOutcome::Kept);
        };
        let DisruptionPlan { moves, kept, .. } = self.proposal();
        let chosen = moves.into_iter().find(|each| each.sources.contains(machine)).map(NodeOutcome::Goes);
        let alone = || match evaluate_single(&field.shop(&self.cluster), candidate, &field.terms, &field.options) {
            Err(stay) => NodeOutcome::Stays(stay),
            Ok(step) => match Balance::new(&self.cluster).objector(&step) {
                Some(pool) => NodeOutcome::Kept(KeepReason::Unbalanced(pool.clone())),
                None => NodeOutcome::Outbid(step.saving()),
            },
        };
        Some(chosen.or_else(|| why_kept(kept).map(NodeOutcome::Kept)).unwrap_or_else(alone))
    }

    fn fate_of_outdated(&self, machine: &MachineId) -> Option<NodeOutcome> {
        let DisruptionPlan { renewals, outdated, moves, .. } = self.proposal();
        let outdated = outdated.into_iter().find(|each| each.machine == *machine)?;
        let removes = |each: &Move| each.sources.contains(machine);
        Some(match outdated.hold {
            None => {
                NodeOutcome::Replaced(outdated.due, renewals.into_iter().flat_map(|each| each.moves).find(removes)?)
            }
            Some(why) => {
                moves.into_iter().find(removes).map_or(NodeOutcome::Held(outdated.due, why), NodeOutcome::Goes)
            }
        })
    }

    /// Every machine of `cluster` that goes.
    pub fn removals<'a>(
        &'a self,
        cluster: &'a Cluster,
        proposal: &'a DisruptionPlan,
    ) -> impl Iterator<Item = (Machine<'a>, Cause)> {
        let surplus = self.surplus.iter().map(|id| (id, Some(Cause::Overprovisioned)));
        let replaced = proposal.renewals.iter().flat_map(|renewal| {
            renewal.moves.iter().flat_map(|each| &each.sources).map(|id| (id, Some(renewal.purpose.removal())))
        });
        let repacked = proposal.moves.iter().flat_map(|each| &each.sources).map(|id| (id, None));
        surplus.chain(replaced).chain(repacked).filter_map(|(id, why): (&MachineId, _)| {
            let machine = cluster.machine(id)?;
            let for_saving = || match budget_reason(cluster, &machine) {
                DisruptionReason::Empty => Cause::Empty,
                _ => Cause::Underutilized,
            };
            Some((machine, why.unwrap_or_else(for_saving)))
        })
    }

    /// By claim, for those that are not leaving.
    pub fn prospects(&self) -> BTreeMap<Name, ClaimForecast> {
        let mut dues = self.field().dues;
        let mut prospect = |claim: &Claim| {
            let postponed_until = claim.meta.annotations.get(keys::EXPIRY_POSTPONED).and_then(|it| it.parse().ok());
            let times = expiry(claim).zip(dues.starts.get(&claim.meta.name).copied());
            ClaimForecast {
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
    pub fn renewal_waves(&self, renewals: &[ReplacementPlan]) -> BTreeMap<Name, usize> {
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
            Target::Existing(machine) => {
                if let Some(index) = stand_in_index(machine) {
                    replicas[index].requests += &placement.pod.needs.requests;
                    placement.target = Target::New(index);
                }
            }
        }
    }
    plan.new_nodes.splice(..0, replicas);
    plan
}
