//! The provider of simulated machines. Internal to Dovetail, with no stable API.
//!
//! A machine lives in memory while it boots. From then on its Node is all there is of it.

pub mod catalog;
mod class;
mod launch;
mod node;
mod offline;
mod provider;

pub use class::Class;
pub use offline::{CLASS_KIND, KwokCatalogs};
pub use provider::Kwok;
