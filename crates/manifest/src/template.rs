//! Recognises the syntax of a Helm, Jinja, Terraform or envsubst template that was not rendered.

use std::fmt;

use dovetail_api::field;
use serde_json::Value;

const DELIMITERS: [(&str, &str); 4] = [("{{", "}}"), ("${", "}"), ("{%", "%}"), ("%{", "}")];

/// A piece of template syntax, such as `{{ .Values.name }}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder(String);

impl Placeholder {
    pub(crate) fn find(text: &str) -> Option<Self> {
        const SHOWN: usize = 60;

        if !text.contains('{') {
            return None;
        }
        let openings = DELIMITERS.iter().filter_map(|(open, close)| Some((text.find(open)?, close)));
        let (start, close) = openings.min()?;
        let rest = text[start..].lines().next()?;
        let end = rest.find(close).map_or(rest.len(), |at| at + close.len());
        Some(Self(rest[..end].chars().take(SHOWN).collect()))
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = if self.0.starts_with("{{") { "helm template" } else { "envsubst" };
        write!(f, "`{}` is an unrendered template; render the file first, with `{tool}` or the like", self.0)
    }
}

/// The placeholders in the value at `path`, with their fields. User data and annotations are left
/// out: they hold scripts and other programs' templates.
pub fn placeholders(path: &str, value: &Value) -> Vec<(String, Placeholder)> {
    match value {
        Value::String(text) => Placeholder::find(text).map(|found| (path.to_owned(), found)).into_iter().collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| placeholders(&format!("{path}[{index}]"), item)).collect()
        }
        Value::Object(entries) => entries
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "userData" | "annotations"))
            .flat_map(|(key, value)| {
                let path = field::child(path, key);
                Placeholder::find(key).map_or_else(|| placeholders(&path, value), |found| vec![(path.clone(), found)])
            })
            .collect(),
        _ => Vec::new(),
    }
}
