//! Every timer of the reconciler, with its reason. The relations between them are asserted at the end, together with
//! those to the planner's durations.

use dovetail_model::SignedDuration;
use dovetail_planner::timing::{DEFAULT_BAKE_TIME, DEFAULT_READY_TIMEOUT, EXPECTED_DISRUPTION, INITIALIZATION_TIMEOUT};
use dovetail_planner::timing::{REGISTRATION_TIMEOUT, milliseconds, minutes, seconds};

/// A delay that doubles with each failure.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Delays {
    pub(crate) first: SignedDuration,
    pub(crate) longest: SignedDuration,
    /// How many failures cause no delay.
    pub(crate) free: u32,
}

const fn doubling(first: SignedDuration, longest: SignedDuration) -> Delays {
    Delays { first, longest, free: 0 }
}

// Steps and requests.

/// Inputs that come this close together share one step.
pub(crate) const STEP_DEBOUNCE: SignedDuration = milliseconds(15);
/// A watch that has reconnected has yet to deliver what it missed, so steps wait this long.
pub(crate) const WATCH_CATCH_UP: SignedDuration = seconds(1);
/// After a conflict. The watch that brings the newer object almost always ends the wait early.
pub(crate) const CONFLICT_BACKOFF: Delays = doubling(milliseconds(100), seconds(10));
/// The request worked, but its effect has yet to show.
pub(crate) const PENDING_EFFECT_BACKOFF: Delays = doubling(seconds(1), seconds(5));
/// An eviction that the API server refuses is tried again after this long.
pub(crate) const EVICTION_BACKOFF: Delays = doubling(seconds(1), seconds(10));
/// A failed call to the API server or the cloud is tried again after this long.
pub(crate) const ERROR_BACKOFF: Delays = doubling(seconds(1), seconds(30));
/// For a wait that is over within seconds, and whose end no input announces.
pub(crate) const QUICK_POLL: SignedDuration = seconds(1);

// The Lease. These are the values of Karpenter, so that the two can share it.

/// A standby takes a Lease that has not been renewed for this long.
pub(crate) const LEASE_DURATION: SignedDuration = seconds(15);
/// The leader stops acting this long after it sent its last successful renewal.
pub(crate) const RENEW_DEADLINE: SignedDuration = seconds(10);
/// The leader renews the Lease this often.
pub(crate) const RENEW_PERIOD: SignedDuration = seconds(2);
/// A standby looks often, so that it soon takes a released Lease.
pub(crate) const STANDBY_PERIOD: SignedDuration = milliseconds(500);
/// No clock is off by this much, so another controller's Lease that is older is not watched first.
pub(crate) const ABANDONED_LEASE_AGE: SignedDuration = minutes(5);

// Provisioning.

/// The longest that a solve waits for the last one's claims to launch, so that it can use their spare room.
pub(crate) const LAUNCH_WAIT: SignedDuration = seconds(4);
/// Pods come and go all the time, and seldom make room for a pod that has no place.
pub(crate) const RETRY_AFTER_POD_CHANGE: SignedDuration = seconds(5);
pub(crate) const RETRY_AFTER_OTHER_CHANGE: SignedDuration = seconds(1);
/// How often to check that a pending pod's room on a node is still there.
pub(crate) const NOMINATION_RECHECK: SignedDuration = seconds(5);
/// For pods that still run or have no place, in case an input that could help them was missed.
pub(crate) const UNPLACED_RECHECK: SignedDuration = minutes(1);
/// A `FailedScheduling` event in which only the figures differ is repeated no more often than this.
pub(crate) const FAILED_SCHEDULING_REPEAT: SignedDuration = minutes(5);
/// A node is not removed for this long after a pod was last expected on it. An evicted pod's successor has a new name.
pub(crate) const NOMINATION_HOLD: SignedDuration = seconds(20);
/// kube-scheduler gets this long to bind pods that have room, before they are planned again. Giving up on one that is
/// only slow launches twice.
pub(crate) const SHORTEST_BINDING_WAIT: SignedDuration = seconds(30);
/// A scheduler that is still binding other pods gets this long, and no new node keeps its steering taint longer.
pub(crate) const LONGEST_BINDING_WAIT: SignedDuration = minutes(3);
/// With no binding for this long, kube-scheduler's queue is empty. Its own back-off is at most 10 s.
pub(crate) const SCHEDULER_IDLE: SignedDuration = seconds(15);
/// How long kube-scheduler takes to fill a new node that has no gate.
pub(crate) const NODE_FILL_TIME: SignedDuration = seconds(3);
/// An offering is not used for this long after one of its nodes never came up.
pub(crate) const OFFERING_BACKOFF: Delays = doubling(minutes(1), minutes(30));
/// The cheapest offering for some pods is not tried for this long after it was out of stock. Only a launch shows that
/// stock is back, so the cheap types are tried again soon.
pub(crate) const STOCK_OUT_BACKOFF: Delays = doubling(minutes(1), seconds(90));
/// An offering that is tried in place of a cheaper one is not tried for this long after it was out of stock. They are
/// many, and each claim can try only 50.
pub(crate) const FALLBACK_STOCK_OUT_BACKOFF: Delays = doubling(minutes(1), minutes(10));
/// An offering is not launched for this long after the cloud has reclaimed one of its nodes. Capacity that the cloud is
/// taking back stays short for a while.
pub(crate) const RECLAIMED_OFFERING_PAUSE: SignedDuration = minutes(3);
/// Offerings of a similar price go before a reclaimed one for this long. It is likely to be taken again when it comes
/// back.
pub(crate) const RECLAIMED_OFFERING_AVOIDED: SignedDuration = minutes(60);
/// Launches for a workload wait this long when its pods keep failing to bind where they were planned. That keeps a
/// wrong model of kube-scheduler from launching all the time, and still notices a fix outside Dovetail. At first, other
/// pods may just have been quicker.
pub(crate) const NOT_BOUND_BACKOFF: Delays = Delays { free: 2, ..doubling(minutes(1), minutes(60)) };
/// Nodes that never come may be fixed outside the cluster, and only another attempt finds that out.
pub(crate) const NO_NODE_BACKOFF: Delays = Delays { longest: minutes(15), ..NOT_BOUND_BACKOFF };
/// A pod gets no other node for this long after one brought no local volume for it. That shows that its pool has none.
/// An edit that could change that ends the delay.
pub(crate) const NO_VOLUME_BACKOFF: Delays = doubling(minutes(6 * 60), minutes(24 * 60));
/// How long a buffer's new node must be in use before its launch counts as a success.
pub(crate) const BUFFER_NODE_TRIAL: SignedDuration = minutes(1);
pub(crate) const BUFFER_RECHECK: SignedDuration = seconds(30);
/// How long the room of a ProvisioningRequest is kept for its pods, as in Cluster Autoscaler.
pub(crate) const BOOKING: SignedDuration = minutes(10);
/// How often a gang's first nodes look whether its last has come.
pub(crate) const GANG_RECHECK: SignedDuration = seconds(5);

// Static pools.

/// No input on a pool or its claims tells that a class is ready, an offering is back or a move is over.
pub(crate) const STATIC_POOL_POLL: SignedDuration = seconds(5);
/// Between batches of new claims, so that a typo in `replicas` can be corrected in time.
pub(crate) const SCALE_UP_PAUSE: SignedDuration = seconds(1);
/// A static pool waits this long after a new NodeClaim has failed.
pub(crate) const SCALE_UP_BACKOFF: Delays = doubling(seconds(5), minutes(15));

// A new node.

/// Pods wait this long for a launch that fails or hangs, before they are planned on something else.
pub(crate) const LAUNCH_STALL: SignedDuration = minutes(1);
/// A NodeClaim that no pod waits for is deleted if it has not launched by this age.
pub(crate) const LAUNCH_TIMEOUT: SignedDuration = minutes(5);
/// No more pods are planned on a NodeClaim that has no Node at this age.
pub(crate) const REGISTRATION_OVERDUE: SignedDuration = minutes(5);
/// How long this process tries to patch a Node before a timeout applies. It may only just have started.
pub(crate) const NODE_PATCH_WAIT: SignedDuration = minutes(1);
/// The longest that a usable node stays gated when none of its own pods is missing.
pub(crate) const LONGEST_IDLE_GATE: SignedDuration = seconds(30);
/// The longest that a usable node is cordoned for a DaemonSet's pod that does not come.
pub(crate) const LONGEST_DAEMON_CORDON: SignedDuration = seconds(15);
/// The longest that a usable node keeps its pods waiting for their CSI driver to register, or for a local volume.
pub(crate) const LONGEST_STORAGE_WAIT: SignedDuration = minutes(2);
/// A gate or a cordon can depend on pods that have nothing else to do with its node.
pub(crate) const STEERING_POLL: SignedDuration = milliseconds(500);
/// A pod that kube-scheduler has not tried at this age has scheduling gates, or another scheduler.
pub(crate) const UNTRIED_POD_AGE: SignedDuration = minutes(1);

// A running node.

/// A claim's `lastPodEventTime` is written no more often than this.
pub(crate) const POD_EVENT_DEBOUNCE: SignedDuration = seconds(10);
/// A claim records its load once that has lasted this long, so that a deploy's surge does not replace the record.
pub(crate) const STEADY_LOAD_DELAY: SignedDuration = minutes(1);
/// A scale-up changes a pool's totals hundreds of times.
pub(crate) const POOL_STATUS_DEBOUNCE: SignedDuration = seconds(5);
/// A claim whose Node is gone is deleted without a drain, so make sure that the Node stays gone.
pub(crate) const NODE_LOSS_WAIT: SignedDuration = seconds(10);
/// No input on a node tells that other nodes have recovered.
pub(crate) const REPAIR_RECHECK: SignedDuration = seconds(30);
/// The drain of a repaired node, or of a Ready one with a failed status check, honours PodDisruptionBudgets for this
/// long, unless its fault sets another time.
pub(crate) const REPAIR_DRAIN: SignedDuration = minutes(10);
/// How long a reboot waits for its drain, as in Karpenter.
pub(crate) const REBOOT_DRAIN: SignedDuration = minutes(5);
/// How much longer it waits for the cloud to accept the call.
pub(crate) const REBOOT_CALL_WAIT: SignedDuration = minutes(2);
/// A rebooted node must be back this long after its drain's deadline.
pub(crate) const REBOOT_TIMEOUT: SignedDuration = minutes(20);
/// A node is deleted this long before its firm deadline, and its pods' grace periods, so that they can get a new one.
pub(crate) const FIRM_DEADLINE_LEAD: SignedDuration = minutes(5);
/// The failed status checks of one poll arrive within this time, and are counted together.
pub(crate) const STATUS_CHECK_WAIT: SignedDuration = seconds(3);
/// The cloud reports a failed status check about once a minute, for as long as it lasts.
pub(crate) const STATUS_CHECK_MEMORY: SignedDuration = minutes(5);
/// The cloud's instances are listed this often, for garbage collection.
pub(crate) const LISTING_PERIOD: SignedDuration = minutes(2);
pub(crate) const LISTING_PERIOD_WITH_RESERVATIONS: SignedDuration = minutes(1);
/// A cloud's listing can lag behind its launches, and clocks differ, so a younger instance is not collected.
pub(crate) const NEW_INSTANCE_AGE: SignedDuration = minutes(1);
/// By then the cloud has stopped waiting for the acknowledgement, and will send the interruption again.
pub(crate) const ACK_TIMEOUT: SignedDuration = minutes(1);

// Termination.

/// Between a taint and the listing of its node's pods, for a binding that was under way.
pub(crate) const LAST_BINDING: SignedDuration = milliseconds(500);
/// Time for a pod that bound just before the taint to show.
pub(crate) const SHORTEST_DRAIN: SignedDuration = seconds(5);
/// No input on a node tells that a PodDisruptionBudget has changed, or that a protection has run out.
pub(crate) const DRAIN_RECHECK: SignedDuration = seconds(5);
pub(crate) const VOLUME_RECHECK: SignedDuration = seconds(2);
/// For a drain that waits for pods to finish, in case a policy has changed.
pub(crate) const COMPLETION_RECHECK: SignedDuration = minutes(1);
/// No pod of a namespace is patched for this long, after a patch there was refused.
pub(crate) const REFUSED_PATCH_BACKOFF: Delays = doubling(minutes(10), minutes(240));
/// A pod that ends this close to its node's deadline is not deleted a second time.
pub(crate) const DEADLINE_TOLERANCE: SignedDuration = seconds(2);

// The search for moves.

/// Consolidation searches for moves no more often than this.
pub(crate) const SEARCH_PERIOD: SignedDuration = seconds(10);
/// Between searches, when the next wave of replacements is due.
pub(crate) const WAVE_SEARCH_PERIOD: SignedDuration = seconds(2);
/// Nodes that become eligible this soon are waited for, so that one search plans for them all.
pub(crate) const CANDIDATE_LOOKAHEAD: SignedDuration = seconds(15);
/// The longest such wait, from when the first of the nodes is eligible.
pub(crate) const LONGEST_CANDIDATE_WAIT: SignedDuration = seconds(30);
/// No input on an empty node tells that a blocker has gone, or that a budget's window has ended.
pub(crate) const EMPTY_NODE_RECHECK: SignedDuration = seconds(10);

// Moves.

/// A pass looks at every machine in a move. It pauses this long for each, so that it does not delay pending pods.
pub(crate) const PAUSE_PER_MACHINE: SignedDuration = SignedDuration::from_micros(50);
/// How long a replacement's DaemonSet pods may take to bind. Until they have, their room looks free.
pub(crate) const REPLACEMENT_DAEMON_WAIT: SignedDuration = seconds(15);
/// A source that has gained a pod waits this long at most for `consolidateAfter` to pass again.
pub(crate) const LONGEST_CONSOLIDATE_AFTER_WAIT: SignedDuration = minutes(2);
/// A move gives up a node whose drain has gone this long without an eviction.
pub(crate) const DRAIN_STALL: SignedDuration = minutes(3);
/// A move gives up the nodes that have waited this long for a budget, while nothing in their pool makes progress.
pub(crate) const QUEUE_STALL: SignedDuration = minutes(5);
/// For kube-scheduler to see a soft taint.
pub(crate) const TAINT_PROPAGATION: SignedDuration = milliseconds(100);
/// A soft taint that cannot be written is no reason to stop evicting.
pub(crate) const LONGEST_TAINT_WAIT: SignedDuration = seconds(5);
/// Between drain plans that lead to no eviction, if the cluster has changed and if it has not.
pub(crate) const SHORTEST_DRAIN_PAUSE: SignedDuration = milliseconds(100);
pub(crate) const LONGEST_DRAIN_PAUSE: SignedDuration = seconds(5);
/// How long an eviction batch waits for a successor to bind.
pub(crate) const SUCCESSOR_WAIT: SignedDuration = seconds(10);
/// The same, with the time that a StatefulSet's pod takes to end. No other batch starts meanwhile, so this has a limit.
pub(crate) const LONGEST_SUCCESSOR_WAIT: SignedDuration = minutes(2);
/// A successor that is unschedulable at this age did not just meet a scheduler that was behind.
pub(crate) const UNSCHEDULABLE_SUCCESSOR_AGE: SignedDuration = seconds(3);
/// A ReplicaSet that has created no pod for this long is not just waiting for the evicted pod's quota.
pub(crate) const MISSING_SUCCESSOR_WAIT: SignedDuration = minutes(1);
/// How long an eviction whose successor does not bind holds back its owner's other pods.
pub(crate) const SUCCESSOR_TIMEOUT: SignedDuration = minutes(5);
/// The successor of an evicted pod costs more to evict for this long.
pub(crate) const RECENTLY_MOVED: SignedDuration = minutes(30);
/// A node is left alone for this long after a move has given it up.
pub(crate) const SOURCE_BACKOFF: Delays = doubling(minutes(2), minutes(120));
/// With steering off, pods often take each other's room, and a new plan is likely to work.
pub(crate) const UNSTEERED_SOURCE_BACKOFF: Delays = Delays { first: seconds(10), ..SOURCE_BACKOFF };
/// A workload's nodes are left alone for this long after its evicted pod got no successor on a node.
pub(crate) const OWNER_BACKOFF: Delays = doubling(minutes(5), minutes(240));
/// When that happens in one move after another, the cause is not the owner.
pub(crate) const POOL_BACKOFF: Delays = Delays { free: 2, ..OWNER_BACKOFF };

/// A node that was bought in place of cheaper ones should go soon after those are back in stock.
pub(crate) const DEAR_SOURCE_BACKOFF: Delays = Delays { longest: minutes(4), ..SOURCE_BACKOFF };
/// An empty node waits this long for the pods of pools of lower weight. Those that have not come by then cannot.
pub(crate) const OVERFLOW_WAIT: SignedDuration = minutes(60);
/// A pool at its limit waits this long after it has deleted nodes to make room for pending pods. That may not have
/// helped.
pub(crate) const MAKING_ROOM_BACKOFF: Delays = doubling(minutes(2), minutes(240));

// Steering scale-in.

/// Between plans. A plan reads every pod, so in a large cluster the time for each pod decides.
pub(crate) const SCALE_IN_PERIOD: SignedDuration = seconds(5);
pub(crate) const SCALE_IN_PERIOD_PER_POD: SignedDuration = SignedDuration::from_micros(200);
/// A pool is shrinking once its pods have kept falling for this long. It is so until it has lost none for twice the last
/// pause between two falls, within these limits.
pub(crate) const SHORTEST_DECLINE: SignedDuration = seconds(30);
pub(crate) const SHORTEST_DECLINE_PAUSE: SignedDuration = minutes(1);
pub(crate) const LONGEST_DECLINE_PAUSE: SignedDuration = minutes(10);
/// On average, between two writes of a deletion cost.
pub(crate) const DELETION_COST_INTERVAL: SignedDuration = milliseconds(50);

// Rollouts.

pub(crate) const IDLE_ROLLOUT_POLL: SignedDuration = seconds(5);
/// How often the set of outgoing nodes is worked out.
pub(crate) const OUTGOING_REVIEW: SignedDuration = seconds(2);
/// Outgoing nodes keep their soft taint over a gap between waves of up to this.
pub(crate) const WAVE_GAP: SignedDuration = minutes(1);
/// How long a proven rollout waits for a deleted source to lose its pods.
pub(crate) const DELETED_SOURCE_WAIT: SignedDuration = minutes(5);
/// After pods have been Ready for this long, a new problem gets the whole ready timeout again.
pub(crate) const POD_RECOVERY: SignedDuration = minutes(1);

/// Asserts, as the crate compiles, that each duration in a chain is shorter than the next.
macro_rules! ascending {
    ($first:expr, $second:expr $(, $rest:expr)*) => {
        const _: () = assert!($first.as_nanos() < $second.as_nanos());
        ascending!($second $(, $rest)*);
    };
    ($last:expr) => {};
}

// A leader renews in time, and its last writes land before another replica takes over.
ascending!(STANDBY_PERIOD, RENEW_PERIOD, RENEW_DEADLINE, LEASE_DURATION, ABANDONED_LEASE_AGE);
// A failing launch is retried before its pods give up. A claim is given up stage by stage.
ascending!(ERROR_BACKOFF.longest, LAUNCH_STALL, LAUNCH_TIMEOUT, REGISTRATION_TIMEOUT);
ascending!(ERROR_BACKOFF.longest, NODE_PATCH_WAIT, REGISTRATION_OVERDUE, REGISTRATION_TIMEOUT, INITIALIZATION_TIMEOUT);
// The wait for kube-scheduler is a valid range, and outlasts a cordon for DaemonSets.
ascending!(NODE_FILL_TIME, SCHEDULER_IDLE, SHORTEST_BINDING_WAIT, LONGEST_BINDING_WAIT);
ascending!(STEERING_POLL, LONGEST_DAEMON_CORDON, SHORTEST_BINDING_WAIT);
// A node stays reserved until the nomination is checked again, and until a successor can have bound.
ascending!(NOMINATION_RECHECK, SUCCESSOR_WAIT, NOMINATION_HOLD);
// A drain does not end before its node's pods have been listed.
ascending!(LAST_BINDING, SHORTEST_DRAIN);
// A source is not given up for a wait that is part of a normal drain.
ascending!(TAINT_PROPAGATION, LONGEST_TAINT_WAIT, DRAIN_STALL);
ascending!(SHORTEST_DRAIN_PAUSE, LONGEST_DRAIN_PAUSE, EVICTION_BACKOFF.longest, DRAIN_STALL);
ascending!(UNSCHEDULABLE_SUCCESSOR_AGE, SUCCESSOR_WAIT, LONGEST_SUCCESSOR_WAIT, DRAIN_STALL);
// A stalled source frees its budget before the sources behind it give up, and while plans still count on that.
ascending!(DRAIN_STALL, QUEUE_STALL);
ascending!(DRAIN_STALL, EXPECTED_DISRUPTION);
ascending!(LONGEST_CONSOLIDATE_AFTER_WAIT, QUEUE_STALL);
// A pool backs off for a missing successor before the eviction is forgotten.
ascending!(MISSING_SUCCESSOR_WAIT, SUCCESSOR_TIMEOUT, RECENTLY_MOVED);
// Outgoing nodes keep their soft taint until the next search has planned a wave.
ascending!(WAVE_SEARCH_PERIOD, SEARCH_PERIOD, WAVE_GAP);
// A wave can bake, and its pods recover, before the rollout halts.
ascending!(DEFAULT_BAKE_TIME, DEFAULT_READY_TIMEOUT);
ascending!(POD_RECOVERY, DEFAULT_READY_TIMEOUT);
// An interruption outlasts one failed attempt to delete its claim.
ascending!(ERROR_BACKOFF.longest, ACK_TIMEOUT);
// A status check that still fails is reported again before it is forgotten.
ascending!(STATUS_CHECK_WAIT, ACK_TIMEOUT, STATUS_CHECK_MEMORY);
