//! How a claim differs from what its EC2NodeClass selects.

use std::collections::BTreeSet;

use dovetail_api::ec2::{HASH_KEYS, LABELS};
use dovetail_aws_catalog::keys::PLACEMENT_GROUP_ID;
use dovetail_model::{BootImage, Class, Difference, DriftCheck, DriftSubject, Name, ProviderCondition};
use dovetail_model::{ResolvedSelectors, keys};

use crate::class::status::{AMIS, RESERVATIONS};

/// With Karpenter's reasons, and in its order.
pub(super) const CHECKS: &[DriftCheck] = &[
    DriftCheck { reason: "AMIDrift", compare: image },
    DriftCheck { reason: "SecurityGroupDrift", compare: security_groups },
    DriftCheck { reason: "SubnetDrift", compare: subnet },
    DriftCheck { reason: "CapacityReservationDrift", compare: reservation },
    DriftCheck { reason: "PlacementGroupDrift", compare: placement_group },
];

pub(super) fn revision(class: &Class) -> String {
    let ResolvedSelectors { images, subnets, security_groups, .. } = &class.selected;
    let images: BTreeSet<_> = images.iter().map(|image| &image.id).collect();
    let spec = class.meta.annotations.get(HASH_KEYS.shared.hash).into_iter();
    let spec = spec.chain(class.digest.unhashed.get("ipPrefixCount"));
    joined(spec.chain(images).chain(subnets.keys()).chain(security_groups))
}

fn image(&DriftSubject { class, claim, catalog, .. }: &DriftSubject<'_>) -> Difference {
    let is_whole = class.conditions.get(AMIS).is_none_or(|each| each.reason != ProviderCondition::INCOMPLETE);
    let images = Some(&class.current_selection()?.images).filter(|images| is_whole && !images.is_empty())?;
    let (own, type_name) = claim.status.image_id.as_ref().zip(claim.meta.labels.get(keys::INSTANCE_TYPE))?;
    // A launch goes by the type's labels, which a claim's need not repeat.
    let labels = match catalog.and_then(|catalog| catalog.instance_type(type_name)) {
        Some(instance_type) => &instance_type.labels,
        None if images.iter().any(|image| image.id == *own) => return Some(None),
        None => &claim.meta.labels,
    };
    let fits = |image: &&BootImage| image.requirements.iter().all(|each| each.matches(&LABELS.expected(&[labels])));
    let wanted = images.iter().find(fits).map_or("no AMI", |image| &image.id);
    Some((wanted != own).then(|| format!("it runs {own}, and its class now has {wanted} for {type_name}")))
}

fn security_groups(&DriftSubject { class, network, .. }: &DriftSubject<'_>) -> Difference {
    let wanted = Some(&class.current_selection()?.security_groups).filter(|groups| !groups.is_empty())?;
    let own = &network?.security_groups;
    let describe = || format!("it has the security groups {}, and its class now has {}", joined(own), joined(wanted));
    Some((own != wanted).then(describe))
}

fn subnet(&DriftSubject { class, claim, network, .. }: &DriftSubject<'_>) -> Difference {
    let subnets = Some(&class.current_selection()?.subnets).filter(|subnets| !subnets.is_empty())?;
    let zone = claim.meta.labels.get(keys::ZONE);
    if let Some(zone) = zone.filter(|zone| subnets.values().all(|each| each != *zone)) {
        return Some(Some(format!("its class no longer has a subnet in {zone}")));
    }
    let own = &network?.subnet;
    let describe = || format!("it is in {own}, and its class now has {}", joined(subnets.keys()));
    Some((!subnets.contains_key(own)).then(describe))
}

fn reservation(&DriftSubject { class, claim, is_in_unselected_reservation, .. }: &DriftSubject<'_>) -> Difference {
    let Some(own) = claim.reservation() else { return Some(None) };
    // With the feature gate off, nothing looks for reservations.
    if class.current_selection()?.reservations.contains(own) || !class.conditions.is_true(RESERVATIONS) {
        return Some(None);
    }
    is_in_unselected_reservation.then(|| Some(format!("its class no longer selects the capacity reservation {own}")))
}

fn placement_group(&DriftSubject { class, claim, .. }: &DriftSubject<'_>) -> Difference {
    class.current_selection()?;
    let wanted = class.resolved()?.launch_spec.as_ref()?.placement_group.as_deref();
    let own = claim.meta.labels.get(PLACEMENT_GROUP_ID);
    let [own, wanted] = [own.map(Name::as_str), wanted].map(|id| id.unwrap_or("none"));
    Some((own != wanted).then(|| format!("its placement group is {own}, and its class's is now {wanted}")))
}

fn joined<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    names.into_iter().map(Name::as_str).collect::<Vec<_>>().join(", ")
}
