//! Tags an instance with the name of its Node, and relabels a machine that has lost its reservation.

use dovetail_model::conditions::REGISTERED;
use dovetail_model::{Claim, LabelSource, Labels, keys};

use super::MachineState;
use super::garbage::has_capacity_type;
use crate::request::Request;
use crate::runtime::{ClaimDraft, Context, NodeDraft};

pub(super) fn run(
    cx: &mut Context<'_>,
    state: &MachineState,
    claim: &mut ClaimDraft<'_>,
    node: Option<&mut NodeDraft<'_>>,
) {
    let seen = claim.seen;

    if state.lost_reservation {
        drop_reservation(seen, &mut claim.wanted.meta.labels);
    }
    let Some(node) = node.filter(|_| seen.status.conditions.is_true(REGISTERED)) else { return };
    // The Node follows its claim, so a crash between the two needs no memory.
    if has_capacity_type(&seen.meta.labels, keys::ON_DEMAND)
        && has_capacity_type(&node.seen.meta.labels, keys::RESERVED)
    {
        drop_reservation(seen, &mut node.wanted.meta.labels);
    }
    let marks = cx.settings.cloud.tagged_annotations;
    if marks.iter().any(|key| seen.meta.annotations.label(key) != Some("true")) {
        if state.is_tagged {
            claim.wanted.meta.annotations.extend(marks.iter().map(|key| ((*key).into(), "true".into())));
        } else {
            cx.send(Request::TagInstance { claim: Box::new(seen.clone()) });
        }
    }
}

fn drop_reservation(claim: &Claim, labels: &mut Labels) {
    if let Some(reservation) = claim.provider_labels().reservation {
        labels.retain(|key, _| !key.starts_with(reservation.prefix));
    }
    labels.insert(keys::CAPACITY_TYPE.into(), keys::ON_DEMAND.into());
}
