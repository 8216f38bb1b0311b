//! What a provider knows of the ways in which its nodes fail.

use crate::SignedDuration;

/// A condition of a Node that calls for repair, once it has lasted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RepairPolicy {
    pub condition: &'static str,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    pub tolerated_for: SignedDuration,
}
