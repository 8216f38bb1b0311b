//! Drift from a node class, and from what its provider has looked up.

use dovetail_model::{Claim, Class, Network};

use super::Verdict;

/// `network` is what the last listing showed of the claim's instance.
pub(super) fn verdict(_class: &Class, _claim: &Claim, _network: Option<&Network>) -> Verdict {
    Verdict::Current
}

/// Whether a type that the class's catalog lacks is really gone, and not just missing from a lookup.
pub(super) fn has_whole_catalog(class: &Class) -> bool {
    class.problem.is_none()
}

/// Changes when a new machine would differ from the last, and is the same after a restart.
pub(super) fn revision(class: &Class) -> String {
    format!("{}/{}", class.meta.uid, class.meta.generation)
}
