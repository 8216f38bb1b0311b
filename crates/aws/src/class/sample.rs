//! The machine with which a class's launch is tried. An IAM policy may allow only those that its pools do.

use std::collections::BTreeMap;

use dovetail_api::ec2::{LABELS, RESERVATION};
use dovetail_model::{Catalog, LabelSource, Pool, Requirement, keys};

use crate::launch::Choice;

/// By class, the requirements of each of its pools.
#[derive(Debug, Default)]
pub(crate) struct Samples(BTreeMap<String, Vec<Vec<Requirement>>>);

impl Samples {
    /// Returns whether anything has changed.
    pub(crate) fn see_pools(&mut self, class: &str, pools: &[&Pool]) -> bool {
        let pools: Vec<_> = pools.iter().map(|pool| requirements(pool)).collect();
        let has_changed = self.0.remove(class).unwrap_or_default() != pools;
        if !pools.is_empty() {
            self.0.insert(class.into(), pools);
        }
        has_changed
    }

    /// The most ordinary one that a pool allows or, failing that, that the class does. An accelerator's image may need
    /// a larger disk than the class has.
    pub(super) fn choose<'a>(&self, class: &str, catalog: &'a Catalog) -> Option<Choice<'a>> {
        let on_demand = catalog.types().iter().flat_map(|instance_type| {
            let choices = instance_type.offerings.iter().map(move |offering| Choice { instance_type, offering });
            choices.filter(|choice| choice.label(keys::CAPACITY_TYPE) == Some(keys::ON_DEMAND))
        });
        let is_allowed = |choice: &Choice<'_>, requirements: &[Requirement]| {
            let layers = [&*choice.offering.labels, &choice.instance_type.labels];
            let mut decided = requirements.iter().filter(|each| catalog.decides(&each.key, &LABELS));
            LABELS.is_on_sale_to(&choice.offering.labels, requirements)
                && decided.all(|each| each.matches(&LABELS.expected(&layers)))
        };
        let oddness = |choice: &Choice<'_>| {
            let name = &choice.instance_type.name;
            (
                choice.instance_type.is_last_resort,
                !matches!(&**name, "m5.large" | "m6g.large"),
                !name.ends_with(".large"),
            )
        };
        let pools = self.0.get(class).map_or(&[][..], Vec::as_slice);
        let of_pools = on_demand.clone().filter(|choice| pools.iter().any(|pool| is_allowed(choice, pool)));
        of_pools.min_by_key(oddness).or_else(|| on_demand.filter(|choice| is_allowed(choice, &[])).min_by_key(oddness))
    }
}

/// A dry run is always on demand, so it leaves out how the pool buys.
fn requirements(pool: &Pool) -> Vec<Requirement> {
    let written = pool.template.requirements.iter().map(|each| each.requirement.clone());
    let labels = pool.template.labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
    written.chain(labels).filter(|each| !is_of_market(each)).collect()
}

/// Whether the requirement is on how a machine is bought.
pub(crate) fn is_of_market(requirement: &Requirement) -> bool {
    requirement.key == keys::CAPACITY_TYPE || requirement.key.starts_with(RESERVATION.prefix)
}
