//! The firm end of a claim's life, which no budget holds back.

use dovetail_model::{Claim, SignedDuration, Timestamp, keys};

use crate::Cause;
use crate::context::Context;
use crate::draft::ClaimDraft;
use crate::time::{after, minutes, whole_seconds};

/// A deadline that was missed by more than this passed while nothing enforced it, and so may have for a whole fleet.
const MISSED: SignedDuration = minutes(10);
/// The time that moves then get to replace the node within its pool's budgets.
const GRACE: SignedDuration = minutes(24 * 60);

/// When the claim's own `expireAfter` runs out.
pub(crate) fn expiry(claim: &Claim) -> Option<Timestamp> {
    Some(after(claim.meta.created, claim.spec.expire_after?))
}

/// A postponement is recorded on the claim, so that restarts do not prolong it.
pub(super) fn run(cx: &mut Context<'_>, claim: &mut ClaimDraft<'_>) -> Option<Cause> {
    let expiry = expiry(claim.seen)?;
    let postponed = claim.seen.meta.annotations.get(keys::EXPIRY_POSTPONED).and_then(|text| text.parse().ok());
    let deadline = postponed.map_or(expiry, |postponed| expiry.max(postponed));
    if cx.now > after(deadline, MISSED) {
        let until = whole_seconds(after(cx.now, GRACE));
        claim.wanted.meta.annotations.insert(keys::EXPIRY_POSTPONED.into(), until.to_string().into());
        return None;
    }
    cx.reached(deadline).then_some(Cause::Expired)
}
