use std::collections::BTreeSet;

use dovetail_model::{MachineId, OfferingKey};

/// What a solution depends on besides the cluster and the pods.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    pub seed: u64,
    pub size_cap: SizeCap,
    pub preferences: PreferencePolicy,
    pub min_values: MinValuesPolicy,
    /// The feature gate `ReservedCapacity`.
    pub use_reservations: bool,
    /// Offerings that are backing off.
    pub out_of_stock: BTreeSet<OfferingKey>,
    /// Machines that must be given no pods.
    pub closed: BTreeSet<MachineId>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            size_cap: SizeCap::Auto,
            preferences: PreferencePolicy::Respect,
            min_values: MinValuesPolicy::Strict,
            use_reservations: true,
            out_of_stock: BTreeSet::new(),
            closed: BTreeSet::new(),
        }
    }
}

/// The largest node to launch. The cap is exceeded when a pod could not run otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SizeCap {
    /// 5% of the pool's CPU requests, kept within 16 to 64 CPUs, or six times its largest pod if that is more.
    Auto,
    Cpus(u32),
    None,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PreferencePolicy {
    /// Preferences are rules until a pod cannot be placed under them.
    Respect,
    Ignore,
    /// As `Respect`, unless that raises the cost of the pods concerned by more than `share`, such as 0.2.
    Bounded {
        share: f64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MinValuesPolicy {
    Strict,
    BestEffort,
}
