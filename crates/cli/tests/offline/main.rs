//! The commands that need no cluster, run as users run them.

mod explain;
mod fleet;
mod plan;
mod repack;
mod support;
mod validate;
