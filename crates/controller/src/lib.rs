//! Watches, writes and metrics. Internal to Dovetail, with no stable API.
//!
//! Nothing is decided here. Watches feed one thread, which owns the index and the planner; the planner's writes go
//! out side by side, and their replies come back to that thread.

mod api;
mod classes;
mod decider;
mod dry_run;
mod duties;
mod error;
mod inspection;
mod leadership;
mod mirror;
mod observer;
mod one_shot;
mod release;
mod report;
mod run;
mod server;
mod writes;

pub use api::Connection;
pub use dry_run::dry_run;
pub use error::Error;
pub use leadership::LeaseName;
pub use observer::Observer;
pub use one_shot::{load, sweep};
pub use release::{Released, release};
pub use run::{Settings, run};
