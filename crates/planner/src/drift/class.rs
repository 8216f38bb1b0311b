//! Drift from a node class, and from what its provider has looked up.

use std::collections::BTreeSet;

use dovetail_model::conditions::DRIFTED;
use dovetail_model::{BootImage, Catalog, Claim, Class, ClassHash, ExpectedLabels, HashKeys, Lookup, Name};
use dovetail_model::{ProviderCondition, ResolvedClass, ResolvedSelectors, differing_keys, keys};

use super::hash::is_class_edited;
use super::sighting::{Sighting, reservation_label};
use super::{Drift, Verdict};

const IMAGES_READY: &str = "AMIsReady";
const RESERVATIONS_READY: &str = "CapacityReservationsReady";

/// `None` is that it cannot be told now. Within, `None` is no difference.
type Difference = Option<Option<String>>;
type Check = fn(&Subject<'_>) -> Difference;

pub(super) struct Subject<'a> {
    pub(super) class: &'a Class,
    pub(super) claim: &'a Claim,
    pub(super) catalog: Option<&'a Catalog>,
    pub(super) sighting: Option<&'a Sighting>,
}

/// The first difference in Karpenter's order, unless the claim is marked for an earlier one that cannot be told now.
pub(super) fn verdict(subject: &Subject<'_>) -> Verdict {
    if subject.class.lookup == Lookup::NotNeeded {
        return Verdict::Current;
    }
    let checks: [(&str, Check); _] = [
        ("NodeClassDrift", spec),
        ("AMIDrift", image),
        ("SecurityGroupDrift", security_groups),
        ("SubnetDrift", subnet),
        ("CapacityReservationDrift", reservation),
        ("PlacementGroupDrift", placement_group),
    ];
    let marked = subject.claim.status.conditions.get(DRIFTED).map(|condition| condition.reason.as_str());
    for (reason, check) in checks {
        match check(subject) {
            Some(Some(message)) => return Verdict::Drifted(Drift::new(reason, message)),
            None if marked == Some(reason) => return Verdict::Unknown,
            _ => {}
        }
    }
    Verdict::Current
}

/// A claim can be newer than its class's annotation, but not than the lookup.
fn spec(&Subject { class, claim, .. }: &Subject<'_>) -> Difference {
    let differs = HashKeys::CLASS.differ(&claim.meta, &class.meta).filter(|_| !is_class_edited(class))?;
    let newest = class.reading().and_then(|reading| reading.outline.as_ref()).map(|outline| &outline.stamp.hash);
    if !differs || claim.meta.annotations.get(HashKeys::CLASS.hash) == newest {
        return Some(None);
    }
    let stamps = ClassHash::of(&claim.meta).zip(ClassHash::of(&class.meta));
    let name = |field: &Name| match field.as_str() {
        ClassHash::CA_BUNDLE => "the cluster's CA bundle".to_owned(),
        field => format!("spec.{field}"),
    };
    let fields: Vec<_> =
        stamps.iter().flat_map(|(old, new)| differing_keys(&old.fields, &new.fields)).map(name).collect();
    let fields = if fields.is_empty() { "its spec".into() } else { fields.join(", ") };
    Some(Some(format!("{} {} changed {fields}", claim.spec.class.kind, class.meta.name)))
}

fn image(&Subject { class, claim, catalog, .. }: &Subject<'_>) -> Difference {
    let is_whole = class.conditions.get(IMAGES_READY).is_none_or(|each| each.reason != ProviderCondition::INCOMPLETE);
    let images = Some(&settled(class)?.images).filter(|images| is_whole && !images.is_empty())?;
    let (own, type_name) = claim.status.image_id.as_ref().zip(claim.meta.labels.get(keys::INSTANCE_TYPE))?;
    // A launch goes by the type's labels, which a claim's need not repeat.
    let labels = match catalog.and_then(|catalog| catalog.instance_type(type_name)) {
        Some(instance_type) => &instance_type.labels,
        None if images.iter().any(|image| image.id == *own) => return Some(None),
        None => &claim.meta.labels,
    };
    let fits = |image: &&BootImage| image.requirements.iter().all(|each| each.matches(&ExpectedLabels(&[labels])));
    let wanted = images.iter().find(fits).map_or("no AMI", |image| &image.id);
    Some((wanted != own).then(|| format!("it runs {own}, and its class now has {wanted} for {type_name}")))
}

fn security_groups(&Subject { class, sighting, .. }: &Subject<'_>) -> Difference {
    let wanted = Some(&settled(class)?.security_groups).filter(|groups| !groups.is_empty())?;
    let own = &sighting?.network.as_ref()?.security_groups;
    let describe = || format!("it has the security groups {}, and its class now has {}", joined(own), joined(wanted));
    Some((own != wanted).then(describe))
}

fn subnet(&Subject { class, claim, sighting, .. }: &Subject<'_>) -> Difference {
    let subnets = Some(&settled(class)?.subnets).filter(|subnets| !subnets.is_empty())?;
    let zone = claim.meta.labels.get(keys::ZONE);
    if let Some(zone) = zone.filter(|zone| subnets.values().all(|each| each != *zone)) {
        return Some(Some(format!("its class no longer has a subnet in {zone}")));
    }
    let own = &sighting?.network.as_ref()?.subnet;
    let describe = || format!("it is in {own}, and its class now has {}", joined(subnets.keys()));
    Some((!subnets.contains_key(own)).then(describe))
}

fn reservation(&Subject { class, claim, sighting, .. }: &Subject<'_>) -> Difference {
    let Some(own) = claim.meta.labels.get(reservation_label(claim, "id").as_str()) else { return Some(None) };
    // With the feature gate off, nothing looks for reservations.
    if settled(class)?.reservations.contains(own) || !class.conditions.is_true(RESERVATIONS_READY) {
        return Some(None);
    }
    sighting?.is_still_reserved().then(|| Some(format!("its class no longer selects the capacity reservation {own}")))
}

fn placement_group(&Subject { class, claim, .. }: &Subject<'_>) -> Difference {
    settled(class)?;
    let wanted = class.reading()?.outline.as_ref()?.placement_group.as_deref();
    let own = claim.meta.labels.get(format!("{}/placement-group-id", claim.spec.class.group).as_str());
    let [own, wanted] = [own.map(Name::as_str), wanted].map(|id| id.unwrap_or("none"));
    Some((own != wanted).then(|| format!("its placement group is {own}, and its class's is now {wanted}")))
}

/// The lists of the status, if they are of a lookup that wholly worked and no later one says otherwise.
fn settled(class: &Class) -> Option<&ResolvedSelectors> {
    let agrees = |reading: &ResolvedClass| {
        reading.readiness().status == Some(true)
            && reading.outline.as_ref().is_some_and(|outline| outline.blueprint == class.blueprint)
    };
    let is_newest = class.lookup == Lookup::Awaited || class.reading().is_some_and(agrees);
    (class.problem.is_none() && is_newest).then_some(&class.blueprint)
}

fn joined<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    names.into_iter().map(Name::as_str).collect::<Vec<_>>().join(", ")
}

/// Whether a type that the class's catalog lacks is really gone, and not just missing from a lookup. Without one,
/// the catalog is from a snapshot.
pub(super) fn has_whole_catalog(class: &Class) -> bool {
    let is_whole =
        |reading: &ResolvedClass| reading.findings.iter().all(|each| each.reason != ProviderCondition::INCOMPLETE);
    match class.lookup {
        Lookup::NotNeeded => class.problem.is_none(),
        _ => settled(class).and(class.reading()).is_some_and(is_whole),
    }
}

/// Changes when a new machine would differ from the last. It is all from the object, so a restart leaves it the same.
pub(super) fn revision(class: &Class) -> String {
    if class.lookup == Lookup::NotNeeded {
        return format!("{}/{}", class.meta.uid, class.meta.generation);
    }
    let ResolvedSelectors { images, subnets, security_groups, .. } = &class.blueprint;
    let images: BTreeSet<_> = images.iter().map(|image| &image.id).collect();
    let spec = class.meta.annotations.get(HashKeys::CLASS.hash).into_iter();
    let spec = spec.chain(class.digest.unhashed.get("ipPrefixCount"));
    joined(spec.chain(images).chain(subnets.keys()).chain(security_groups))
}
