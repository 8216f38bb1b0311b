//! Finds misspellings of well-known labels and of their values.

use std::sync::LazyLock;

use dovetail_api::ec2::LABELS;
use dovetail_api::{crd, field};
use dovetail_model::keys;

static WELL_KNOWN: LazyLock<Vec<String>> = LazyLock::new(|| {
    let aws = crd::AWS_LABELS.iter().map(|name| format!("karpenter.k8s.aws/{name}"));
    keys::PROVIDER_LABELS.into_iter().chain(["topology.k8s.aws/zone-id"]).map(str::to_owned).chain(aws).collect()
});

fn well_known() -> impl Iterator<Item = &'static str> {
    WELL_KNOWN.iter().map(String::as_str)
}

/// Suggests the well-known key that was meant. A misspelt key counts as a custom label, so it would not restrict the
/// instance types.
pub(super) fn of_key(key: &str) -> Option<String> {
    suggest(key, field::closest(key, well_known()))
}

/// A requirement is also suspect if it has a well-known name under the wrong well-known domain.
pub(super) fn of_required_key(key: &str) -> Option<String> {
    const DOMAINS: [&str; 6] = [
        "kubernetes.io",
        "node.kubernetes.io",
        "topology.kubernetes.io",
        "beta.kubernetes.io",
        "karpenter.io",
        "karpenter.aws",
    ];

    of_key(key).or_else(|| {
        let (_, name) = key.split_once('/').filter(|(domain, _)| DOMAINS.contains(domain))?;
        suggest(key, well_known().find(|known| known.rsplit('/').next() == Some(name)))
    })
}

fn suggest(key: &str, meant: Option<&str>) -> Option<String> {
    let meant = meant.filter(|meant| *meant != LABELS.stable(key))?;
    Some(format!("`{key}` is not a well-known label, so it does not choose machines; did you mean `{meant}`?"))
}

/// All the values of `key`, if they are the same with every provider.
pub(super) fn possible_values(key: &str) -> Option<&'static [&'static str]> {
    match LABELS.stable(key) {
        keys::CAPACITY_TYPE => Some(&[keys::ON_DEMAND, keys::SPOT, keys::RESERVED]),
        keys::ARCH => Some(&["amd64", "arm64"]),
        keys::OS => Some(&["linux", "windows"]),
        _ => None,
    }
}

pub(super) fn of_value(key: &str, value: &str) -> Option<String> {
    let possible = possible_values(key).filter(|possible| !possible.contains(&value))?;
    Some(match field::closest(value, possible.iter().copied()) {
        Some(meant) => format!("no node has {key}={value}; did you mean `{meant}`?"),
        None => format!("no node has {key}={value}; the values are {}", possible.join(", ")),
    })
}
