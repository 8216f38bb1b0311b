//! Which templates and profiles are ours to delete. The reconciler finds the instances that have no claim.

use std::collections::BTreeSet;

use dovetail_api::ec2::Ec2NodeClass;
use dovetail_cloud::InUse;

use crate::api::{InstanceProfile, Template};
use crate::launch::{PROFILE_ANNOTATION, TEMPLATE_PREFIX};
use crate::{Class, tags};

pub(crate) fn is_our_template(template: &Template, cluster: &str) -> bool {
    template.name.starts_with(TEMPLATE_PREFIX)
        && tags::is_owned_by(&template.tags, cluster)
        && tags::has(&template.tags, tags::CLUSTER, cluster)
        && template.tags.contains_key(tags::CLASS)
}

/// IAM is global, and clusters in two regions can share a name.
pub(crate) fn is_our_profile(profile: &InstanceProfile, cluster: &str, region: &str) -> bool {
    tags::is_owned_by(&profile.tags, cluster)
        && tags::has(&profile.tags, tags::REGION, region)
        && profile.tags.contains_key(tags::CLASS)
}

/// The profiles that classes and claims still need.
#[derive(Debug, Default)]
pub(crate) struct NeededProfiles {
    names: BTreeSet<String>,
    /// The UIDs of classes with a claim that does not say which profile it has.
    all_of: BTreeSet<String>,
}

impl NeededProfiles {
    /// `None` if a class cannot be read, since it might name any profile.
    pub(crate) fn of(in_use: &InUse<Class>) -> Option<Self> {
        let mut needed = Self::default();
        let mut in_doubt = BTreeSet::new();
        for claim in &in_use.claims {
            match claim.meta.annotations.get(PROFILE_ANNOTATION) {
                Some(profile) => needed.names.insert(profile.to_string()),
                None => in_doubt.insert(claim.spec.class.name.as_str()),
            };
        }
        for class in &in_use.classes {
            let Ec2NodeClass { metadata, spec, status } = serde_json::from_str(&class.json).ok()?;
            needed.names.extend(spec.and_then(|spec| spec.instance_profile));
            needed.names.extend(status.and_then(|status| status.instance_profile));
            needed.names.extend(class.class.as_ref().map(|class| class.profile.name.clone()));
            if in_doubt.contains(metadata.name?.as_str()) {
                needed.all_of.extend(metadata.uid);
            }
        }
        Some(needed)
    }

    pub(crate) fn includes(&self, profile: &InstanceProfile) -> bool {
        self.names.contains(&profile.name) || profile.path.split('/').any(|segment| self.all_of.contains(segment))
    }
}
