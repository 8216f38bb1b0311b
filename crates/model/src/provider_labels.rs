//! The node labels of a provider that mean something to Dovetail.

use crate::{ExpectedLabels, Labels, Requirement, keys};

/// The deprecated labels that Kubernetes gives every node, each with the stable label that it copies.
const KUBERNETES_ALIASES: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", keys::ARCH),
    ("beta.kubernetes.io/os", keys::OS),
    ("beta.kubernetes.io/instance-type", keys::INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/zone", keys::ZONE),
    ("failure-domain.beta.kubernetes.io/region", keys::REGION),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProviderLabels {
    /// The labels that this cloud's nodes gain as they join, each with the stable label that it copies.
    pub aliases: &'static [(&'static str, &'static str)],
    pub reservation: Option<ReservationLabels>,
    pub tenancy: Option<TenancyLabel>,
    /// The label that divides a zone into groups of machines that fail together. New nodes are spread over them.
    pub partition: Option<&'static str>,
    /// The prefixes of the labels that a node's metrics repeat, besides the standard ones.
    pub in_metrics: &'static [&'static str],
}

/// The labels of a machine that runs in a capacity reservation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReservationLabels {
    pub id: &'static str,
    /// The prefix of all the labels that a machine loses with its reservation.
    pub prefix: &'static str,
}

/// The label that says whether a machine shares its hardware with other customers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TenancyLabel {
    pub key: &'static str,
    /// Any other value means dedicated hardware.
    pub shared: &'static str,
}

impl ProviderLabels {
    pub const NONE: Self = Self { aliases: &[], reservation: None, tenancy: None, partition: None, in_metrics: &[] };

    /// Kubernetes' aliases and the provider's.
    pub fn all_aliases(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        KUBERNETES_ALIASES.iter().chain(self.aliases).copied()
    }

    /// The stable label that `key` copies, or `key` itself.
    #[inline]
    pub fn stable<'k>(&self, key: &'k str) -> &'k str {
        self.all_aliases().find(|(alias, _)| *alias == key).map_or(key, |(_, stable)| stable)
    }

    /// The labels of a node that is launched with `layers`, of which the first takes precedence.
    #[inline]
    pub fn expected<'a>(&'a self, layers: &'a [&'a Labels]) -> ExpectedLabels<'a> {
        ExpectedLabels { provider: self, layers }
    }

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
