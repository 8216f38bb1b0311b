//! The commands that need no cluster, run as users run them.

mod explain;
mod plan;
mod support;
mod validate;
