//! Rules that relate a pod to other pods. `matchLabelKeys` and `mismatchLabelKeys` are already part of each selector.

use crate::{Name, Selector};

/// A topology spread constraint. It counts pods of its own pod's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spread {
    pub key: Name,
    pub selector: Selector,
    pub max_skew: u32,
    pub min_domains: u32,
    /// `nodeAffinityPolicy: Honor`, Kubernetes' default.
    pub honors_affinity: bool,
    /// `nodeTaintsPolicy: Honor`.
    pub honors_taints: bool,
}

/// A pod affinity or anti-affinity term.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AffinityTerm {
    pub key: Name,
    pub selector: Selector,
    /// Holds the pod's own namespace where the term names none and has no namespace selector.
    pub namespaces: Vec<Name>,
    pub namespace_selector: Selector,
}
