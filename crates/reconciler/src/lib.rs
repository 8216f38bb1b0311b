//! The controller's state machine. Internal to Dovetail: no stable API.

pub use dovetail_planner::{
    CloudTraits, Computation, Decision, DecisionKind, Election, ForeignLease, ForeignLeases, HandBackWarning, Input,
    Lease, LeaseAction, MetaPatch, Outcome, Precondition, QueryResult, Reconciler, Request, Settings, Severity, Step,
    hand_back, hand_back_warnings, sweep,
};
