//! What may be launched.

use dovetail_model::{Claim, Cluster, NodeFilter, Pool, Resources, keys};

use super::{Rule, claims_of};
use crate::World;

impl World {
    pub(crate) fn check_launch(&mut self, claim: &Claim) {
        let (cluster, name) = (&self.server.cluster, &claim.meta.name);
        let running = || self.cloud.vms.values().filter(|machine| machine.ending.is_none());
        let own = running().filter(|machine| machine.claim_uid == claim.meta.uid).count();
        let mut used = Resources::default();
        for machine in running() {
            let holder = cluster.claims().get(&machine.instance.claim);
            if holder.is_some_and(|it| it.meta.deleting.is_none() && it.pool() == claim.pool()) {
                used += &machine.instance.capacity;
                used.set(keys::NODES, used.get(keys::NODES) + 1);
            }
        }
        let mut limits =
            claim.pool().and_then(|pool| cluster.pools.get(pool)).into_iter().flat_map(|pool| &pool.limits);
        let passed = limits.find(|(resource, limit)| used.get(resource) > **limit);
        let passed =
            passed.map(|(resource, limit)| format!("{name} takes {resource} to {}, past {limit}", used.get(resource)));
        self.violate(Rule::Limits, passed);
        self.violate(Rule::OneInstance, (own > 1).then(|| format!("{name} has {own} instances")));
    }

    pub(super) fn check_creation(&mut self, claim: &Claim) {
        let (cluster, name) = (&self.server.cluster, &claim.meta.name);
        let Some(pool) = claim.pool().and_then(|pool| cluster.pools.get(pool)).filter(|_| self.checks.is_bad_day)
        else {
            return;
        };
        if pool.replicas.is_some() {
            // The limit of a static pool counts the claims that are being deleted too.
            let claims = claims_of(cluster, &pool.meta.name).count() as i64;
            let passed = pool.limits.get(keys::NODES).filter(|limit| claims >= **limit);
            self.violate(Rule::Limits, passed.map(|limit| format!("{name} takes its static pool past {limit} nodes")));
        } else {
            let heavier = heavier_pool_for(cluster, claim, pool);
            self.violate(Rule::Weight, heavier.map(|it| format!("{name} passes over the pool {}", it.meta.name)));
        }
    }
}

/// A heavier pool that could certainly launch the same node for the same pending pods.
fn heavier_pool_for<'a>(cluster: &'a Cluster, claim: &Claim, own: &Pool) -> Option<&'a Pool> {
    let pods: Vec<_> = claim.planned_pods.iter().map(|id| cluster.pods().get(id)).collect::<Option<_>>()?;
    let is_for_pending_pods = !pods.is_empty() && !claim.meta.annotations.contains_key(keys::MOVE);
    if !is_for_pending_pods || pods.iter().any(|pod| pod.needs.nodes != NodeFilter::default()) {
        return None;
    }
    cluster.pools.values().find(|pool| {
        pool.weight > own.weight
            && pool.replicas.is_none()
            && pool.limits.is_empty()
            && pool.template.taints.is_empty()
            && pool.template.requirements.iter().all(|each| own.template.requirements.contains(each))
    })
}
