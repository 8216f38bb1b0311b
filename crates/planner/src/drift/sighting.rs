//! What listings have shown of a claim's instance.

use dovetail_model::{Claim, Cluster, Instance, LabelSource, Network, keys};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sighting {
    pub(super) network: Option<Network>,
    /// How many listings in a row have shown it in a reservation that its class lacks.
    listings_astray: u8,
}

impl Sighting {
    pub fn after(last: Option<&Self>, cluster: &Cluster, claim: &Claim, instance: &Instance) -> Self {
        let reservation = claim.meta.labels.get(reservation_label(claim, "id").as_str());
        let selected = cluster.classes.get(&claim.spec.class).map(|class| &class.blueprint.reservations);
        let is_astray = instance.labels.label(keys::CAPACITY_TYPE) == Some(keys::RESERVED)
            && reservation.zip(selected).is_some_and(|(id, selected)| !selected.contains(id));
        let before = last.map_or(0, |last| last.listings_astray);
        Self { network: instance.network.clone(), listings_astray: if is_astray { SURE.min(before + 1) } else { 0 } }
    }

    /// A reservation that ends also leaves the class's status, but its instances run on as on-demand ones.
    pub(super) fn is_still_reserved(&self) -> bool {
        self.listings_astray == SURE
    }
}

/// The first may have been asked for before the reservation ended.
const SURE: u8 = 2;

/// Labels of reservations are in the provider's own domain, such as `karpenter.k8s.aws/capacity-reservation-id`.
pub fn reservation_label(claim: &Claim, suffix: &str) -> String {
    format!("{}/capacity-reservation-{suffix}", claim.spec.class.group)
}
