//! Kubernetes objects to the model. Internal to Dovetail: no stable API.
//!
//! An [`Index`] takes objects in as they change, and keeps the [`Cluster`](dovetail_model::Cluster) that decisions
//! read. Each object is converted once, on arrival. [`Files`] fills one from manifests instead of a cluster.

mod admission;
mod catalogs;
mod convert;
mod files;
mod index;
mod intern;
mod lean;
mod object;
mod preview;
mod problem;
mod revisions;
mod salvage;
mod tolerance;

pub use convert::{buffer_fault, read_policy};
pub use dovetail_api::ClassKind;
pub use files::{Edits, Files, Loaded};
pub use index::{GatedKinds, Index, ModelObject, Scope};
pub use object::Object;
pub use preview::Edit;
pub use tolerance::PdbSpec;
