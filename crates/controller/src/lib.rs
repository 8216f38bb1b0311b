//! Watches, writes and metrics. Internal to Dovetail, with no stable API.
//!
//! Nothing is decided here. Watches feed one thread, which owns the index and the planner; the planner's writes go
//! out side by side, and their replies come back to that thread.

mod api;
mod classes;
mod decider;
mod duties;
mod error;
mod leadership;
mod mirror;
mod one_shot;
mod report;
mod run;
mod server;
mod writes;

pub use api::Connection;
pub use error::Error;
pub use leadership::LeaseName;
pub use one_shot::{load, sweep};
pub use run::{Settings, run};
