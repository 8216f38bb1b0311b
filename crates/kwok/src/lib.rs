//! The provider of simulated machines. Internal to Dovetail, with no stable API.
//!
//! A machine exists only in memory while it boots. After that it exists only as its Node.

pub mod catalog;
mod class;
mod launch;
mod node;
mod offline;
mod provider;

pub use class::Class;
pub use offline::{CLASS_KIND, KwokCatalogs};
pub use provider::Kwok;
