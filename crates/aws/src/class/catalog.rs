//! What a class can buy at this moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::ec2::{Image, Spec};
use dovetail_aws_catalog::{Inputs, PlacementGroup, Reservation, Zone, build};
use dovetail_model::{Catalog, Name};

use crate::api::Aws;
use crate::region::Goods;
use crate::{Class, Ec2};

#[derive(Debug, Clone)]
pub(super) struct Built {
    basis: Basis,
    catalog: Arc<Catalog>,
}

/// All that a catalog depends on. It is cheap to make and to compare, and a catalog is neither.
#[derive(Debug, Clone, PartialEq)]
struct Basis {
    goods: Arc<Goods>,
    spec: Spec,
    images: Vec<Image>,
    /// Without the types that they offer.
    zones: Vec<Zone>,
    reservations: Vec<Reservation>,
    placement_group: Option<PlacementGroup>,
}

impl<A: Aws> Ec2<A> {
    pub(crate) fn catalog_of(&self, class: &Class) -> Arc<Catalog> {
        let basis = Basis {
            goods: self.region.goods(),
            spec: class.spec.clone(),
            images: class.images.list.clone(),
            zones: self.zones_of(class),
            reservations: class.reservations.iter().map(|each| each.for_catalog(self.now())).collect(),
            placement_group: class.placement_group.clone(),
        };
        let mut built = class.catalog.lock();
        let catalog = match built.as_ref() {
            Some(built) if built.basis == basis => built.catalog.clone(),
            Some(built) => {
                let catalog = self.build(&basis);
                if catalog == *built.catalog { built.catalog.clone() } else { Arc::new(catalog) }
            }
            None => Arc::new(self.build(&basis)),
        };
        *built = Some(Built { basis, catalog: catalog.clone() });
        catalog
    }

    fn zones_of(&self, class: &Class) -> Vec<Zone> {
        let (now, subnets) = (self.now(), &class.subnets.list);
        // The node's own address, and one for a pod.
        let fewest_addresses = 1 + u32::from(class.pods_share_subnet(self.settings.reserved_enis));
        let shifted = self.zones.lock().shifted(now);
        let zone = |(name, id): (&String, &String)| {
            let is_full = self.addresses.lock().room_in(subnets, name) < fewest_addresses;
            let group = class.placement_group.as_ref();
            let is_group_full = group.is_some_and(|group| self.zones.lock().is_group_full(&group.id, name, now));
            Zone {
                name: name.into(),
                id: Some(Name::from(id)).filter(|id| !id.is_empty()),
                offered: None,
                turned_off: is_full || is_group_full || shifted.contains(name),
            }
        };
        let ids: BTreeMap<_, _> = subnets.iter().map(|subnet| (&subnet.zone, &subnet.zone_id)).collect();
        ids.into_iter().map(zone).collect()
    }

    fn build(&self, basis: &Basis) -> Catalog {
        let Basis { goods, spec, images, zones, reservations, placement_group } = basis;
        let stocked = |zone: &Zone| Zone {
            offered: Some(goods.offered.get(&zone.name).cloned().unwrap_or_default()),
            ..zone.clone()
        };
        let inputs = Inputs {
            types: &goods.types,
            spec,
            settings: self.settings.sizing(),
            region: self.aws.region(),
            zones: &zones.iter().map(stocked).collect::<Vec<_>>(),
            images: Some(images),
            prices: &goods.prices,
            reservations,
            placement_group: placement_group.as_ref(),
        };
        // It fails only for a spec that the lookup has already refused.
        build(&inputs).unwrap_or_default()
    }
}
