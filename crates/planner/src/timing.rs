//! Every duration that a decision depends on. The reconciler's timers are in its own `timing`, which also asserts
//! how the two sets relate.

use dovetail_model::{SignedDuration, Timestamp};

// A new node. These limits hold for every claim, whether it is for pending pods or is a replacement.

/// A NodeClaim is deleted if its Node has not registered by this age. Its provider may add to this for a machine that
/// boots slowly.
pub const REGISTRATION_TIMEOUT: SignedDuration = minutes(15);
/// A registered node with no pods is deleted if it takes longer than this to initialize. Drivers and images can take
/// long to install.
pub const INITIALIZATION_TIMEOUT: SignedDuration = minutes(30);
/// A catalog can lag behind what the cloud launches, so a younger claim does not drift for an unknown type.
pub(crate) const NEW_TYPE_GRACE: SignedDuration = minutes(60);

// Budgets.

/// The period of a policy's `nodesPerHour`.
pub const HOUR: SignedDuration = minutes(60);
/// A node that was chosen for disruption longer ago may be stuck, so no plan counts on its budget coming back.
pub const EXPECTED_DISRUPTION: SignedDuration = minutes(5);

// Consolidation.

/// Once a node's load has been steady for this long, its evictions have this share of their usual price. Waste that has
/// lasted is likely to last as long again. The last steps are too late for a load that follows the time of day.
pub(crate) const LASTING_WASTE: [(SignedDuration, f64); 4] =
    [(minutes(5), 0.5), (minutes(15), 0.25), (minutes(180), 0.1), (minutes(360), 0.05)];
/// How much longer than `consolidateAfter` pods that come and go can hold a node whose load is steady.
pub(crate) const LONGEST_CHURN: SignedDuration = minutes(5);

// A growing pool.

/// Launches that are closer together are one batch, and those further apart show no trend.
pub(crate) const SHORTEST_GROWTH_STEP: SignedDuration = seconds(30);
pub(crate) const LONGEST_GROWTH_STEP: SignedDuration = minutes(60);
/// A growing pool buys spare room for no more than the growth of this time.
pub(crate) const GROWTH_HORIZON: SignedDuration = minutes(30);
/// For this long, a gang's new nodes are kept to one zone. That is time to try each zone once.
pub(crate) const GANG_ZONE_WAIT: SignedDuration = minutes(10);

// Moving pods.

/// After a successor that was started first has failed, the next try waits this long, doubling each time.
pub(crate) const FIRST_RETRY_OF_START: SignedDuration = minutes(60);
pub(crate) const LONGEST_RETRY_OF_START: SignedDuration = minutes(24 * 60);
/// A pod that became Ready later than this after its start has probably been Ready before, so its time says nothing.
pub(crate) const LONGEST_POD_START: SignedDuration = minutes(120);
/// A drain stops waiting for a pod that outlives its grace period by this much. Its kubelet will not answer.
pub const STUCK_POD_AGE: SignedDuration = minutes(1);

// Replacing outdated nodes.

/// Each node gets a turn of this length, when a pool's replacements are spread out ahead of their expiry.
pub(crate) const REPLACEMENT_INTERVAL: SignedDuration = minutes(15);
/// A pod that is tied to a full node gets this long to find room by itself, as when it preempts a pod or follows an
/// older one.
pub(crate) const PREEMPTION_WAIT: SignedDuration = minutes(1);
/// A pod moves off spot for `dovetail.dev/min-on-demand` once it has been Ready for this long. A scale-up can then end
/// first.
pub(crate) const FLOOR_WAIT: SignedDuration = minutes(2);
pub const DEFAULT_BAKE_TIME: SignedDuration = minutes(1);
pub const DEFAULT_READY_TIMEOUT: SignedDuration = minutes(10);
/// The API server's clock, which dates pods, may be this far behind the controller's.
pub(crate) const CLOCK_SKEW: SignedDuration = seconds(5);
/// A pod that is created later than this after a wave is not a result of that wave.
pub(crate) const WAVE_AFTEREFFECTS: SignedDuration = seconds(30);

pub const fn milliseconds(count: i64) -> SignedDuration {
    SignedDuration::from_millis(count)
}

pub const fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

pub const fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

/// Saturates where `+` would panic, since a time from the cluster can be anything.
pub fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.checked_add(span).unwrap_or(if span.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

/// The time as the API server will give it back.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
