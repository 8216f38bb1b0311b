//! What a voluntary disruption is for.

use crate::Cause;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Emptiness,
    Consolidation,
    Drift,
    /// Ahead of the deadline.
    Expiry,
    /// Room for a DaemonSet's pod.
    Resizing,
}

impl Purpose {
    /// The nodes must go whatever that costs. These all spend the budgets for `Drifted`.
    pub(crate) const RENEWALS: [Self; 3] = [Self::Drift, Self::Expiry, Self::Resizing];

    pub fn is_renewal(self) -> bool {
        Self::RENEWALS.contains(&self)
    }

    pub fn removal(self) -> Cause {
        match self {
            Self::Emptiness => Cause::Empty,
            Self::Consolidation => Cause::Underutilized,
            Self::Drift => Cause::Drifted,
            Self::Expiry => Cause::Expired,
            Self::Resizing => Cause::Resized,
        }
    }

    /// As metrics and the records of moves spell it.
    pub fn as_str(self) -> &'static str {
        self.removal().as_str()
    }
}
