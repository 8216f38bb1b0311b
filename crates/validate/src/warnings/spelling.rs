//! Near misses of well-known labels and of their values.

use std::sync::LazyLock;

use dovetail_api::{crd, field};
use dovetail_model::keys;

static WELL_KNOWN: LazyLock<Vec<String>> = LazyLock::new(|| {
    let aws = crd::AWS_LABELS.iter().map(|name| format!("karpenter.k8s.aws/{name}"));
    keys::PROVIDER_LABELS.into_iter().chain(["topology.k8s.aws/zone-id"]).map(str::to_owned).chain(aws).collect()
});

/// An unknown key is taken as a label of the pool's own, so a misspelt one constrains nothing.
pub(super) fn of_key(key: &str) -> Option<String> {
    let known = || WELL_KNOWN.iter().map(String::as_str);
    if known().any(|known| known == keys::stable(key)) {
        return None;
    }
    let under_another_domain = || {
        let (domain, name) = key.split_once('/')?;
        let is_borrowed =
            domain.starts_with("karpenter.") || domain.ends_with("kubernetes.io") || domain.ends_with("k8s.io");
        let is_own =
            ["karpenter.kwok.sh", "node-restriction.kubernetes.io", "node-role.kubernetes.io"].contains(&domain);
        known().find(|known| is_borrowed && !is_own && known.split_once('/').is_some_and(|(_, known)| known == name))
    };
    let meant = field::closest(key, known()).or_else(under_another_domain)?;
    Some(format!("`{key}` is not a well-known label, so it does not choose machines; did you mean `{meant}`?"))
}

/// All the values of `key`, if they are the same with every provider.
pub(super) fn possible_values(key: &str) -> Option<&'static [&'static str]> {
    match keys::stable(key) {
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
