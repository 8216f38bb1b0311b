//! The provider's requests, in the SDK's types.

mod fleet;
mod run;
mod template;

use aws_sdk_ec2::types::{ResourceType, Tag, TagSpecification};
use dovetail_aws::api::Tags;

pub(crate) use fleet::fleet;
pub(crate) use run::{dry_run, dry_run_without_template};
pub(crate) use template::template;

pub(crate) fn tags(tags: &Tags) -> Option<Vec<Tag>> {
    unless_empty(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()))
}

/// EC2's protocol sends an empty list as a parameter with no value, which it may refuse.
pub(crate) fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

fn tags_for(resources: &[ResourceType], given: &Tags) -> Option<Vec<TagSpecification>> {
    let tags = tags(given)?;
    let specification = TagSpecification::builder().set_tags(Some(tags));
    Some(resources.iter().map(|resource| specification.clone().resource_type(resource.clone()).build()).collect())
}

/// An idempotency token for one call. Without one, the SDK would generate a new token for each attempt.
fn new_client_token() -> String {
    format!("{:032x}", fastrand::u128(..))
}
