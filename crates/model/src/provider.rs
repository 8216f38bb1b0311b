//! The half of a cloud provider that needs no cloud.

use std::fmt;

use crate::{ParsedClass, ProviderLabels, RepairPolicy};

/// What decisions must know of a provider. Every method is a pure function, so the controller, the offline commands
/// and the simulator all get the same answers.
///
/// A pool or claim reaches its provider through its [`ClassRef`](crate::ClassRef), even while the class is missing.
pub trait OfflineProvider: fmt::Debug + Sync {
    /// Reads a whole class object, given as JSON. The metadata, the spec and the status may each be absent.
    fn parse_class(&self, json: &str) -> Result<ParsedClass, FieldError>;

    /// Whether only the cloud can tell what this top-level field of a class's spec selects.
    fn is_selector(&self, _field: &str) -> bool {
        false
    }

    /// The paths of the class's fields that Karpenter misreads unless its CRD gives them a default.
    fn defaults_karpenter_needs(&self) -> &'static [&'static [&'static str]] {
        &[]
    }

    fn labels(&self) -> &'static ProviderLabels {
        &ProviderLabels::NONE
    }

    /// The conditions of a Node that node repair acts on.
    fn repair_policies(&self) -> &'static [RepairPolicy] {
        &[]
    }
}

/// The provider of a default [`ClassKind`](crate::ClassKind) or [`ClassRef`](crate::ClassRef), which name no kind.
#[derive(Debug)]
pub struct NoProvider;

impl OfflineProvider for NoProvider {
    fn parse_class(&self, _: &str) -> Result<ParsedClass, FieldError> {
        Err(FieldError { field: "kind".into(), cause: "no provider reads this kind of class".into() })
    }
}

impl Default for &'static dyn OfflineProvider {
    fn default() -> Self {
        &NoProvider
    }
}

/// A field of an object that is wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FieldError {
    /// A path such as `spec.containers[0].name`. It is empty if the whole object is wrong.
    pub field: String,
    pub cause: String,
}

impl std::error::Error for FieldError {}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.field.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.field, self.cause)
    }
}
