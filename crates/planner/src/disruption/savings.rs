//! What a fleet could still save, and what stands in the way.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, Machine, Price};
use dovetail_solver::Move;

use super::{DisruptionPlan, KeepReason, price_of};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Savings {
    /// By moves that are worth their evictions, and by empty nodes.
    pub open: Price,
    /// By cause, the price of the unused share of the nodes that it keeps. No search says how much of that could be
    /// saved.
    pub blocked: BTreeMap<&'static str, Price>,
}

impl Savings {
    pub fn of(cluster: &Cluster, proposal: &DisruptionPlan) -> Self {
        let mut savings = Self { open: proposal.moves.iter().map(Move::saving).sum(), ..Self::default() };
        for (id, why) in &proposal.kept {
            let Some(machine) = cluster.machine(id) else { continue };
            let Some(price) = price_of(cluster, &machine) else { continue };
            if *why == KeepReason::Empty {
                savings.open = savings.open + price;
            } else if !why.is_passing() {
                let blocked = savings.blocked.entry(why.cause()).or_default();
                *blocked = *blocked + Price::from_dollars(price.per_hour() * (1.0 - fullness(cluster, &machine)));
            }
        }
        savings
    }
}

/// The share of its allocatable that pods request, for the resource that is scarcest on it.
pub fn fullness(cluster: &Cluster, machine: &Machine<'_>) -> f64 {
    let (requests, room) = (machine.node_name().and_then(|node| cluster.requests_on(node)), machine.allocatable());
    let shares = requests.into_iter().flat_map(|it| it.iter()).map(|(name, used)| used as f64 / room.get(name) as f64);
    shares.fold(0.0, f64::max).min(1.0)
}
