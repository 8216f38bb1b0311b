//! The node labels of a provider that mean something to Dovetail.

use crate::{Labels, Requirement};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProviderLabels {
    pub tenancy: Option<TenancyLabel>,
    /// The label that divides a zone into groups of machines that fail together. New nodes are spread over them.
    pub partition: Option<&'static str>,
    /// The prefixes of the labels that a node's metrics repeat, besides the standard ones.
    pub in_metrics: &'static [&'static str],
}

/// The label that says whether a machine shares its hardware with other customers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TenancyLabel {
    pub key: &'static str,
    /// Any other value means dedicated hardware.
    pub shared: &'static str,
}

impl ProviderLabels {
    pub const NONE: Self = Self { tenancy: None, partition: None, in_metrics: &[] };

    /// Whether offerings with these labels may be used under these requirements. Dedicated hardware has fees that its
    /// price does not show, so it is used only if a requirement rules out shared hardware.
    pub fn is_on_sale_to<'a>(
        &self,
        offering: &Labels,
        requirements: impl IntoIterator<Item = &'a Requirement>,
    ) -> bool {
        let Some(TenancyLabel { key, shared }) = self.tenancy else { return true };
        offering.get(key).is_none_or(|tenancy| tenancy == shared)
            || requirements.into_iter().any(|each| each.key == key && !each.allows(Some(shared)))
    }
}
