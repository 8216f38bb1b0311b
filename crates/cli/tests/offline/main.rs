//! The commands that need no cluster, run as users run them.

mod ec2;
mod explain;
mod fleet;
mod plan;
mod repack;
mod support;
mod validate;
