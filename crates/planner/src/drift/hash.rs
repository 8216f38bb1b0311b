//! Whether a difference between a hash annotation and its spec comes from an edit, or from another hash version.

use dovetail_model::conditions::{READY, VALIDATED};
use dovetail_model::{Class, HashKeys, Pool};

/// The version under which the pool's hash is to be written.
pub fn pool_hash_version(pool: &Pool) -> &'static str {
    let differs = pool.meta.annotations.get(HashKeys::POOL.hash).is_some_and(|hash| *hash != pool.template_hash);
    HashKeys::POOL.version_for(&pool.meta, differs && !is_pool_edited(pool))
}

/// The annotation is written before the status, so with a current status no edit explains a difference.
pub fn is_pool_edited(pool: &Pool) -> bool {
    !pool.status.conditions.get(VALIDATED).is_some_and(|condition| {
        condition.status == Some(true) && condition.observed_generation == Some(pool.meta.generation)
    })
}

/// The annotations are written before a lookup's findings, so with current findings they are of the current spec.
pub fn is_class_edited(class: &Class) -> bool {
    let findings = class.conditions.0.iter().filter(|condition| condition.kind != READY);
    findings.filter_map(|each| each.observed_generation).max().is_some_and(|seen| seen < class.meta.generation)
}
