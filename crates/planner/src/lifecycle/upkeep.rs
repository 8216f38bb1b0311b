//! Keeps a launched machine and its instance saying the same: its name in the cloud, and how it is paid for.

use dovetail_model::{Claim, LabelSource, Labels, keys};

use super::Memo;
use crate::Request;
use crate::conditions::REGISTERED;
use crate::context::Context;
use crate::draft::{ClaimDraft, NodeDraft};

pub(super) fn run(cx: &mut Context<'_>, memo: &Memo, claim: &mut ClaimDraft<'_>, node: Option<&mut NodeDraft<'_>>) {
    let seen = claim.seen;
    let is_bought = |labels: &Labels, how| labels.label(keys::CAPACITY_TYPE) == Some(how);
    if memo.lost_reservation {
        drop_reservation(seen, &mut claim.wanted.meta.labels);
    }
    let Some(node) = node.filter(|_| seen.status.conditions.is_true(REGISTERED)) else { return };
    // The Node follows its claim, so a crash between the two needs no memory.
    if is_bought(&seen.meta.labels, keys::ON_DEMAND) && is_bought(&node.seen.meta.labels, keys::RESERVED) {
        drop_reservation(seen, &mut node.wanted.meta.labels);
    }
    let marks = cx.settings.cloud.tagged_annotations;
    if marks.iter().any(|key| seen.meta.annotations.label(key) != Some("true")) {
        if memo.is_tagged {
            claim.wanted.meta.annotations.extend(marks.iter().map(|key| ((*key).into(), "true".into())));
        } else {
            cx.send(Request::TagInstance { claim: Box::new(seen.clone()) });
        }
    }
}

/// Labels of reservations are in the provider's own domain, such as `karpenter.k8s.aws/capacity-reservation-id`.
pub(crate) fn reservation_label(claim: &Claim, suffix: &str) -> String {
    format!("{}/capacity-reservation-{suffix}", claim.spec.class.group)
}

fn drop_reservation(claim: &Claim, labels: &mut Labels) {
    let prefix = reservation_label(claim, "");
    labels.retain(|key, _| !key.starts_with(&prefix));
    labels.insert(keys::CAPACITY_TYPE.into(), keys::ON_DEMAND.into());
}
