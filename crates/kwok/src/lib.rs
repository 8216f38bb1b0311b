//! The provider of simulated machines. Internal to Dovetail, with no stable API.

pub mod catalog;
