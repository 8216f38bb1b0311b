//! Which of the images that a selector matches go in the status, and in what order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dovetail_api::ec2::{self, Family};
use dovetail_aws_catalog::{Architecture, TypeFacts, keys, type_labels};
use dovetail_model::keys::{ARCH, OS, WINDOWS_BUILD};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeSelectorRequirement;

use crate::api::Image;

/// The machines that an image serves, within its architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variant {
    /// Nothing is known of an image that no alias chose.
    Any,
    Standard,
    Nvidia,
    Neuron,
    Windows(Family),
}

/// One image for each architecture and variant, newest first. `variants` are by image ID.
pub(super) fn choose(found: &[Image], variants: &BTreeMap<String, Vec<Variant>>, now: Timestamp) -> Vec<ec2::Image> {
    let merit = |image: &Image| (!is_deprecated(image, now), image.created, image.name.clone(), image.id.clone());
    let mut best = BTreeMap::new();
    for image in found {
        let Some(architecture) = Architecture::from_ec2(&image.architecture) else { continue };
        for variant in variants.get(&image.id).map_or(&[Variant::Any][..], Vec::as_slice) {
            let holder = best.entry((architecture.as_str(), *variant)).or_insert(image);
            if merit(image) > merit(holder) {
                *holder = image;
            }
        }
    }
    let mut chosen: Vec<_> = best.into_iter().collect();
    chosen.sort_by_key(|(_, image)| (Reverse(image.created), &image.id));
    let entry = |((architecture, variant), image): ((&str, Variant), &Image)| ec2::Image {
        id: image.id.clone(),
        name: Some(image.name.clone()).filter(|name| !name.is_empty()),
        deprecated: is_deprecated(image, now).then_some(true),
        requirements: requirements(architecture, variant),
    };
    chosen.into_iter().map(entry).collect()
}

pub(super) fn is_deprecated(image: &Image, now: Timestamp) -> bool {
    image.deprecation.is_some_and(|since| since <= now)
}

fn requirements(architecture: &str, variant: Variant) -> Vec<NodeSelectorRequirement> {
    let test = |key: &str, operator: &str| NodeSelectorRequirement {
        key: key.into(),
        operator: operator.into(),
        values: None,
    };
    let equals =
        |key: &str, value: &str| NodeSelectorRequirement { values: Some(vec![value.into()]), ..test(key, "In") };
    let of_variant = match variant {
        Variant::Any => Vec::new(),
        Variant::Standard => vec![test(keys::GPU_COUNT, "DoesNotExist"), test(keys::ACCELERATOR_COUNT, "DoesNotExist")],
        Variant::Nvidia => vec![test(keys::GPU_COUNT, "Exists")],
        Variant::Neuron => vec![test(keys::ACCELERATOR_COUNT, "Exists")],
        Variant::Windows(family) => {
            let labels = type_labels(&TypeFacts::default(), family);
            [OS, WINDOWS_BUILD].into_iter().filter_map(|key| Some(equals(key, labels.get(key)?))).collect()
        }
    };
    [equals(ARCH, architecture)].into_iter().chain(of_variant).collect()
}
