//! Requirements on labels, as pods, volumes and pools state them.

use std::fmt;

use crate::{LabelSource, Name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl Operator {
    pub fn parse(text: &str) -> Option<Self> {
        use Operator::*;
        [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte].into_iter().find(|operator| operator.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Gte => "Gte",
            Self::Lte => "Lte",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
    pub values: Vec<Name>,
}

impl Requirement {
    pub fn new<V: Into<Name>>(key: impl Into<Name>, operator: Operator, values: impl IntoIterator<Item = V>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().map(Into::into).collect() }
    }

    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self::new(key, Operator::In, [value])
    }

    pub fn matches(&self, labels: &impl LabelSource) -> bool {
        self.allows(labels.label(&self.key))
    }

    /// Whether the label may have this value, or be absent.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.bound()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Gte => order().is_some_and(|order| order.is_ge()),
            Operator::Lte => order().is_some_and(|order| order.is_le()),
        }
    }

    /// The one value that the label must have, if there is only one.
    pub fn only_value(&self) -> Option<&Name> {
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => Some(value),
            _ => None,
        }
    }

    fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [bound] => bound.parse().ok(),
            _ => None,
        }
    }
}

/// Values that meet all of `requirements`, which share a key. Empty if no value can, though absence still may.
///
/// If an `In` requirement lists values, the result is all of them that qualify, in its order. Otherwise it is one
/// generated number.
pub fn satisfying_values(requirements: &[&Requirement]) -> Vec<Name> {
    let allowed = |value: &Name| requirements.iter().all(|requirement| requirement.allows(Some(value)));
    if let Some(listing) = requirements.iter().find(|requirement| requirement.operator == Operator::In) {
        return listing.values.iter().filter(|value| allowed(value)).cloned().collect();
    }
    let lowest = requirements
        .iter()
        .filter(|requirement| matches!(requirement.operator, Operator::Gt | Operator::Gte))
        .filter_map(|requirement| requirement.bound())
        .fold(0, i64::max);
    // Each value that a requirement names rules out one number at most.
    let tries = requirements.iter().map(|requirement| requirement.values.len() as i64).sum::<i64>();
    (lowest..=lowest.saturating_add(tries))
        .map(|number| Name::from(number.to_string()))
        .find(allowed)
        .into_iter()
        .collect()
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        match (self.only_value(), self.values.len()) {
            (Some(value), _) => write!(f, "{}={value}", self.key),
            (None, 0) => write!(f, "{} {}", self.key, self.operator.as_str()),
            (None, count) => {
                let more = if count > SHOWN { ", …" } else { "" };
                let values = self.values[..count.min(SHOWN)].join(", ");
                write!(f, "{} {} [{values}{more}]", self.key, self.operator.as_str())
            }
        }
    }
}

/// A requirement of a pool or claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PoolRequirement {
    pub requirement: Requirement,
    /// How many values of the key a launch must be free to choose from.
    pub min_values: Option<u32>,
}

/// A node selector term. A term with no requirements matches every node.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeTerm {
    pub labels: Vec<Requirement>,
    /// `matchFields` on `metadata.name`.
    pub names: Vec<Requirement>,
}

impl NodeTerm {
    /// `name` is `None` for a node that does not exist yet.
    pub fn first_unmet(&self, name: Option<&str>, labels: &impl LabelSource) -> Option<&Requirement> {
        let by_label = self.labels.iter().find(|requirement| !requirement.matches(labels));
        by_label.or_else(|| self.names.iter().find(|requirement| !requirement.allows(name)))
    }
}

/// A node selector: it matches the nodes that meet any one of its terms. With no terms, it matches none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeFilter(pub Vec<NodeTerm>);

impl NodeFilter {
    pub fn all_of(labels: Vec<Requirement>) -> Self {
        Self(vec![NodeTerm { labels, names: Vec::new() }])
    }

    pub fn matches(&self, name: Option<&str>, labels: &impl LabelSource) -> bool {
        self.0.iter().any(|term| term.first_unmet(name, labels).is_none())
    }
}

/// The default filter matches every node.
impl Default for NodeFilter {
    fn default() -> Self {
        Self::all_of(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    fn values(requirements: &[(Operator, &[&str])]) -> Vec<Name> {
        let owned: Vec<_> =
            requirements.iter().map(|(op, values)| Requirement::new("k", *op, values.iter().copied())).collect();
        satisfying_values(&owned.iter().collect::<Vec<_>>())
    }

    #[test]
    fn an_absent_label_meets_only_negative_requirements() {
        for operator in [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte] {
            let expected = matches!(operator, NotIn | DoesNotExist);
            assert_eq!(Requirement::new("k", operator, ["1"]).allows(None), expected, "{operator:?}");
        }
    }

    #[test]
    fn finds_values_that_meet_every_requirement() {
        assert_eq!(values(&[(NotIn, &["b"]), (In, &["c", "b", "a"])]), ["c", "a"]);
        assert_eq!(values(&[(Gt, &["4"]), (NotIn, &["5", "6"]), (Lte, &["7"])]), ["7"]);
        assert_eq!(values(&[(Exists, &[])]), ["0"]);
        assert!(values(&[(Gt, &["4"]), (Lt, &["5"])]).is_empty());
        assert!(values(&[(In, &["a"]), (DoesNotExist, &[])]).is_empty());
    }
}
