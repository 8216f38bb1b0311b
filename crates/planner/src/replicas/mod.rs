//! Static pools: as many nodes as `spec.replicas` says.
//!
//! Each run counts the claims afresh, so whatever a crash cut off is made up for by the next.

mod choice;
mod forecast;
mod growth;
mod surplus;

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, Cluster, Machine, Name, SignedDuration};

use crate::context::Context;
use crate::memory::Memory;
use crate::time::seconds;
pub(crate) use choice::replica;
pub(crate) use forecast::StaticPoolPlan;

/// No event on the pool or its claims tells that a class is ready, an offering is back or a move is over.
const POLL: SignedDuration = seconds(5);

#[derive(Debug, Default)]
pub(crate) struct Replicas(BTreeMap<Name, growth::Growth>);

pub(crate) fn is_static(cluster: &Cluster, claim: &Claim) -> bool {
    claim.pool().and_then(|pool| cluster.pools.get(pool)).is_some_and(|pool| pool.replicas.is_some())
}

pub(crate) fn reconcile(cx: &mut Context<'_>, memory: &mut Memory, name: &Name) {
    let Memory { replicas, provisioner, machines, mover, .. } = memory;
    let cluster = cx.cluster;
    let pool = cluster.pools.get(name).filter(|pool| pool.meta.deleting.is_none() && pool.problem.is_none());
    let wanted = pool.and_then(|pool| usize::try_from(pool.replicas?).ok());
    let Some((pool, wanted)) = pool.zip(wanted).filter(|_| cx.settings.gates.static_capacity) else {
        replicas.0.remove(name);
        return;
    };
    cx.poll(POLL);

    let surge: BTreeSet<_> = mover.surge(cluster).collect();
    let counts = |claim: &Claim| !surge.contains(&claim.meta.name);
    let claims: Vec<_> = cx.index.claims_of(cluster, name).collect();
    let members = claims.iter().filter(|claim| counts(claim)).map(|claim| cluster.machine_of_claim(claim));
    let members: Vec<Machine<'_>> = members.filter(|machine| !machine.is_deleting()).collect();
    let is_unseen = |claim: &&Claim| claim.pool() == Some(name) && !cluster.claims().contains_key(&claim.meta.name);
    let unseen: Vec<_> = provisioner.claims_in_creation().filter(is_unseen).collect();
    let census = growth::Census {
        missing: wanted.saturating_sub(members.len() + unseen.iter().filter(|claim| counts(claim)).count()),
        total: claims.len() + unseen.len(),
        unlaunched: members.iter().filter_map(|each| each.claim).filter(|claim| !claim.is_launched()).count()
            + unseen.len(),
    };

    let growth = replicas.0.entry(name.clone()).or_default();
    // A claim in creation is left out here. Once it shows it is unlaunched, and so the first to go.
    for claim in surplus::remove(cx, machines, &members, wanted) {
        growth.forget(claim);
    }
    growth.run(cx, provisioner, pool, census);
}
