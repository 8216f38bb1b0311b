//! Drift from a pool's template, its requirements and the types on offer.

use dovetail_model::{Catalog, Claim, HashKeys, LabelSource, Labels, Machine, Pool, Taint, Timestamp, keys};

use super::{Drift, Verdict};
use crate::timing::{NEW_TYPE_GRACE, after};

pub(super) const TEMPLATE: &str = "NodePoolDrifted";
const REQUIREMENTS: &str = "RequirementsDrifted";
pub(super) const TYPE_NOT_FOUND: &str = "InstanceTypeNotFound";

pub fn hash_annotations(pool: &Pool) -> Labels {
    let keys = [keys::POOL_HASH, keys::POOL_HASH_VERSION].into_iter();
    keys.filter_map(|key| Some((key.into(), pool.meta.annotations.get(key)?.clone()))).collect()
}

/// Hashes of different versions say nothing. A claim can be newer than its pool's annotation, but not than its spec.
pub(super) fn template_verdict(pool: &Pool, claim: &Claim) -> Verdict {
    let is_newest = claim.meta.annotations.get(keys::POOL_HASH) == Some(&pool.template_hash);
    match HashKeys::POOL.differ(&claim.meta, &pool.meta) {
        None => Verdict::Unknown,
        Some(differs) if !differs || is_newest => Verdict::Current,
        Some(_) => {
            let fields = changed_fields(pool, claim);
            Verdict::Drifted(template_drift(pool, if fields.is_empty() { &["spec.template"] } else { &fields }))
        }
    }
}

fn template_drift(pool: &Pool, fields: &[&str]) -> Drift {
    Drift::new(TEMPLATE, format!("NodePool {} changed {}", pool.meta.name, fields.join(", ")))
}

impl Drift {
    /// Whether the claim's type is missing from its class's catalog.
    pub fn is_of_missing_type(&self) -> bool {
        self.reason == TYPE_NOT_FOUND
    }

    /// Names the edited `fields` of the pool's template as the cause, if the claim itself cannot tell which changed.
    pub fn attribute_to(&mut self, fields: &[&str], pool: &Pool, claim: &Claim) {
        if self.reason == TEMPLATE && !fields.is_empty() && changed_fields(pool, claim).is_empty() {
            *self = template_drift(pool, fields);
        }
    }
}

/// A claim does not say which of its labels and annotations came from the template, so one that the template has
/// lost shows only in the hash.
pub fn changed_fields(pool: &Pool, claim: &Claim) -> Vec<&'static str> {
    let (template, spec) = (&pool.template, &claim.spec);
    let lacks = |has: &Labels, wanted: &Labels| wanted.iter().any(|(key, value)| has.get(key) != Some(value));
    let differ = |a: &[Taint], b: &[Taint]| a.len() != b.len() || a.iter().any(|taint| !b.contains(taint));
    let fields = [
        ("spec.template.metadata.labels", lacks(&claim.meta.labels, &template.labels)),
        ("spec.template.metadata.annotations", lacks(&claim.meta.annotations, &template.annotations)),
        ("spec.template.spec.nodeClassRef", spec.class != template.class),
        ("spec.template.spec.taints", differ(&spec.taints, &template.taints)),
        ("spec.template.spec.startupTaints", differ(&spec.startup_taints, &template.startup_taints)),
        ("spec.template.spec.expireAfter", spec.expire_after != template.expire_after),
        (
            "spec.template.spec.terminationGracePeriod",
            spec.termination_grace_period != template.termination_grace_period,
        ),
    ];
    fields.into_iter().filter(|(_, differs)| *differs).map(|(field, _)| field).collect()
}

pub(super) fn requirement_drift(pool: &Pool, machine: &Machine<'_>) -> Option<Drift> {
    let layers = [&machine.claim?.meta.labels];
    let labels = pool.provider_labels().expected(&layers);
    let requirements = pool.template.requirements.iter().map(|each| &each.requirement);
    requirements.into_iter().find_map(|requirement| {
        let key = &requirement.key;
        // A claim from before its provider had a label lacks it, though its kubelet may have set it.
        let on_node = || machine.node?.meta.labels.label(key).filter(|value| requirement.allows(Some(value)));
        let value = labels.label(key).or_else(on_node);
        (!requirement.allows(value)).then(|| {
            let has = value.map_or("none".into(), |value| format!("{value:?}"));
            let name = &pool.meta.name;
            let message =
                format!("spec.template.spec.requirements of NodePool {name} ask for {requirement}, and it has {has}");
            Drift::new(REQUIREMENTS, message)
        })
    })
}

pub fn types_checked_from(claim: &Claim) -> Timestamp {
    after(claim.meta.created, NEW_TYPE_GRACE)
}

/// An offering that is only out of stock still counts.
pub(super) fn missing_type(catalog: &Catalog, claim: &Claim, now: Timestamp) -> Option<Drift> {
    let labels = &claim.meta.labels;
    let (name, zone) = labels.get(keys::INSTANCE_TYPE).zip(labels.get(keys::ZONE))?;
    let mut offerings = catalog.instance_type(name).into_iter().flat_map(|each| &each.offerings);
    let is_offered = offerings.any(|each| each.labels.get(keys::ZONE).is_none_or(|own| own == zone));
    (!is_offered && !catalog.types().is_empty() && now >= types_checked_from(claim))
        .then(|| Drift::new(TYPE_NOT_FOUND, format!("its class no longer offers {name} in {zone}")))
}
