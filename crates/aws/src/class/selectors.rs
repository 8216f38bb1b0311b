//! Selector terms, as filters for EC2 and as words for the user. Terms are ORed, and a term's fields ANDed.

use dovetail_api::ec2::{ImageTerm, ReservationTerm, SecurityGroupTerm, SubnetTerm};
use wildmatch::WildMatch;

use crate::api::{Filter, Tags};
use crate::fault::Fault;
use crate::tags;

/// One call's worth of a selector.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Query {
    pub filters: Vec<Filter>,
    /// The owners of images.
    pub owners: Vec<String>,
    /// Tags that may have any value. A call takes one `tag-key` filter, so the answer is checked for all of them.
    keys: Vec<String>,
}

impl Query {
    pub(super) fn admits(&self, tags: &Tags) -> bool {
        self.keys.iter().all(|pattern| tags.keys().any(|key| WildMatch::new(pattern).matches(key)))
    }

    fn tagged(tags: Option<&Tags>) -> Self {
        let (any_value, exact): (Vec<_>, Vec<_>) = tags.into_iter().flatten().partition(|(_, value)| *value == "*");
        let keys: Vec<_> = any_value.into_iter().map(|(key, _)| key.clone()).collect();
        let exact = exact.into_iter().map(|(key, value)| tags::filter(key, value));
        let filters = exact.chain(keys.first().map(|key| Filter::new("tag-key", [key]))).collect();
        Self { filters, keys, owners: Vec::new() }
    }

    fn and<'a>(mut self, name: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        self.filters.extend(Some(Filter::new(name, values)).filter(|filter| !filter.values.is_empty()));
        self
    }
}

/// An empty string stands for an absent one, as templates often write it.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// A query with no filter would match everything.
fn narrowing(queries: impl Iterator<Item = Query>) -> Vec<Query> {
    queries.filter(|query| !query.filters.is_empty()).collect()
}

pub(super) fn subnets(terms: &[SubnetTerm]) -> Vec<Query> {
    let by_id = Query::default().and("subnet-id", terms.iter().filter_map(|term| given(&term.id)));
    let others = terms.iter().filter(|term| given(&term.id).is_none());
    narrowing(others.map(|term| Query::tagged(term.tags.as_ref())).chain([by_id]))
}

pub(super) fn security_groups(terms: &[SecurityGroupTerm]) -> Vec<Query> {
    let by_id = Query::default().and("group-id", terms.iter().filter_map(|term| given(&term.id)));
    let others = || terms.iter().filter(|term| given(&term.id).is_none());
    let by_name = Query::default().and("group-name", others().filter_map(|term| given(&term.name)));
    let by_tags = others().filter(|term| given(&term.name).is_none()).map(|term| Query::tagged(term.tags.as_ref()));
    narrowing(by_tags.chain([by_id, by_name]))
}

/// `ids` are those of the terms' SSM parameters, or of an alias.
pub(super) fn images(terms: &[ImageTerm], ids: &[String]) -> Vec<Query> {
    let ids = terms.iter().filter_map(|term| given(&term.id)).chain(ids.iter().map(String::as_str));
    let search = |term: &ImageTerm| {
        // Anyone can publish an image under any name.
        let trusted = if given(&term.name).is_some() { vec!["self".into(), "amazon".into()] } else { Vec::new() };
        let owners = given(&term.owner).map_or(trusted, |owner| vec![owner.into()]);
        Query { owners, ..Query::tagged(term.tags.as_ref()).and("name", given(&term.name)) }
    };
    let others = terms.iter().filter(|term| given(&term.id).or(given(&term.ssm_parameter)).is_none());
    let queries = narrowing(others.map(search).chain([Query::default().and("image-id", ids)]));
    queries.into_iter().map(|query| query.and("state", ["available"])).collect()
}

/// The query of a term with no ID. `None` if the term has nothing else to go by.
pub(super) fn reservations(term: &ReservationTerm) -> Option<Query> {
    let query = Query::tagged(term.tags.as_ref()).and("instance-match-criteria", given(&term.instance_match_criteria));
    let query = narrowing([query].into_iter()).pop()?;
    Some(query.and("owner-id", given(&term.owner_id)).and("state", ["active"]))
}

pub(super) fn nothing_matches(reason: &'static str, what: &str, region: &str, queries: &[Query]) -> Fault {
    let describe = |query: &Query| {
        let filters = query.filters.iter().filter(|filter| filter.name != "tag-key");
        let words = filters.map(|filter| format!("{}={}", filter.name, filter.values.join("|")));
        let keys = query.keys.iter().map(|key| format!("tag:{key}=*"));
        let owners = (!query.owners.is_empty()).then(|| format!("owner={}", query.owners.join("|")));
        words.chain(keys).chain(owners).collect::<Vec<_>>().join(" and ")
    };
    let message = match queries {
        [] => format!("no term says which {what} to look for"),
        _ => format!("no {what} in {region} has {}", queries.iter().map(describe).collect::<Vec<_>>().join(", or ")),
    };
    Fault::Absent { reason, message }
}
