//! The commands that need no cluster, run as users run them.

mod validate;
