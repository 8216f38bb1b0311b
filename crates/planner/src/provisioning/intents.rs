//! Decisions between the plan and the API server. Until the cluster shows them, only memory does.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, Kind, Name, ObjectId};

use crate::context::Context;
use crate::{DecisionKind, Precondition, Request};

#[derive(Debug, Default)]
pub(super) struct Intents {
    pub(super) creations: BTreeMap<Name, Creation>,
    /// By claim, the pods to add to its planned pods.
    pub(super) additions: BTreeMap<Name, Vec<ObjectId>>,
    /// Recent claims whose room the solver cannot count on yet.
    pub(super) unlaunched: BTreeSet<Name>,
}

/// It is sent again, under the same name, until the claim shows or the API server refuses it.
#[derive(Debug)]
pub(super) struct Creation {
    pub(super) claim: Claim,
    pub(super) pool: Precondition,
    pub(super) announcement: DecisionKind,
    /// An attempt may have worked, although no reply said so.
    pub(super) in_doubt: bool,
    pub(super) refusals: u32,
}

impl Intents {
    pub(super) fn pods(&self) -> BTreeSet<&ObjectId> {
        let created = self.creations.values().flat_map(|creation| &creation.claim.planned_pods);
        created.chain(self.additions.values().flatten()).collect()
    }

    pub(super) fn are_settled(&self) -> bool {
        self.unlaunched.is_empty() && self.additions.is_empty()
    }

    pub(super) fn creates_in(&self, pool: &Name) -> bool {
        self.creations.values().any(|creation| creation.pool.name == *pool)
    }

    pub(super) fn create(&mut self, cx: &mut Context<'_>, name: &Name) {
        if let Some(Creation { claim, pool, .. }) = self.creations.get(name) {
            cx.send(Request::CreateClaim { claim: Box::new(claim.clone()), pool: pool.clone() });
        }
    }

    /// The cluster shows the claim.
    pub(super) fn confirm(&mut self, cx: &mut Context<'_>, claim: &Claim) {
        if let Some(creation) = self.creations.remove(&claim.meta.name) {
            cx.tell(Kind::NodeClaim, &claim.meta, creation.announcement);
        }
    }
}
