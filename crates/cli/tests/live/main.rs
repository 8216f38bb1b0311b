//! The product against a real control plane.

mod aws;
mod consolidation;
mod controller;
mod crds;
mod current_prices;
mod differential;
mod explain;
mod failover;
mod monitoring;
mod rollouts;
mod snapshot;
mod stage;
mod switching;
