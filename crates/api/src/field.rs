//! Naming fields in messages.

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
