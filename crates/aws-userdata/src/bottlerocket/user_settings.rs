//! Checks the user's TOML against the settings that Bottlerocket defines. Bottlerocket fails to boot on any other.

use std::sync::LazyLock;

use dovetail_api::field::closest;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use crate::finding::USER_DATA;
use crate::source::Source;
use crate::{Findings, Position};

static KNOWN: LazyLock<Table> =
    LazyLock::new(|| include_str!("settings.toml").parse().expect("the built-in list of settings is valid TOML"));

/// Unknown keys under these tables are dropped. Karpenter drops them too, so a class that boots today may have some.
const DROP_UNKNOWN_UNDER: [&str; 2] = ["settings.kubernetes.", "settings.bootstrap-commands."];

/// The keys of `settings.kubernetes` that we know, and Karpenter 1.14 does not.
pub(super) const UNKNOWN_TO_KARPENTER: [&str; 21] = [
    "authentication-mode",
    "bootstrap-token",
    "container-runtime-endpoint",
    "hostname-override",
    "image-maximum-gc-age",
    "image-minimum-gc-age",
    "kube-reserved-memory-min",
    "max-parallel-image-pulls",
    "memory-manager-reserved-memory",
    "memory-reservation-policy",
    "memory-swap-behavior",
    "memory-throttling-factor",
    "merge-default-eviction-settings",
    "node-ip",
    "pod-infra-container-image",
    "provider-id",
    "reserved-cpus",
    "server-certificate",
    "server-key",
    "standalone-mode",
    "static-pods-enabled",
];

/// The user's settings, without those that are not sent.
pub(super) struct UserSettings<'a> {
    pub document: Table,
    written: DeTable<'a>,
    source: &'a Source,
}

impl UserSettings<'_> {
    /// The table at `path` under `settings`, created if it is missing. Returns `None` if another kind of value is
    /// there, which has already been reported.
    pub(super) fn table(&mut self, path: &[&str]) -> Option<&mut Table> {
        ["settings"]
            .iter()
            .chain(path)
            .try_fold(&mut self.document, |table, &key| table.entry(key).or_insert(Table::new().into()).as_table_mut())
    }

    /// Sets `settings.GROUP.KEY`, and says so if the user had set it too.
    pub(super) fn replace(&mut self, group: &str, key: &str, value: Value, origin: &str, findings: &mut Findings) {
        if self.table(&[group]).and_then(|table| table.insert(key.to_owned(), value)).is_some() {
            let written = self.written.get("settings").and_then(|all| all.get_ref().get(group)?.get_ref().get(key));
            let position = written.and_then(|value| self.source.position(value.span().start));
            findings.note(USER_DATA, position, format!("`settings.{group}.{key}` is replaced by {origin}"));
        }
    }
}

pub(super) fn read<'a>(source: &'a Source, findings: &mut Findings) -> UserSettings<'a> {
    let parsed = DeTable::parse(&source.text).and_then(|written| Ok((written.into_inner(), source.text.parse()?)));
    let (written, mut document) = parsed.unwrap_or_else(|error| {
        let position = error.span().and_then(|span| source.position(span.start));
        findings.error(USER_DATA, position, format!("not valid TOML: {}", error.message()));
        (DeTable::new(), Table::new())
    });
    Checker { source, findings }.table("", &mut document, &written, &KNOWN);
    UserSettings { document, written, source }
}

struct Checker<'a> {
    source: &'a Source,
    findings: &'a mut Findings,
}

impl Checker<'_> {
    /// `prefix` is the table's path and a dot, or empty at the top.
    fn table(&mut self, prefix: &str, table: &mut Table, written: &DeTable<'_>, known: &Table) {
        for (key, written) in written {
            let position = self.source.position(key.span().start);
            let key: &str = key.get_ref();
            let is_bare = key.chars().all(|found| found.is_ascii_alphanumeric() || "-_".contains(found));
            let path = if is_bare { format!("{prefix}{key}") } else { format!("{prefix}{key:?}") };
            let Some(value) = table.get_mut(key) else { continue };

            if let Some(shape) = known.get(key).or_else(|| known.get("*")) {
                self.value(&path, position, value, written, shape);
                continue;
            }
            let meant = closest(key, known.keys().map(String::as_str));
            let advice = meant.map_or_else(String::new, |meant| format!("; did you mean `{meant}`?"));
            let outcome = if prefix.is_empty() {
                table.remove(key);
                "is outside `settings`, so it is not sent"
            } else if DROP_UNKNOWN_UNDER.iter().any(|parent| prefix.starts_with(parent)) {
                table.remove(key);
                "is not a Bottlerocket setting that Dovetail knows, so it is not sent"
            } else {
                self.refuse_dates(&path, position, value);
                "is not a Bottlerocket setting that Dovetail knows; it is sent, and fails the boot unless the image knows it"
            };
            self.findings.note(USER_DATA, position, format!("`{path}` {outcome}{advice}"));
        }
    }

    fn value(
        &mut self,
        path: &str,
        position: Option<Position>,
        value: &mut Value,
        written: &Spanned<DeValue<'_>>,
        shape: &Value,
    ) {
        match (shape, value, written.get_ref()) {
            (Value::Table(known), Value::Table(table), DeValue::Table(written)) => {
                self.table(&format!("{path}."), table, written, known);
            }
            (Value::Array(shapes), Value::Array(items), DeValue::Array(written)) => {
                let shapes = shapes.iter().cycle();
                for (index, ((item, written), shape)) in items.iter_mut().zip(written.iter()).zip(shapes).enumerate() {
                    self.value(
                        &format!("{path}[{index}]"),
                        self.source.position(written.span().start),
                        item,
                        written,
                        shape,
                    );
                }
            }
            // Mirrors were once a map from registries to endpoints, and that form still works.
            (_, value @ Value::Table(_), _) if path == "settings.container-registry.mirrors" => {
                self.refuse_dates(path, position, value);
            }
            (Value::String(kind), value, _) if kind == "any" || kind == value.type_str() => {
                self.refuse_dates(path, position, value);
            }
            (shape, value, _) => {
                let expected = shape.as_str().unwrap_or(shape.type_str());
                let advice = match (expected, &*value) {
                    ("string", Value::Table(_)) => "; put a key that has dots in quotes",
                    ("string", Value::Integer(_) | Value::Float(_) | Value::Boolean(_)) => "; put it in quotes",
                    ("integer" | "boolean", Value::String(_)) => "; remove the quotes",
                    _ => "",
                };
                let cause = format!("`{path}` must be of type {expected}, not {}{advice}", value.type_str());
                self.findings.error(USER_DATA, position, cause);
            }
        }
    }

    /// Refuses dates and times. No setting takes one, and a time without seconds is the only value that would not be
    /// written as valid TOML 1.0.
    fn refuse_dates(&mut self, path: &str, position: Option<Position>, value: &Value) {
        if holds_date(value) {
            self.findings.error(USER_DATA, position, format!("`{path}` holds a date or a time; put it in quotes"));
        }
    }
}

fn holds_date(value: &Value) -> bool {
    match value {
        Value::Datetime(_) => true,
        Value::Array(items) => items.iter().any(holds_date),
        Value::Table(table) => table.values().any(holds_date),
        _ => false,
    }
}
