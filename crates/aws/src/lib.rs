//! Internal to Dovetail, with no stable API: the EC2 provider.
//!
//! [`Ec2`] makes its calls through [`api::Aws`], and knows neither the SDK nor Kubernetes. Choices, such as of images,
//! offerings and a template's content, are pure functions in files of their own.

pub mod api;
pub mod doctor;

mod addresses;
mod class;
mod cluster;
mod commitments;
mod digest;
mod failures;
mod fault;
mod garbage;
mod guarded;
mod instances;
mod interruption;
mod launch;
mod offline;
mod prices;
mod profiles;
mod provider;
mod region;
mod settings;
mod tags;
mod takeover;
mod templates;
mod type_gauges;
mod zones;

pub use class::Class;
pub use commitments::Commitments;
pub use offline::{CLASS_KIND, Ec2Catalogs, PriceList};
pub use prices::{current_prices, on_demand_prices};
pub use provider::Ec2;
pub use settings::Settings;
pub use takeover::{Difference, LookupFault};
