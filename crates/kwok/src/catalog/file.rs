//! Karpenter's instance-types file.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use dovetail_model::{Catalog, InstanceType, Labels, Name, Offering, Price, Resources, keys, parse_quantity};
use serde_json::Value;

use super::{MEMORY_LABEL, TYPE_LABELS, instance_type};
use crate::offline::LABELS;

const DEFAULT_PODS: i64 = 110;
/// How many combinations of labels one entry of `offerings` may stand for.
const MOST_COMBINATIONS: usize = 1000;

/// Why a file holds no catalog. The text names the type, the field and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Reads a JSON array of instance types. As in Go, field names match in any case and unknown fields are ignored.
pub fn parse(json: &str) -> Result<Catalog, Error> {
    let root: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|cause| Error(format!("the instance types are not valid JSON: {cause}")))?;
    let Some(entries) = root.as_array().filter(|entries| !entries.is_empty()) else {
        return Err(Error("expected a JSON array of at least one instance type".into()));
    };
    let mut reader = Reader::default();
    let types = entries.iter().enumerate().map(|(index, value)| {
        let entry = Field { value, path: String::new() };
        reader.instance_type(&entry).map_err(|Error(problem)| match entry.get("name").text() {
            Ok(name) => Error(format!("instance type {name:?}: {problem}")),
            Err(_) => Error(format!("instance type number {}: {problem}", index + 1)),
        })
    });
    let types = types.collect::<Result<_, _>>()?;
    let decided: Vec<_> = reader.absent_keys.iter().map(Name::as_str).chain(TYPE_LABELS).collect();
    Ok(Catalog::new(types, &decided))
}

#[derive(Default)]
struct Reader {
    names: BTreeSet<Name>,
    markets: BTreeSet<Arc<Labels>>,
    /// The labels that an offering says it lacks. They still count as labels that the provider decides.
    absent_keys: BTreeSet<Name>,
}

impl Reader {
    fn instance_type(&mut self, entry: &Field) -> Result<InstanceType, Error> {
        let name = entry.get("name").label_value()?;
        if !self.names.insert(name.clone()) {
            return Err(entry.get("name").error("an earlier type has the same name"));
        }
        let arch = entry.get("architecture").label_value()?;
        let systems = entry.get("operatingSystems").label_values()?;
        let resources = entry.get("resources");
        let capacity = capacity(&resources)?;

        // A choice of systems is made at launch, as that of a zone is.
        let bases = if systems.len() > 1 { combine(&[Labels::new()], keys::OS, &systems) } else { vec![Labels::new()] };
        let mut offerings = Vec::new();
        for offering in entry.get("offerings").items()? {
            offerings.extend(self.offerings(&offering, bases.clone())?);
        }

        let mut result = instance_type(&name, &arch, capacity, offerings);
        if let [system] = &systems[..] {
            result.labels.insert(keys::OS.into(), system.clone());
        }
        // Kubernetes keeps a decimal quantity decimal, so `8G` is not labelled `7812500Ki`.
        if let Some(decimal) =
            resources.value[keys::MEMORY].as_str().filter(|text| text.ends_with(['k', 'M', 'G', 'T']))
        {
            result.labels.insert(MEMORY_LABEL.into(), decimal.trim().into());
        }
        Ok(result)
    }

    /// One offering for each combination of the values that the entry's requirements list.
    fn offerings(&mut self, entry: &Field, mut combinations: Vec<Labels>) -> Result<Vec<Offering>, Error> {
        let price = entry.get("Price");
        let dollars = price.value.as_f64().filter(|dollars| *dollars >= 0.0);
        let price = Price::from_dollars(dollars.ok_or_else(|| price.expected("dollars per hour, 0 or more"))?);
        let count = entry.get("ReservationCapacity");
        let machines = if count.value.is_null() { Some(0) } else { count.value.as_u64() };
        let machines = machines.and_then(|machines| u32::try_from(machines).ok());
        let machines = machines.ok_or_else(|| count.expected("a whole number of machines"))?;

        let requirements = entry.get("Requirements");
        for requirement in requirements.items()? {
            let (key, operator) = (LABELS.stable(requirement.get("key").text()?), requirement.get("operator"));
            match operator.text()? {
                "In" => {
                    let values = requirement.get("values").label_values()?;
                    if combinations.len() * values.len() > MOST_COMBINATIONS {
                        return Err(requirements.error(format!("more than {MOST_COMBINATIONS} combinations of values")));
                    }
                    combinations = combine(&combinations, key, &values);
                }
                "DoesNotExist" => drop(self.absent_keys.insert(key.into())),
                _ => return Err(operator.expected("In or DoesNotExist")),
            }
        }
        let is_lacking = |key: &&str| combinations.iter().any(|labels| !labels.contains_key(*key));
        if let Some(key) = [keys::ZONE, keys::CAPACITY_TYPE].into_iter().find(is_lacking) {
            return Err(requirements.error(format!("no requirement gives {key}")));
        }
        let offering = |labels: Labels| {
            let reserved = (labels[keys::CAPACITY_TYPE] == keys::RESERVED).then_some(machines);
            Offering { labels: self.share(labels), price, available: true, reserved, ..Offering::default() }
        };
        Ok(combinations.into_iter().map(offering).collect())
    }

    fn share(&mut self, labels: Labels) -> Arc<Labels> {
        let shared = self.markets.get(&labels).cloned().unwrap_or_else(|| Arc::new(labels));
        self.markets.insert(shared.clone());
        shared
    }
}

/// Each of `combinations` with each of `values`. A key that is given twice keeps the values that both allow.
fn combine(combinations: &[Labels], key: &str, values: &[Name]) -> Vec<Labels> {
    let with = |labels: &Labels, value: &Name| {
        let mut labels = labels.clone();
        labels.insert(key.into(), value.clone()).is_none_or(|earlier| earlier == *value).then_some(labels)
    };
    combinations.iter().flat_map(|labels| values.iter().filter_map(move |value| with(labels, value))).collect()
}

fn capacity(resources: &Field) -> Result<Resources, Error> {
    let mut capacity = Resources::new(0, 0, DEFAULT_PODS);
    for (name, value) in resources.value.as_object().ok_or_else(|| resources.expected("quantities by name"))? {
        let field = Field { value, path: format!("resources.{name}") };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match parse_quantity(name, &text).map_err(|cause| field.error(cause))? {
            ..0 => return Err(field.expected("a quantity of 0 or more")),
            amount => capacity.set(name, amount),
        }
    }
    match [keys::CPU, keys::MEMORY].into_iter().find(|name| capacity.get(name) == 0) {
        Some(name) => Err(resources.error(format!("a machine needs some {name}"))),
        None => Ok(capacity),
    }
}

/// A value, and its place in an instance type. An absent one is null.
struct Field<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Field<'a> {
    fn get(&self, name: &str) -> Self {
        let found = self.value.as_object().into_iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case(name));
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value: found.map_or(&Value::Null, |(_, value)| value), path: format!("{}{dot}{name}", self.path) }
    }

    fn items(&self) -> Result<impl Iterator<Item = Self>, Error> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().enumerate().map(|(index, value)| Self { value, path: format!("{}[{index}]", self.path) }))
    }

    fn text(&self) -> Result<&'a str, Error> {
        self.value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| self.expected("text"))
    }

    /// The API server would refuse the Node of a type with any other.
    fn label_value(&self) -> Result<Name, Error> {
        let (text, is_plain) = (self.text()?, |c: char| c.is_ascii_alphanumeric());
        let is_valid = text.len() <= 63
            && text.starts_with(is_plain)
            && text.ends_with(is_plain)
            && text.chars().all(|c| is_plain(c) || "-_.".contains(c));
        let expected = "a label value: up to 63 letters and digits, with '-', '_' or '.' between them";
        is_valid.then(|| text.into()).ok_or_else(|| self.expected(expected))
    }

    fn label_values(&self) -> Result<Vec<Name>, Error> {
        let values: BTreeSet<_> = self.items()?.map(|item| item.label_value()).collect::<Result<_, _>>()?;
        if values.is_empty() { Err(self.expected("at least one value")) } else { Ok(values.into_iter().collect()) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.value {
            Value::Null => self.error(format!("missing; expected {what}")),
            found => self.error(format!("expected {what}, found {:.80}", found.to_string())),
        }
    }

    fn error(&self, cause: impl Display) -> Error {
        Error(format!("{}: {cause}", self.path))
    }
}
