//! The catalogs of EC2NodeClasses, with no controller to ask, and what was assumed to make them.

mod goods;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use dovetail_api::Ec2NodeClass;
use dovetail_api::ec2::{Image, Spec, Status};
use dovetail_aws_catalog::{Inputs, Reservation, Settings, Zone, build, keys};
use dovetail_model::{Catalog, ClassRef, Cluster, LabelSource, Name};
use dovetail_state::Index;
use goods::Goods;
use zones::Zones;

use super::Assumption;

/// The EC2NodeClasses of the input, and what they can buy.
pub(super) struct Classes {
    by_name: BTreeMap<Name, Ec2NodeClass>,
    settings: Settings,
    /// The built-in ones are read only if a class needs them.
    goods: Option<Goods>,
}

impl Classes {
    pub(super) fn new(settings: Settings) -> Self {
        Self { by_name: BTreeMap::new(), settings, goods: None }
    }

    pub(super) async fn ask_aws(&mut self) -> Result<()> {
        self.goods = Some(Goods::current().await.context("--current-prices")?);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// It replaces an earlier one of the same name.
    pub(super) fn insert(&mut self, class: Ec2NodeClass) {
        self.by_name.insert(class.metadata.name.as_deref().unwrap_or_default().into(), class);
    }

    /// The status stays, but for the images if others are selected.
    pub(super) fn edit(&mut self, mut class: Ec2NodeClass) {
        let name = Name::from(class.metadata.name.as_deref().unwrap_or_default());
        let held = self.by_name.remove(&name).unwrap_or_default();
        let [old, new] = [&held.spec, &class.spec].map(|spec| spec.as_ref().map(|spec| &spec.ami_selector_terms));
        let keeps_images = old == new;
        class.status = held.status.map(|status| Status { amis: status.amis.filter(|_| keeps_images), ..status });
        self.by_name.insert(name, class);
    }

    /// Gives each of `wanted` its catalog, or adds a warning that says why not. Returns the assumptions.
    pub(super) fn set_catalogs(
        &mut self,
        wanted: &[ClassRef],
        index: &mut Index,
        warnings: &mut Vec<String>,
    ) -> Vec<Assumption> {
        let classes: Vec<_> = wanted.iter().filter_map(|id| Some((id, self.by_name.get(&id.name)?))).collect();
        if classes.is_empty() {
            return Vec::new();
        }
        let goods = &*self.goods.get_or_insert_with(Goods::built_in);
        let guessed = Zones::guess(index.cluster(), &goods.region);
        let mut assumed = BTreeMap::<String, Vec<&str>>::new();
        let mut regions = BTreeSet::new();
        for (id, class) in classes {
            let zones = class.status.as_ref().and_then(|status| Zones::of_subnets(status, &guessed.region));
            let zones = zones.unwrap_or_else(|| guessed.clone());
            match catalog(class, &zones, goods, self.settings, index.cluster()) {
                Ok(catalog) => drop(index.set_catalog(id.clone(), Arc::new(catalog))),
                Err(error) => warnings.push(format!("EC2NodeClass {}: {error}", id.name)),
            }
            for assumption in
                [zones.to_string()].into_iter().chain(class.spec.iter().flat_map(|spec| gaps(spec, class)))
            {
                assumed.entry(assumption).or_default().push(&id.name);
            }
            regions.insert(zones.region);
        }
        let of_classes =
            assumed.iter().map(|(what, names)| format!("Assumed for EC2NodeClass {}: {what}.", names.join(", ")));
        let of_prices = goods.describe(&regions).into_iter().map(|text| Assumption { text, names_objects: false });
        of_prices.chain(of_classes.map(|text| Assumption { text, names_objects: true })).collect()
    }
}

fn catalog(
    class: &Ec2NodeClass,
    zones: &Zones,
    goods: &Goods,
    settings: Settings,
    cluster: &Cluster,
) -> Result<Catalog> {
    let spec = class.spec.as_ref().context("it has no spec")?;
    if let Some(error) = dovetail_aws_userdata::check(spec).errors.first() {
        bail!("it will not become ready: {error}");
    }
    let (region, asked) = (&zones.region, &goods.region);
    ensure!(
        !goods.is_current() || region == asked,
        "its zones are in {region}, but AWS was asked about {asked}; set AWS_REGION"
    );
    let stocked = |zone: &Zone| Zone {
        offered: goods.offered.as_ref().map(|by_zone| by_zone.get(&zone.name).cloned().unwrap_or_default()),
        ..zone.clone()
    };
    Ok(build(&Inputs {
        types: &goods.types,
        spec,
        settings,
        region,
        zones: &zones.all.iter().map(stocked).collect::<Vec<_>>(),
        images: images(class),
        prices: &goods.prices,
        reservations: &class.status.as_ref().map(|status| filled_reservations(status, cluster)).unwrap_or_default(),
        placement_group: None,
    })?)
}

/// `None` if no controller has resolved them.
fn images(class: &Ec2NodeClass) -> Option<&[Image]> {
    class.status.as_ref()?.amis.as_deref().filter(|images| !images.is_empty())
}

/// What the class asks for that only AWS could tell.
fn gaps(spec: &Spec, class: &Ec2NodeClass) -> impl Iterator<Item = String> {
    let has_reservations = spec.capacity_reservation_selector_terms.as_ref().is_some_and(|terms| !terms.is_empty());
    let gaps = [
        (images(class).is_none() && spec.alias().is_none(), "an AMI for every type and architecture"),
        (has_reservations, "no free place in any capacity reservation"),
        (spec.placement_group_selector.is_some(), "no placement group"),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned())
}

/// A status does not say how large a reservation is, so each holds just the machines that run in it.
fn filled_reservations(status: &Status, cluster: &Cluster) -> Vec<Reservation> {
    let filled = status.capacity_reservations.iter().flatten().map(|reservation| {
        let claims = cluster.claims().values();
        let labels = claims.map(|claim| &claim.meta.labels);
        let inside: Vec<_> = labels.filter(|each| each.label(keys::RESERVATION_ID) == Some(&reservation.id)).collect();
        Reservation {
            id: reservation.id.as_str().into(),
            instance_type: reservation.instance_type.as_str().into(),
            zone: reservation.availability_zone.as_str().into(),
            kind: reservation.reservation_type.as_deref().unwrap_or("default").into(),
            interruptible: reservation.interruptible.unwrap_or_default(),
            dedicated: inside.iter().any(|each| each.label(keys::TENANCY) == Some(keys::DEDICATED_TENANCY)),
            places: u32::try_from(inside.len()).unwrap_or(u32::MAX),
            expiring: reservation.state.as_deref() == Some("expiring"),
        }
    });
    filled.collect()
}
