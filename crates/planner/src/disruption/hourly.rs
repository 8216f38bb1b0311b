//! The nodes that a pool has lost by choice in the last hour. Their claims go, so the pool keeps the count.

use std::collections::BTreeMap;

use dovetail_model::{Claim, Cluster, Name, Pool, SignedDuration, Timestamp, keys};

use super::policy::EffectivePolicy;
use crate::context::Context;
use crate::time::{after, minutes, whole_seconds};

pub(super) const SPAN: SignedDuration = minutes(60);

/// By claim, when it was deleted.
type Deletions = BTreeMap<Name, Timestamp>;

/// By pool, the deletions that its annotation does not show yet.
#[derive(Debug, Default)]
pub(super) struct Unsaved(BTreeMap<Name, Deletions>);

pub(super) fn recorded(pool: &Pool, now: Timestamp) -> Deletions {
    let entries = pool.meta.annotations.get(keys::RECENT_DISRUPTIONS).into_iter().flat_map(|text| text.split(','));
    let entry = |text: &str| {
        let (claim, second) = text.split_once('@')?;
        Some((claim.into(), Timestamp::from_second(second.parse().ok()?).ok()?))
    };
    entries.filter_map(entry).filter(|(_, deleted)| now < after(*deleted, SPAN)).collect()
}

/// When a deletion next stops counting.
pub(super) fn next_lapse(cluster: &Cluster, now: Timestamp) -> Option<Timestamp> {
    cluster.pools.values().flat_map(|pool| recorded(pool, now).into_values()).min().map(|first| after(first, SPAN))
}

impl Unsaved {
    pub(super) fn add(&mut self, cluster: &Cluster, claim: &Claim, now: Timestamp) {
        if let Some(pool) = claim.pool().and_then(|pool| cluster.pools.get(pool))
            && EffectivePolicy::of(cluster, pool).nodes_per_hour().is_some()
        {
            let deleted = claim.meta.deleting.unwrap_or(whole_seconds(now));
            self.0.entry(pool.meta.name.clone()).or_default().insert(claim.meta.name.clone(), deleted);
        }
    }

    /// By pool, how many neither a claim nor the annotation shows.
    pub(super) fn unseen<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a Name, usize)> {
        let is_gone = |claim: &&Name| !cluster.claims().contains_key(*claim);
        self.0.iter().map(move |(pool, claims)| (pool, claims.keys().filter(is_gone).count()))
    }

    pub(super) fn save(&mut self, cx: &mut Context<'_>) {
        self.0.retain(|name, unsaved| {
            let Some(pool) = cx.cluster.pools.get(name) else { return false };
            let mut all = recorded(pool, cx.now);
            unsaved.retain(|claim, deleted| !all.contains_key(claim) && cx.now < after(*deleted, SPAN));
            if !unsaved.is_empty() {
                all.extend(unsaved.clone());
                let entries: Vec<_> = all.iter().map(|(claim, at)| format!("{claim}@{}", at.as_second())).collect();
                cx.annotate_pool(pool, keys::RECENT_DISRUPTIONS, Some(entries.join(",").into()));
            }
            !unsaved.is_empty()
        });
    }
}
