//! The hash annotations by which Karpenter tells drift. A wrong one would roll every node when it takes over again.

use dovetail_model::{Claim, HashKeys, LabelSource, Meta, Pool, keys};
use dovetail_planner::drift;

use crate::request::{MetaPatch, Request};
use crate::runtime::Context;

const KEYS: HashKeys = HashKeys::POOL;

/// Returns whether the pool has its current hash. When the hash version changes, the claims are updated first.
pub(crate) fn stamp(cx: &mut Context<'_>, pool: &Pool) -> bool {
    let version = drift::pool_hash_version(pool);
    let is_outdated = |meta: &Meta| meta.annotations.label(keys::POOL_HASH_VERSION) != Some(version);
    let mut claims_are_stamped = true;
    if is_outdated(&pool.meta) {
        let claims = cx.index.claims_of(cx.cluster, &pool.meta.name);
        for claim in claims.filter(|claim| claim.problem.is_none() && is_outdated(&claim.meta)) {
            let hash = (!has_drifted(claim, pool)).then_some(pool.template_hash.as_str());
            let meta = patch(&claim.meta, version, hash);
            cx.send(Request::PatchClaim { claim: (&claim.meta).into(), meta, planned_pods: None });
            claims_are_stamped = false;
        }
    }
    let meta = patch(&pool.meta, version, Some(&pool.template_hash));
    let is_stamped = meta.is_empty();
    if claims_are_stamped && !is_stamped {
        cx.send(Request::PatchPool { pool: (&pool.meta).into(), meta });
    }
    is_stamped
}

/// No hash tells of an edit that came with the new version, but the claim's own fields may.
fn has_drifted(claim: &Claim, pool: &Pool) -> bool {
    KEYS.has_drifted(claim, &pool.meta)
        || (drift::is_pool_edited(pool) && !drift::changed_fields(pool, claim).is_empty())
}

fn patch(meta: &Meta, version: &str, hash: Option<&str>) -> MetaPatch {
    let mut wanted = meta.clone();
    wanted.annotations.insert(keys::POOL_HASH_VERSION.into(), version.into());
    wanted.annotations.extend(hash.map(|hash| (keys::POOL_HASH.into(), hash.into())));
    MetaPatch::between(meta, &wanted)
}
