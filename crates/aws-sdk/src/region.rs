//! Which region the calls go to.

use aws_config::SdkConfig;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RegionError {
    #[error("no AWS region is set: set AWS_REGION, or `region` in the AWS profile")]
    Missing,
    #[error("{0:?} is not an AWS region: set AWS_REGION to a name such as us-west-2")]
    Malformed(String),
}

pub(crate) fn of(config: &SdkConfig) -> Result<String, RegionError> {
    let region = config.region().map(ToString::to_string).filter(|name| !name.is_empty());
    let region = region.ok_or(RegionError::Missing)?;
    let is_host_label = region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    // A zone's name ends in a letter. Either mistake would otherwise surface as a failed DNS lookup.
    let ends_in_number = region.rsplit_once('-').is_some_and(|(_, last)| last.parse::<u8>().is_ok());
    if is_host_label && ends_in_number { Ok(region) } else { Err(RegionError::Malformed(region)) }
}

/// The region to ask for this region's prices. Few regions serve the Price List API, and credentials are valid in only
/// one partition.
pub(crate) fn for_prices(region: &str) -> Option<&str> {
    match region.split('-').collect::<Vec<_>>()[..] {
        ["us", "gov", ..] => None,
        [_, area, ..] if area.starts_with("iso") => Some(region),
        ["eusc", ..] => Some(region),
        ["cn", ..] => Some("cn-northwest-1"),
        ["ap", ..] => Some("ap-south-1"),
        ["eu", ..] => Some("eu-central-1"),
        _ => Some("us-east-1"),
    }
}
