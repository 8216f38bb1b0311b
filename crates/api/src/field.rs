//! Naming fields in messages.

use dovetail_model::FieldError;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads JSON as a `T`. An error names the field at fault.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, FieldError> {
    let error = |field: &str, cause: &serde_json::Error| FieldError { field: field.into(), cause: cause.to_string() };
    serde_json::from_str(json).or_else(|cause| {
        let object: Value = serde_json::from_str(json).map_err(|_| error("", &cause))?;
        serde_path_to_error::deserialize(object)
            .map_err(|found| error(found.path().to_string().trim_start_matches('.'), found.inner()))
    })
}

/// The path of `key` in the object at `path`.
pub fn child(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

/// The candidate that `written` is most likely a misspelling of, if any is close.
pub fn closest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = written.to_lowercase();
    let allowed = if written.len() < 6 { 1 } else { 2 };
    let plausible = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(written.len()) <= allowed);
    let distances = plausible.map(|candidate| (strsim::osa_distance(&written, &candidate.to_lowercase()), candidate));
    distances.min().filter(|&(distance, _)| distance <= allowed).map(|(_, candidate)| candidate)
}
