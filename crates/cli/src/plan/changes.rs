//! What the files of a preview change in each object.

use std::fmt;

use dovetail_state::{ChangedValue, Edit};
use serde::Serialize;
use serde_json::Value;

use super::table::{MAX_ROWS, write_remainder};
use crate::output::table;

/// The most characters of a value in the table.
const LONGEST_VALUE: usize = 120;

#[derive(Debug, Serialize)]
pub(super) struct Changes<'a>(pub(super) Vec<Change<'a>>);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change<'a> {
    pub(super) object: &'a str,
    pub(super) new: bool,
    fields: &'a [String],
    values: &'a [ChangedValue],
    note: Option<&'a str>,
    pub(super) unknown_effect: &'a [String],
    pub(super) nodes_at_stake: usize,
}

impl<'a> Changes<'a> {
    /// The objects that do not change come last.
    pub(super) fn new(edits: &'a [Edit]) -> Self {
        let change = |edit: &'a Edit| Change {
            object: &edit.object,
            new: edit.is_new,
            fields: &edit.fields,
            values: &edit.values,
            note: edit.note.as_deref(),
            unknown_effect: &edit.unknown_effect,
            nodes_at_stake: edit.nodes_at_stake,
        };
        let mut changes: Vec<_> = edits.iter().map(change).collect();
        changes.sort_by_key(|change| !change.new && change.fields.is_empty());
        Self(changes)
    }
}

impl fmt::Display for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let shown = || self.0.iter().take(MAX_ROWS);
        let rows = shown().map(|change| [change.object.to_owned(), change.to_string()]);
        writeln!(f, "{}", table(["OBJECT", "CHANGE"], rows))?;
        write_remainder(f, self.0.len())?;
        for Change { object, values, .. } in shown().filter(|change| !change.values.is_empty()) {
            writeln!(f, "\n{object}")?;
            for ChangedValue { field, old, new } in values.iter().take(MAX_ROWS) {
                writeln!(f, "  {field}\n    old: {}\n    new: {}", apart_from(old, new), apart_from(new, old))?;
            }
            write_remainder(f, values.len())?;
        }
        writeln!(f)
    }
}

/// The value on one line. In a list, `…` stands for the items that `other` has too.
fn apart_from(value: &Value, other: &Value) -> String {
    let text = match (value, other) {
        (Value::Null, _) => "(absent)".to_owned(),
        // Lists that differ only in order are shown in full.
        (Value::Array(items), Value::Array(others)) if !(includes(items, others) && includes(others, items)) => {
            let mut own: Vec<_> = items.iter().filter(|item| !others.contains(item)).map(Value::to_string).collect();
            own.extend((own.len() < items.len()).then(|| "…".to_owned()));
            format!("[{}]", own.join(","))
        }
        _ => value.to_string(),
    };
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}… (-o json has all of it)", &text[..end]),
        None => text,
    }
}

fn includes(items: &[Value], others: &[Value]) -> bool {
    others.iter().all(|other| items.contains(other))
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.new { "new".into() } else { self.fields.join(", ") };
        match (what.as_str(), self.note) {
            ("", None) => f.write_str("none"),
            (only, None) | ("", Some(only)) => f.write_str(only),
            (what, Some(note)) => write!(f, "{what}; {note}"),
        }
    }
}
