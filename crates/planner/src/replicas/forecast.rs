//! What static pools have yet to launch and remove, for a plan that is only shown.

use std::collections::BTreeMap;

use dovetail_model::{Claim, Cluster, Machine, MachineId, Name, NewNode, Timestamp, keys};
use dovetail_solver::Options;

use super::replica;
use super::surplus::loss;
use crate::stand_ins::stand_in;

/// Kubernetes supports no more nodes in a cluster.
const MOST_LAUNCHED: usize = 5000;

#[derive(Debug, Default)]
pub(crate) struct StaticPoolPlan {
    pub(crate) launched: Vec<NewNode>,
    pub(crate) surplus: Vec<MachineId>,
    /// By pool, why it stays short of its `replicas`.
    pub(crate) shortfalls: BTreeMap<Name, String>,
}

impl StaticPoolPlan {
    pub(crate) fn of(cluster: &Cluster, options: &Options, now: Timestamp) -> Self {
        let (mut forecast, mut grown) = (Self::default(), cluster.clone());
        for (name, pool) in cluster.pools.iter().filter(|(_, it)| it.meta.deleting.is_none() && it.problem.is_none()) {
            let Some(wanted) = pool.replicas.and_then(|replicas| usize::try_from(replicas).ok()) else { continue };
            let claims: Vec<_> = cluster.claims().values().filter(|claim| claim.pool() == Some(name)).collect();
            let machines = claims.iter().map(|claim| (cluster.machine_of_claim(claim), *claim));
            let mut members: Vec<(Machine<'_>, &Claim)> = machines.filter(|(it, _)| !it.is_deleting()).collect();
            // During a move, a node and its successor stand side by side.
            let is_settled = members.iter().all(|(_, claim)| !claim.meta.annotations.contains_key(keys::MOVE));
            let (missing, spare) = (wanted.saturating_sub(members.len()), members.len().saturating_sub(wanted));
            if spare > 0 && is_settled {
                members.retain(|(machine, _)| !machine.is_unreadable());
                members.sort_by_cached_key(|(machine, claim)| loss(cluster, machine, claim, now));
                forecast.surplus.extend(members.iter().take(spare).map(|(machine, _)| machine.id()));
            }
            let limit = pool.limits.get(keys::NODES).map_or(usize::MAX, |limit| (*limit).max(0) as usize);
            for nodes in (members.len()..).take(missing) {
                let next = if nodes >= limit {
                    Err(format!("spec.limits.nodes is {limit}"))
                } else if forecast.launched.len() == MOST_LAUNCHED {
                    Err(format!("a plan shows at most {MOST_LAUNCHED} new replicas"))
                } else {
                    replica(&grown, pool, None, options)
                };
                match next {
                    Ok(node) => {
                        grown.insert_claim(stand_in(cluster, &node, forecast.launched.len()));
                        forecast.launched.push(node);
                    }
                    Err(why) => {
                        forecast.shortfalls.insert(name.clone(), why);
                        break;
                    }
                }
            }
        }
        forecast
    }
}
