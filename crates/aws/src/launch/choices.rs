//! Which offerings go in a claim's fleet request, and in what order.

use dovetail_api::ec2::LABELS;
use dovetail_aws_catalog::keys as ec2;
use dovetail_model::{Catalog, Claim, InstanceType, LabelSource, Labels, Offering, OfferingKey};
use dovetail_model::{Operator, Price, Requirement, first_spot_choices, keys};

use crate::api::Instance;
use crate::instances::capacity_type;

/// A fleet takes this many templates, and each type may need its own.
const MOST_TYPES: usize = 50;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
}

impl Choice<'_> {
    pub(crate) fn zone(&self) -> &str {
        self.label(keys::ZONE).unwrap_or_default()
    }

    pub(crate) fn capacity_type(&self) -> &str {
        self.label(keys::CAPACITY_TYPE).unwrap_or_default()
    }

    pub(super) fn key(&self) -> OfferingKey {
        OfferingKey::new(&self.instance_type.name, &self.offering.labels)
    }

    pub(super) fn is_among(&self, shortages: &[OfferingKey]) -> bool {
        shortages.iter().any(|shortage| shortage.covers(&self.key()))
    }

    pub(super) fn labels(&self) -> Labels {
        self.instance_type.labels.clone().into_iter().chain(Labels::clone(&self.offering.labels)).collect()
    }

    /// Lower is better, among the markets that a claim allows.
    fn rank(&self) -> (bool, bool, Price) {
        let kind = self.capacity_type();
        (kind != keys::RESERVED, kind != keys::SPOT, self.offering.price)
    }
}

impl LabelSource for Choice<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.offering.labels.label(key).or_else(|| self.instance_type.labels.label(key))
    }
}

pub(super) fn has_overlaid_prices(claim: &Claim) -> bool {
    claim.meta.annotations.label(keys::PRICE_OVERLAY_APPLIED) == Some("true")
}

/// What the claim allows and is on sale, best first, all in one zone and capacity type.
pub(crate) fn on_sale<'a>(catalog: &'a Catalog, claim: &Claim) -> Vec<Choice<'a>> {
    let overlaid = has_overlaid_prices(claim);
    let mut choices = allowed(catalog, claim);
    choices.retain(|each| each.offering.available || (overlaid && each.offering.awaits_price));
    // A list of types has been chosen already, and a reservation has been paid for.
    let is_ordinary = |each: &Choice<'_>| !each.instance_type.is_last_resort || each.capacity_type() == keys::RESERVED;
    if listing(claim).is_none() && choices.iter().any(is_ordinary) {
        choices.retain(is_ordinary);
    }
    // A claim that the planner made allows one market. One from elsewhere may allow many.
    let Some(best) = choices.iter().copied().min_by_key(Choice::rank) else { return choices };
    choices.retain(|each| each.offering.labels == best.offering.labels);
    // The claim's order is that of the plan's prices, which under an overlay are not the catalog's.
    if !overlaid {
        choices.sort_by_key(|each| each.offering.price);
    }
    choices.truncate(MOST_TYPES);
    choices
}

/// How many of `choices` an attempt lists.
///
/// On demand, EC2 keeps to our order, so a fallback is bought only if all before it are out. Spot has no such
/// strategy, so the dearer types wait until the others have been found out of stock, unless the pool asks for variety.
pub(super) fn listed(choices: &[Choice<'_>], claim: &Claim, cheap_are_out: bool) -> usize {
    let wants_variety = claim.spec.requirements.iter().any(|each| each.min_values > Some(1));
    match choices.first() {
        Some(best) if best.capacity_type() == keys::SPOT && !cheap_are_out && !wants_variety => {
            first_spot_choices(choices.iter().map(|each| each.offering.price))
        }
        _ => choices.len(),
    }
}

/// The offering that an instance of the claim was bought from, whether or not it is still on sale.
pub(super) fn of_instance<'a>(catalog: &'a Catalog, claim: &Claim, instance: &Instance) -> Option<Choice<'a>> {
    let partition = instance.partition.map(|number| number.to_string());
    let facts = [
        (keys::CAPACITY_TYPE, Some(capacity_type(instance))),
        (ec2::RESERVATION_ID, instance.reservation_id.as_deref()),
        (ec2::TENANCY, instance.tenancy.as_deref()),
        (ec2::PLACEMENT_GROUP_PARTITION, partition.as_deref()),
    ];
    let differences = |choice: &Choice<'_>| facts.map(|(key, value)| choice.label(key) != value);
    allowed(catalog, claim)
        .into_iter()
        .filter(|each| each.instance_type.name == instance.instance_type && each.zone() == instance.zone)
        .min_by_key(|each| (differences(each), each.rank()))
}

fn listing(claim: &Claim) -> Option<&Requirement> {
    claim.requirements().find(|each| each.key == keys::INSTANCE_TYPE && each.operator == Operator::In)
}

/// In the order in which the claim lists its types.
pub(crate) fn allowed<'a>(catalog: &'a Catalog, claim: &Claim) -> Vec<Choice<'a>> {
    let types: Vec<_> = match listing(claim) {
        Some(listing) => listing.values.iter().filter_map(|name| catalog.instance_type(name)).collect(),
        // The claim lists no types.
        None => {
            catalog.types().iter().filter(|each| claim.spec.requests.exceeds(&each.allocatable).is_none()).collect()
        }
    };
    let decided: Vec<_> = claim.requirements().filter(|each| catalog.decides(&each.key, &LABELS)).collect();
    let is_allowed = |choice: &Choice<'_>| {
        let layers = [&choice.offering.labels, &choice.instance_type.labels, &claim.meta.labels];
        let labels = LABELS.expected(&layers);
        // A label that is already on the claim binds too, as it will be on the Node.
        claim.meta.labels.iter().all(|(key, value)| choice.label(key).is_none_or(|own| own == value))
            && LABELS.is_on_sale_to(&choice.offering.labels, claim.requirements())
            && decided.iter().all(|requirement| requirement.matches(&labels))
    };
    let choices_of = |instance_type: &'a InstanceType| {
        instance_type.offerings.iter().map(move |offering| Choice { instance_type, offering })
    };
    types.into_iter().flat_map(choices_of).filter(is_allowed).collect()
}
