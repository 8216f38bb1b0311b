//! The hash annotations of a class and its claims. The provider computes the hash, and gives it to each launch.

use dovetail_model::{Claim, Class, ClassHash, ClassRef, HashKeys, LabelSource, Labels, Meta};
use dovetail_planner::drift;

use crate::request::{MetaPatch, Request};
use crate::runtime::{ClaimDraft, Context};

const KEYS: HashKeys = HashKeys::CLASS;

/// The stamp of the current spec and the version to write it under, once that spec has been looked up.
fn wanted(class: &Class) -> Option<(&ClassHash, &'static str)> {
    let stamp = &class.reading()?.outline.as_ref()?.stamp;
    let is_explained =
        drift::is_class_edited(class) || ClassHash::of(&class.meta).is_some_and(|ours| ours.fields != stamp.fields);
    let differs = class.meta.annotations.get(KEYS.hash).is_some_and(|hash| *hash != stamp.hash);
    Some((stamp, KEYS.version_for(&class.meta, differs && !is_explained)))
}

/// What to set on the class now. When its version changes, its claims go first.
pub(crate) fn stamp(cx: &mut Context<'_>, reference: &ClassRef, class: &Class) -> Labels {
    let Some((stamp, version)) = wanted(class) else { return Labels::new() };
    let is_outdated = |meta: &Meta| meta.annotations.label(KEYS.version) != Some(version);
    let mut claims_are_stamped = true;
    if is_outdated(&class.meta) {
        let is_due = |claim: &&Claim| claim.spec.class == *reference && takes_stamp(claim) && is_outdated(&claim.meta);
        for claim in cx.cluster.claims().values().filter(is_due) {
            let mut wanted = claim.meta.clone();
            wanted.annotations.extend(stamp.for_claim(version, claim, &class.meta));
            let meta = MetaPatch::between(&claim.meta, &wanted);
            cx.send(Request::PatchClaim { claim: (&claim.meta).into(), meta, planned_pods: None });
            claims_are_stamped = false;
        }
    }
    if claims_are_stamped { stamp.annotations(version) } else { Labels::new() }
}

/// For a claim that lacks a stamp, or came with another version than its class has.
pub(crate) fn stamp_claim(cx: &Context<'_>, claim: &mut ClaimDraft<'_>) {
    if let Some(class) = cx.cluster.classes.get(&claim.seen.spec.class).filter(|_| takes_stamp(claim.seen))
        && let Some((stamp, version)) = wanted(class)
    {
        claim.wanted.meta.annotations.extend(stamp.for_claim(version, claim.seen, &class.meta));
    }
}

fn takes_stamp(claim: &Claim) -> bool {
    claim.is_launched() && claim.problem.is_none() && claim.meta.deleting.is_none()
}
