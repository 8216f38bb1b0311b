//! Stores on a pool the nodes that it has lost by choice in the last hour, for a policy's `nodesPerHour`.

use std::collections::BTreeMap;

use dovetail_model::{Claim, Cluster, Name, Timestamp, keys};
use dovetail_planner::timing::{HOUR, after, whole_seconds};
use dovetail_planner::{format_recent_disruptions, pool_to_record_in, recent_disruptions};

use crate::runtime::Context;

/// By pool and claim, the deletions that the pool's annotation does not show yet.
#[derive(Debug, Default)]
pub(super) struct PendingHourlyCounts(BTreeMap<Name, BTreeMap<Name, Timestamp>>);

impl PendingHourlyCounts {
    /// Counts a deleted claim, if it was chosen for disruption.
    pub(super) fn add(&mut self, cluster: &Cluster, claim: &Claim, now: Timestamp) {
        if let Some(pool) = pool_to_record_in(cluster, claim, now) {
            let deleted = claim.meta.deleting.unwrap_or(whole_seconds(now));
            self.0.entry(pool.meta.name.clone()).or_default().insert(claim.meta.name.clone(), deleted);
        }
    }

    /// By pool, how many deletions neither a claim nor the annotation shows.
    pub(super) fn unrecorded<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a Name, usize)> {
        let is_gone = |claim: &&Name| !cluster.claims().contains_key(*claim);
        self.0.iter().map(move |(pool, claims)| (pool, claims.keys().filter(is_gone).count()))
    }

    pub(super) fn store(&mut self, cx: &mut Context<'_>) {
        // A restart or a new policy can come during a drain.
        if cx.cluster.policies.values().any(|policy| policy.nodes_per_hour.is_some()) {
            let deleted = cx.cluster.claims().values().filter(|claim| claim.meta.deleting.is_some());
            deleted.for_each(|claim| self.add(cx.cluster, claim, cx.now));
        }
        self.0.retain(|name, pending| {
            let Some(pool) = cx.cluster.pools.get(name) else { return false };
            let mut all = recent_disruptions(pool, cx.now);
            pending.retain(|claim, deleted| !all.contains_key(claim) && cx.now < after(*deleted, HOUR));
            if !pending.is_empty() {
                all.extend(pending.clone());
                cx.annotate_pool(pool, keys::RECENT_DISRUPTIONS, Some(format_recent_disruptions(&all)));
            }
            !pending.is_empty()
        });
    }
}
