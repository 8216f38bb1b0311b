//! Paged listings. Each returns every item or an error, and never a partial list.

use std::collections::BTreeSet;

use aws_sdk_ec2::types as ec2;
use dovetail_aws::api::{Action, Error, Filter};

use super::{Attempt, Transport, incomplete};

/// The most filter values in one request, counted over all its filters.
pub(crate) const MAX_FILTER_VALUES: usize = 200;
const MAX_FILTERS: usize = 50;
const MAX_VALUE_LENGTH: usize = 255;
/// Far more pages than any account has. This stops a listing whose tokens never end.
const MAX_PAGES: usize = 10_000;

/// The items of a reply, and the token of the next page.
type Page<T> = (Option<Vec<T>>, Option<String>);

impl Transport {
    /// The items of every page. `attempt` is given the page's token.
    pub(crate) async fn list<A: Attempt, T>(
        &self,
        action: Action,
        attempt: impl Fn(Option<String>) -> A,
        into_page: impl Fn(A::Reply) -> Page<T>,
    ) -> Result<Vec<T>, Error> {
        let endless = |message| Error::refused(action, "EndlessListing", message);
        let (mut items, mut seen, mut token) = (Vec::new(), BTreeSet::new(), None);
        while seen.len() < MAX_PAGES {
            let (page, next) = into_page(self.send(action, || attempt(token.clone())).await?);
            items.extend(page.into_iter().flatten());
            // A page may be empty before the end, and the last token may be empty in place of absent.
            let Some(next) = next.filter(|next| !next.is_empty()) else { return Ok(items) };
            if !seen.insert(next.clone()) {
                return Err(endless("a page's token was given twice".into()));
            }
            token = Some(next);
        }
        Err(endless(format!("there are more than {MAX_PAGES} pages")))
    }

    /// The EC2 resources that match the filters, once each, in as many requests as the filters need.
    pub(crate) async fn search<A: Attempt, T>(
        &self,
        action: Action,
        filters: &[Filter],
        attempt: impl Fn(Option<Vec<ec2::Filter>>, Option<String>) -> A,
        into_page: impl Fn(A::Reply) -> Page<T>,
        id_of: fn(&T) -> Option<&str>,
    ) -> Result<Vec<T>, Error> {
        check(filters).map_err(|message| Error::refused(action, "FilterLimitExceeded", message))?;
        // A filter with no values matches nothing. It would be sent as a bare name, which EC2 might read differently.
        if filters.iter().any(|filter| filter.values.is_empty()) {
            return Ok(Vec::new());
        }
        let (mut found, mut ids) = (Vec::new(), BTreeSet::new());
        for part in within_limit(filters.to_vec()) {
            let part = (!part.is_empty()).then(|| part.into_iter().map(to_sdk).collect::<Vec<_>>());
            for item in self.list(action, |token| attempt(part.clone(), token), &into_page).await? {
                let id = id_of(&item).ok_or_else(|| incomplete(action, "the ID of an item"))?;
                if ids.insert(id.to_owned()) {
                    found.push(item);
                }
            }
        }
        Ok(found)
    }
}

fn check(filters: &[Filter]) -> Result<(), String> {
    if filters.len() > MAX_FILTERS {
        return Err(format!("EC2 takes {MAX_FILTERS} filters, and there are {}", filters.len()));
    }
    let is_too_long = |value: &String| value.chars().count() > MAX_VALUE_LENGTH;
    match filters.iter().find(|filter| filter.values.iter().any(is_too_long)) {
        Some(filter) => Err(format!("a value of {} is longer than EC2's {MAX_VALUE_LENGTH} characters", filter.name)),
        None => Ok(()),
    }
}

/// Splits the filters into requests that are each within the limit. A filter's values are alternatives, so they can be
/// divided among requests.
fn within_limit(filters: Vec<Filter>) -> Vec<Vec<Filter>> {
    let total: usize = filters.iter().map(|filter| filter.values.len()).sum();
    let longest = (0..filters.len()).max_by_key(|&index| filters[index].values.len());
    let Some(longest) = longest.filter(|_| total > MAX_FILTER_VALUES) else { return vec![filters] };
    let (mut first, mut second) = (filters.clone(), filters);
    let half = first[longest].values.len() / 2;
    second[longest].values = first[longest].values.split_off(half);
    [first, second].into_iter().flat_map(within_limit).collect()
}

fn to_sdk(filter: Filter) -> ec2::Filter {
    ec2::Filter::builder().name(filter.name).set_values(Some(filter.values)).build()
}
