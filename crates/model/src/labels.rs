use std::collections::BTreeMap;
use std::fmt;

use crate::{Name, Operator, ProviderLabels, Requirement, keys};

pub type Labels = BTreeMap<Name, Name>;

/// Anything that selectors can be matched against.
pub trait LabelSource {
    fn label(&self, key: &str) -> Option<&str>;
}

impl LabelSource for Labels {
    fn label(&self, key: &str) -> Option<&str> {
        self.get(key).map(Name::as_str)
    }
}

/// The labels that a node will have once it has joined, aliases included. See [`ProviderLabels::expected`].
#[derive(Debug, Clone, Copy)]
pub struct ExpectedLabels<'a> {
    pub(crate) provider: &'a ProviderLabels,
    pub(crate) layers: &'a [&'a Labels],
}

impl LabelSource for ExpectedLabels<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.get(key)
    }
}

impl<'a> ExpectedLabels<'a> {
    pub(crate) fn get(self, key: &str) -> Option<&'a str> {
        let find = |key| self.layers.iter().find_map(|layer| layer.label(key));
        match self.provider.stable(key) {
            // A future node has a hostname that is not known yet, so give it one that no selector can name.
            keys::HOSTNAME => Some(find(keys::HOSTNAME).unwrap_or("<new>")),
            keys::REGISTERED | keys::INITIALIZED => Some("true"),
            stable if stable == key => find(key),
            stable => find(stable).or_else(|| find(key)),
        }
    }
}

/// A label selector. Kubernetes tells an absent one, which matches nothing, from an empty one, which matches all.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Selector {
    #[default]
    Nothing,
    AllOf(Vec<Requirement>),
}

impl Selector {
    pub fn matches(&self, labels: &impl LabelSource) -> bool {
        match self {
            Self::Nothing => false,
            Self::AllOf(requirements) => requirements.iter().all(|requirement| requirement.matches(labels)),
        }
    }

    pub fn requirements(&self) -> &[Requirement] {
        match self {
            Self::Nothing => &[],
            Self::AllOf(requirements) => requirements,
        }
    }

    /// The `In` requirements. A match must have one of the values of each, so any of them can be looked up in an index.
    pub fn anchors(&self) -> impl Iterator<Item = &Requirement> {
        self.requirements().iter().filter(|requirement| requirement.operator == Operator::In)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("no pods"),
            Self::AllOf(requirements) if requirements.is_empty() => f.write_str("all pods"),
            Self::AllOf(requirements) => {
                f.write_str(&requirements.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
