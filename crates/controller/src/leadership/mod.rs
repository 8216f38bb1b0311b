//! Being the one replica that acts.

mod campaign;
mod tenure;

pub(crate) use campaign::Campaign;
pub use campaign::LeaseName;
pub(crate) use tenure::Tenure;
