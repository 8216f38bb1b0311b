//! What the cloud's listings have shown of a claim's instance.

use dovetail_model::{Claim, Cluster, Instance, LabelSource, Network, keys};

/// A reservation that ends also leaves the class's status, but its instances run on as on-demand ones. One listing may
/// have been requested before that happened, so it takes two to show that an instance is still reserved.
const LISTINGS_NEEDED: u8 = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObservedInstance {
    pub(super) network: Option<Network>,
    /// How many listings in a row have shown the instance in a reservation that its class does not select.
    unselected_listings: u8,
}

impl ObservedInstance {
    /// What is known once a listing has shown `instance`.
    pub fn after(last: Option<&Self>, cluster: &Cluster, claim: &Claim, instance: &Instance) -> Self {
        let selected = cluster.classes.get(&claim.spec.class).map(|class| &class.selected.reservations);
        let is_unselected = instance.labels.label(keys::CAPACITY_TYPE) == Some(keys::RESERVED)
            && claim.reservation().zip(selected).is_some_and(|(id, selected)| !selected.contains(id));
        let before = last.map_or(0, |last| last.unselected_listings);
        let unselected_listings = if is_unselected { LISTINGS_NEEDED.min(before + 1) } else { 0 };
        Self { network: instance.network.clone(), unselected_listings }
    }

    pub(super) fn is_in_unselected_reservation(&self) -> bool {
        self.unselected_listings == LISTINGS_NEEDED
    }
}
