//! The providers that this binary has.

pub(crate) mod aws_names;
mod ec2_sizing;

use std::sync::Arc;

use dovetail_aws::{Ec2Catalogs, PriceList};
use dovetail_cloud::Fetch;
use dovetail_kwok::KwokCatalogs;
use dovetail_model::ClassKind;
use dovetail_offline::input::CatalogSources;
pub(crate) use ec2_sizing::Ec2Sizing;

/// Every command but `run` knows the providers through this list.
pub(crate) fn all(sizing: &Ec2Sizing) -> CatalogSources {
    vec![Arc::new(KwokCatalogs), Arc::new(Ec2Catalogs::new(sizing.settings(), current_ec2_prices))]
}

pub(crate) fn with_defaults() -> CatalogSources {
    all(&Ec2Sizing::default())
}

pub(crate) fn class_kinds() -> Vec<ClassKind> {
    with_defaults().iter().map(|provider| provider.class_kind()).collect()
}

fn current_ec2_prices() -> Fetch<'static, PriceList> {
    #[cfg(feature = "aws")]
    return Box::pin(async { PriceList::current(&dovetail_aws_sdk::Client::from_env().await?).await });
    #[cfg(not(feature = "aws"))]
    Box::pin(async { Err("this binary was built without the feature `aws`".into()) })
}
