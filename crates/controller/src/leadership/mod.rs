//! Being the one replica that acts.

mod campaign;
mod rivals;
mod tenure;

pub(crate) use campaign::Campaign;
pub use campaign::LeaseName;
pub(crate) use rivals::Lookout;
pub(crate) use tenure::Tenure;
