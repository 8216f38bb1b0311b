//! Looking up a class's images.

use std::collections::BTreeMap;

use dovetail_api::ec2::{self, Alias, ImageTerm};
use dovetail_cloud::ProviderCondition;
use jiff::{SignedDuration, Timestamp};

use super::image_choice::{choose, is_deprecated};
use super::lookup::{Subject, is_fresh};
use super::selectors::{self, Query, given, nothing_matches};
use super::{aliases, status};
use crate::Ec2;
use crate::api::{Aws, Image};
use crate::fault::{Fault, optional};

const NOT_FOUND: &str = "AMINotFound";
const KEPT_UNTIL: &str = "the images that Karpenter found are kept until ";
const ALIAS_PERIOD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, Clone)]
pub(crate) struct Images {
    /// The images, as the status lists them.
    pub list: Vec<ec2::Image>,
    /// Why the list may be too short.
    pub gap: Option<String>,
    kubernetes: String,
    read: Timestamp,
    /// When an alias is next followed.
    held_until: Timestamp,
    /// The list is Karpenter's, which may have followed the alias just before the takeover.
    is_karpenters: bool,
}

impl Images {
    /// For the class's condition, from which a restart reads the time back.
    pub(super) fn note(&self) -> Option<String> {
        self.is_karpenters.then(|| format!("{KEPT_UNTIL}{:.0}", self.held_until))
    }
}

/// A list of images, and why it may be incomplete.
type Found = (Vec<ec2::Image>, Option<String>);

impl<A: Aws> Ec2<A> {
    pub(super) async fn find_images(&self, subject: &Subject<'_>) -> Result<Images, Fault> {
        let (spec, now) = (subject.spec, self.now());
        let kubernetes = self.kubernetes_version(subject.cluster).await?;
        let previous = subject.previous.filter(|previous| {
            previous.spec.ami_selector_terms == spec.ami_selector_terms && previous.images.kubernetes == kubernetes
        });
        let previous = previous.map(|previous| &previous.images);
        if let Some(images) = previous.filter(|images| is_fresh(images.read, self.settings.ami_refresh_interval, now)) {
            return Ok(images.clone());
        }
        let held_until = next_alias_time(subject.created, now);
        let Some(alias) = spec.alias() else {
            let (list, gap) = self.search_images(&spec.ami_selector_terms).await?;
            return Ok(Images { list, gap, kubernetes, read: now, held_until, is_karpenters: false });
        };
        let kept_until = match subject.previous {
            Some(_) => previous.filter(|images| images.is_karpenters).map(|images| images.held_until),
            None => kept_until(subject, now),
        };
        let held = match subject.previous {
            None if kept_until.is_some_and(|end| end <= now) => None,
            Some(_) => previous
                .filter(|images| now < images.held_until && images.gap.is_none())
                .map(|images| images.list.clone()),
            None => inherited(subject, &kubernetes),
        };
        let ((list, gap), kept_until) = match held {
            Some(list) if self.are_unchanged(&list).await? => ((list, None), kept_until),
            _ => (self.follow_alias(alias, &kubernetes).await?, None),
        };
        let (held_until, is_karpenters) = (kept_until.unwrap_or(held_until), kept_until.is_some());
        Ok(Images { list, gap, kubernetes, read: now, held_until, is_karpenters })
    }

    async fn search_images(&self, terms: &[ImageTerm]) -> Result<Found, Fault> {
        let (mut ids, mut problems) = (Vec::new(), Vec::new());
        for term in terms {
            let Some(name) = given(&term.ssm_parameter) else { continue };
            match optional(self.aws.get_parameter(name).await)? {
                Some(id) if id.trim().starts_with("ami-") => ids.push(id.trim().to_owned()),
                Some(_) => problems.push(format!("the SSM parameter {name} holds no AMI ID")),
                None => problems.push(format!("there is no SSM parameter {name}")),
            }
        }
        let queries = selectors::images(terms, &ids);
        let found = self.describe_images(&queries).await?;
        let list = choose(&found, &BTreeMap::new(), self.now());
        if !list.is_empty() {
            return Ok((list, problems.into_iter().next().or_else(|| unseen(&ids, &found))));
        }
        if !queries.is_empty() || problems.is_empty() {
            problems.push(self.no_image(&queries).message().into());
        }
        Err(Fault::Absent { reason: NOT_FOUND, message: problems.join("; ") })
    }

    /// Not every release has every variant. Any other failure fails it all, as a shorter list would read as drift.
    async fn follow_alias(&self, alias: Alias<'_>, kubernetes: &str) -> Result<Found, Fault> {
        let parameters = aliases::parameters(alias, kubernetes)?;
        let mut variants = BTreeMap::<_, Vec<_>>::new();
        for (name, served) in &parameters {
            if let Some(id) = optional(self.aws.get_parameter(name).await)? {
                variants.entry(id).or_default().extend(served);
            }
        }
        if variants.is_empty() {
            let names: Vec<_> = parameters.into_iter().map(|(name, _)| name).collect();
            let message = format!("{} has none of the SSM parameters {}", self.aws.region(), names.join(", "));
            return Err(Fault::Absent { reason: NOT_FOUND, message });
        }
        let ids: Vec<_> = variants.keys().cloned().collect();
        let queries = selectors::images(&[], &ids);
        let found = self.describe_images(&queries).await?;
        let list = choose(&found, &variants, self.now());
        if list.is_empty() { Err(self.no_image(&queries)) } else { Ok((list, unseen(&ids, &found))) }
    }

    /// Whether they all still exist, and none has been deprecated since.
    async fn are_unchanged(&self, list: &[ec2::Image]) -> Result<bool, Fault> {
        let ids: Vec<_> = list.iter().map(|image| image.id.clone()).collect();
        let found = self.describe_images(&selectors::images(&[], &ids)).await?;
        let is_same = |held: &ec2::Image, image: &Image| {
            image.id == held.id && is_deprecated(image, self.now()) == held.deprecated.unwrap_or_default()
        };
        Ok(list.iter().all(|held| found.iter().any(|image| is_same(held, image))))
    }

    async fn describe_images(&self, queries: &[Query]) -> Result<Vec<Image>, Fault> {
        let mut images = Vec::new();
        for query in queries {
            let found = self.aws.describe_images(&query.owners, &query.filters).await?;
            images.extend(found.into_iter().filter(|image| query.admits(&image.tags)));
        }
        Ok(images)
    }

    fn no_image(&self, queries: &[Query]) -> Fault {
        nothing_matches(NOT_FOUND, "x86_64 or arm64 image", self.aws.region(), queries)
    }
}

fn unseen(ids: &[String], found: &[Image]) -> Option<String> {
    let id = ids.iter().find(|id| found.iter().all(|image| image.id != **id))?;
    Some(format!("SSM names {id}, which EC2 does not show"))
}

/// What an earlier controller resolved for this spec and Kubernetes version, which AWS's image names include.
/// Keeping it means that a restart or a takeover does not by itself make every node drift.
fn inherited(subject: &Subject<'_>, kubernetes: &str) -> Option<Vec<ec2::Image>> {
    let version = format!("-{kubernetes}-");
    let is_for_version = |image: &ec2::Image| image.name.as_ref().is_some_and(|name| name.contains(&version));
    let mut conditions = subject.status.conditions.iter().flatten();
    let has_gap = conditions.any(|each| each.type_ == status::AMIS && each.reason == ProviderCondition::INCOMPLETE);
    let list = subject.status.amis.clone().filter(|_| subject.held(status::AMIS) && !has_gap)?;
    (!list.is_empty() && list.iter().all(is_for_version)).then_some(list)
}

/// Karpenter remembers an alias for a day, and does not say since when.
fn kept_until(subject: &Subject<'_>, now: Timestamp) -> Option<Timestamp> {
    let condition = subject.status.conditions.iter().flatten().find(|each| each.type_ == status::AMIS)?;
    let recorded = condition.message.strip_prefix(KEPT_UNTIL).and_then(|time| time.parse().ok());
    recorded.or_else(|| subject.is_karpenters.then(|| now + ALIAS_PERIOD))
}

/// Daily, at the time of day when the class was made, so that restarts neither hasten nor delay it.
fn next_alias_time(created: Timestamp, now: Timestamp) -> Timestamp {
    let into_period = now.duration_since(created).as_nanos().rem_euclid(ALIAS_PERIOD.as_nanos());
    now + (ALIAS_PERIOD - SignedDuration::from_nanos_i128(into_period))
}
