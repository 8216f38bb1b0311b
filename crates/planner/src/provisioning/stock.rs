//! Offerings that failed, and are left alone for longer each time.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, Cluster, ExpectedLabels, Labels, OfferingKey, Timestamp, keys};

use crate::time::{Backoff, after, minutes};

const BACKOFF: Backoff = Backoff { first: minutes(1), longest: minutes(30) };

#[derive(Debug, Default)]
pub(crate) struct Stock(BTreeMap<OfferingKey, Shortage>);

#[derive(Debug, Default)]
struct Shortage {
    failures: u32,
    until: Timestamp,
}

impl Stock {
    /// Claims that were planned together fail together, and count as one failure.
    pub(crate) fn failed(&mut self, offerings: impl IntoIterator<Item = OfferingKey>, now: Timestamp) {
        self.0.retain(|_, shortage| now < after(shortage.until, BACKOFF.longest * 2));
        for offering in offerings {
            let shortage = self.0.entry(offering).or_default();
            if now >= shortage.until {
                shortage.failures = shortage.failures.saturating_add(1);
                shortage.until = after(now, BACKOFF.delay(shortage.failures));
            }
        }
    }

    /// Leaves the offerings alone until then at least, without counting a failure.
    pub(crate) fn rest(&mut self, offerings: impl IntoIterator<Item = OfferingKey>, until: Timestamp) {
        for offering in offerings {
            let shortage = self.0.entry(offering).or_default();
            shortage.until = shortage.until.max(until);
        }
    }

    /// A node of the offering came up. Its next failure starts from the shortest delay again.
    pub(crate) fn delivered(&mut self, labels: &Labels) {
        if let Some(shortage) = offering_of(labels).and_then(|offering| self.0.get_mut(&offering)) {
            shortage.failures = 0;
        }
    }

    /// Each offering that is backing off, and until when.
    pub(super) fn shortages(&self, now: Timestamp) -> impl Iterator<Item = (&OfferingKey, Timestamp)> {
        self.0.iter().map(|(offering, shortage)| (offering, shortage.until)).filter(move |(_, until)| now < *until)
    }
}

/// What a claim was launched from or, before that, all that it could be launched from.
pub(crate) fn offerings_of(cluster: &Cluster, claim: &Claim) -> Vec<OfferingKey> {
    if claim.is_launched() {
        return offering_of(&claim.meta.labels).into_iter().collect();
    }
    let types = claim.pool().and_then(|pool| cluster.catalogs.get(pool)).into_iter().flat_map(|each| each.types());
    let listings: Vec<_> = claim.requirements().filter(|each| each.key == keys::INSTANCE_TYPE).collect();
    types
        .filter(|each| listings.iter().all(|listing| listing.allows(Some(&each.name))))
        .flat_map(|each| each.offerings.iter().map(move |offering| (each, offering)))
        .filter(|(each, offering)| {
            let layers = [&*offering.labels, &each.labels, &claim.meta.labels];
            claim.requirements().all(|requirement| requirement.matches(&ExpectedLabels(&layers)))
        })
        .map(|(each, offering)| OfferingKey::new(&each.name, &offering.labels))
        .collect()
}

/// The offerings of the claim's pool that these shortages cover. One may stand for a whole zone, or all spot.
pub(crate) fn offerings_within(cluster: &Cluster, claim: &Claim, shortages: &[OfferingKey]) -> BTreeSet<OfferingKey> {
    let catalog = claim.pool().and_then(|pool| cluster.catalogs.get(pool));
    let mut covered = BTreeSet::new();
    for shortage in shortages {
        let types = catalog.into_iter().flat_map(|catalog| catalog.types());
        for each in types.filter(|each| shortage.instance_type.is_empty() || each.name == shortage.instance_type) {
            let offerings = each.offerings.iter().map(|offering| OfferingKey::new(&each.name, &offering.labels));
            covered.extend(offerings.filter(|offering| shortage.covers(offering)));
        }
    }
    covered
}

fn offering_of(labels: &Labels) -> Option<OfferingKey> {
    Some(OfferingKey::new(labels.get(keys::INSTANCE_TYPE)?, labels))
}
