//! Placement and packing. Internal to Dovetail: no stable API.
//!
//! A `Problem` turns pods into groups, and pools into lanes of things to buy. The `engine` alone says whether a pod
//! may go somewhere. The strategies `settle`, `pack` and `grow` only propose, so a flaw in one of them can cost
//! money but cannot break a rule. `repack` runs the same strategies over pods that have a node already.

mod attempt;
mod engine;
mod group;
mod grow;
mod options;
mod output;
mod pack;
mod problem;
mod relax;
mod repack;
mod settle;
mod shortlist;
mod supply;
mod survey;
mod topology;
mod vector;
mod wishes;

pub use options::{MinValuesPolicy, Options, PreferencePolicy, SizeCap};
pub use relax::solve;
pub use repack::{Candidate, ConsolidationParams, Drain, EvictionBatch, Move, Replacement, SPOT_TO_SPOT_TYPES, Stay};
pub use repack::{evaluate_single, next_eviction_batch, repack, replace};
pub use supply::bare_nodes;
pub use survey::{machine_verdicts, pool_types, survey};

/// Numbers distinct values in the order in which they first appear.
type Interner<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
