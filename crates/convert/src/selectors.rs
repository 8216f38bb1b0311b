//! v1alpha1's selectors: one map, in which a comma means "or".

use std::collections::BTreeMap;

use dovetail_manifest::Error;
use serde_json::{Value, json};

use crate::old::OldObject;

/// The most selector terms that the v1 CRD allows.
const MOST_TERMS: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selected {
    Network,
    Images,
}

/// One term for each combination of values.
pub(crate) fn terms(old: &mut OldObject<'_>, path: &str, selected: Selected) -> Result<Vec<Value>, Error> {
    let mut selector: BTreeMap<String, String> = old.take(path)?.unwrap_or_default();
    if let Some(ids) = [selector.remove("aws::ids"), selector.remove("aws-ids")].into_iter().flatten().next() {
        if !selector.is_empty() {
            old.note(path, "only its IDs are kept: a term with an ID can have nothing else");
        }
        return Ok(values(&ids).map(|id| json!({"id": id})).collect());
    }
    if selector.is_empty() {
        return Ok(Vec::new());
    }
    if selected == Selected::Images && !selector.contains_key("aws::name") {
        // In v1, tags alone would match the public images of any account.
        selector.entry("aws::owners".into()).or_insert_with(|| "self,amazon".into());
    }
    let mut terms = vec![json!({})];
    for (key, alternatives) in &selector {
        if terms.len() * values(alternatives).count() > MOST_TERMS {
            return Err(
                old.error(path, format_args!("its values make more than the {MOST_TERMS} terms that v1 allows"))
            );
        }
        let with = |mut term: Value, value: &str| {
            *match (selected, key.as_str()) {
                (Selected::Images, "aws::name") => &mut term["name"],
                (Selected::Images, "aws::owners") => &mut term["owner"],
                _ => &mut term["tags"][key],
            } = value.into();
            term
        };
        terms = terms.iter().flat_map(|term| values(alternatives).map(|value| with(term.clone(), value))).collect();
    }
    Ok(terms)
}

fn values(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim)
}
