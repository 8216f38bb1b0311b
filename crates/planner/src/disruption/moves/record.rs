//! A move as its claims record it, and how a new process takes it up from there.

use std::collections::BTreeMap;

use dovetail_model::{Claim, DisruptionReason, Name, Price, keys};

use super::restraint::Baseline;
use super::{Mover, Source, Underway};
use crate::conditions::DISRUPTION_REASON;
use crate::context::Context;
use crate::disruption::{Purpose, budget_reason};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Record {
    pub(super) id: Name,
    pub(super) purpose: Purpose,
    /// Its replacements are ready, and it has been priced with them.
    pub(super) is_draining: bool,
    /// How many of each it began with.
    pub(super) sources: usize,
    pub(super) replacements: usize,
    /// What its sources cost.
    pub(super) before: Price,
    /// What it must save.
    pub(super) eviction_cost: Price,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Source,
    Replacement,
}

impl Record {
    pub(super) fn annotation(&self, role: Role) -> Name {
        let Self { id, sources, replacements, .. } = self;
        let role = if role == Role::Source { "source" } else { "replacement" };
        let phase = if self.is_draining { "draining" } else { "launching" };
        let (before, eviction_cost) = (self.before.per_hour(), self.eviction_cost.per_hour());
        let counts = format!("sources={sources},replacements={replacements}");
        let purpose =
            if self.purpose.is_renewal() { format!(",purpose={}", self.purpose.as_str()) } else { String::new() };
        format!("id={id},role={role},phase={phase},{counts},before={before},toll={eviction_cost}{purpose}").into()
    }

    pub(super) fn on(claim: &Claim) -> Option<(Self, Role)> {
        let text = claim.meta.annotations.get(keys::MOVE)?;
        let field = |name: &str| text.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let price = |name| field(name)?.parse().ok().map(Price::from_dollars);
        let role = match field("role")? {
            "source" => Role::Source,
            "replacement" => Role::Replacement,
            _ => return None,
        };
        let record = Self {
            id: field("id")?.into(),
            purpose: match field("purpose") {
                None => Purpose::Consolidation,
                Some(word) => Purpose::RENEWALS.into_iter().find(|purpose| purpose.as_str() == word)?,
            },
            is_draining: field("phase")? == "draining",
            sources: field("sources")?.parse().ok()?,
            replacements: field("replacements")?.parse().ok()?,
            before: price("before")?,
            eviction_cost: price("toll")?,
        };
        Some((record, role))
    }

    /// A source of this price stays after all, and takes its share of the toll with it.
    pub(super) fn leave_out(&mut self, price: Price) {
        let rest = self.before.saturating_sub(price);
        if rest < self.before {
            self.eviction_cost =
                Price::from_dollars(self.eviction_cost.per_hour() * rest.per_hour() / self.before.per_hour());
        }
        self.before = rest;
    }
}

impl Mover {
    /// Resumes each move that is whole, and undoes each that was cut short while it was written or undone.
    pub(crate) fn recover(&mut self, cx: &mut Context<'_>) {
        let cluster = cx.cluster;
        let mut found = BTreeMap::<Name, Underway>::new();
        for claim in cluster.claims().values().filter(|claim| !cluster.machine_of_claim(claim).is_deleting()) {
            let Some((record, role)) = Record::on(claim) else { continue };
            let name = claim.meta.name.clone();
            let each = found.entry(record.id.clone()).or_insert_with(|| Underway {
                record: record.clone(),
                sources: Vec::new(),
                replacements: Vec::new(),
                pool: claim.pool().cloned().unwrap_or_default(),
                subject: name.clone(),
                began: cx.now,
                progress: cx.now,
                is_committed: false,
                has_removed: false,
                setback: None,
                baseline: Baseline::default(),
            });
            each.record.is_draining |= record.is_draining;
            each.record.before = each.record.before.min(record.before);
            if role == Role::Replacement {
                each.began = each.began.min(claim.meta.created);
                each.replacements.push(name);
                continue;
            }
            let admission = claim.status.conditions.get(DISRUPTION_REASON).filter(|each| each.status == Some(true));
            let reason = match admission {
                Some(condition) if condition.reason == "Empty" => DisruptionReason::Empty,
                Some(_) => DisruptionReason::Underutilized,
                None => budget_reason(cluster, &cluster.machine_of_claim(claim)),
            };
            let is_admitted = admission.is_some() && record.is_draining;
            each.pool = claim.pool().cloned().unwrap_or_default();
            each.sources.push(Source { is_admitted, ..Source::new(name, record.purpose, reason, cx.now) });
        }
        for mut each in found.into_values().filter(|each| !each.sources.is_empty()) {
            let Record { is_draining, sources, replacements, .. } = each.record;
            each.is_committed = is_draining && each.sources.len() < sources;
            if each.replacements.len() != replacements || (!is_draining && each.sources.len() != sources) {
                each.sources.clear();
                each.setback = Some("the controller restarted, and found only a part of it".into());
            }
            self.moves.push(each);
        }
        self.rollouts.recover(cluster);
        let is_chosen =
            |claim: &&Claim| claim.meta.deleting.is_some() && claim.status.conditions.is_true(DISRUPTION_REASON);
        cluster.claims().values().filter(is_chosen).for_each(|claim| self.unsaved.add(cluster, claim, cx.now));
        self.review_outgoing(cx);
        self.publish_marks(cx);
        self.changed(cx);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<(Record, Role)> {
        let mut claim = Claim::default();
        claim.meta.annotations.insert(keys::MOVE.into(), text.into());
        Record::on(&claim)
    }

    #[test]
    fn fuzzed_records_are_written_as_they_were_read() {
        let samples = [
            "id=a1,role=source,phase=draining,sources=3,replacements=1,before=1.536,toll=0.02",
            "id=b,role=replacement,phase=launching,sources=1,replacements=2,before=0.1,toll=0,purpose=drifted",
        ];
        dovetail_fuzz::mutations(&samples, 3000, |text| {
            let Some((record, role)) = read(text) else {
                assert!(!samples.contains(&text));
                return;
            };
            let again = read(&record.annotation(role)).unwrap();
            // A float holds every billionth of a dollar only so far.
            if record.before.max(record.eviction_cost).per_hour() < 1e6 {
                assert_eq!(again, (record, role));
            }
        });
    }
}
