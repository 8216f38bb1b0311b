//! Status conditions, written as Karpenter's clients expect to read them.

use dovetail_model::conditions::READY;
use dovetail_model::{Condition, Conditions, Meta, Timestamp};
use dovetail_planner::timing::whole_seconds;

pub(crate) const AWAITING: &str = "AwaitingReconciliation";

/// A cloud's error can be longer than the schema allows, so messages are cut well short of that.
const MESSAGE_LENGTH: usize = 1000;

/// Edits one object's conditions. Setting what is already so changes nothing.
pub(crate) struct ConditionEditor<'a> {
    conditions: &'a mut Conditions,
    generation: i64,
    now: Timestamp,
}

impl<'a> ConditionEditor<'a> {
    pub(crate) fn new(conditions: &'a mut Conditions, meta: &Meta, now: Timestamp) -> Self {
        Self { conditions, generation: meta.generation, now: whole_seconds(now) }
    }

    pub(crate) fn set(&mut self, kind: &str, status: Option<bool>, reason: &str, message: &str) {
        let unchanged = self.conditions.get(kind).filter(|old| old.status == status);
        let condition = Condition {
            kind: kind.into(),
            status,
            reason: reason.into(),
            message: message.chars().take(MESSAGE_LENGTH).collect(),
            since: unchanged.map_or(self.now, |old| old.since),
            observed_generation: Some(self.generation),
        };
        match self.conditions.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.conditions.0.push(condition),
        }
    }

    pub(crate) fn affirm(&mut self, kind: &str) {
        self.set(kind, Some(true), kind, "");
    }

    pub(crate) fn clear(&mut self, kind: &str) {
        self.conditions.0.retain(|condition| condition.kind != kind);
    }

    /// Sets `Ready` from `parts`, adding those that are missing as unknown.
    pub(crate) fn sum_up(&mut self, parts: &[&str]) {
        for part in parts {
            match self.conditions.0.iter_mut().find(|condition| condition.kind == *part) {
                Some(condition) => condition.observed_generation = Some(self.generation),
                None => self.set(part, None, AWAITING, ""),
            }
        }
        let with = |status| -> Vec<&str> {
            let has_status = |part: &&str| self.conditions.get(part).is_some_and(|each| each.status == status);
            parts.iter().copied().filter(has_status).collect()
        };
        match (with(Some(false)).join(", "), with(None).join(", ")) {
            (failed, _) if !failed.is_empty() => {
                self.set(READY, Some(false), "UnhealthyDependents", &format!("failed: {failed}"));
            }
            (_, open) if !open.is_empty() => {
                self.set(READY, None, "ReconcilingDependents", &format!("waiting for: {open}"));
            }
            _ => self.affirm(READY),
        }
    }
}
