//! Internal to Dovetail, with no stable API: calls to AWS, through its SDK.

mod actions;
mod billing;
mod by_id;
mod client;
mod diagnostics;
mod metrics;
mod region;
mod replies;
mod requests;
mod transport;

pub use client::Client;
pub use region::RegionError;
