//! Requirements that nothing can meet.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_api::ec2::LABELS;
use dovetail_model::{Operator, Requirement, keys, satisfying_values};

use super::spelling;
use crate::Fault;
use crate::metadata::{key_fault, value_fault};

pub(super) fn check(
    path: &str,
    written: &[dovetail_api::Requirement],
    labels: Option<&BTreeMap<String, String>>,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut by_key = BTreeMap::<&str, Constraints>::new();
    for (index, written) in written.iter().enumerate() {
        let Some(operator) = Operator::parse(&written.operator) else { continue };
        let key = LABELS.stable(&written.key);
        let values = written.values.as_deref().unwrap_or_default();
        let path = format!("{path}[{index}]");
        faults.extend(
            key_fault(key).or_else(|| spelling::of_required_key(key)).map(|cause| (format!("{path}.key"), cause)),
        );
        for (index, value) in values.iter().enumerate() {
            let cause = value_fault(value).or_else(|| spelling::of_value(key, value));
            faults.extend(cause.map(|cause| (format!("{path}.values[{index}]"), cause)));
        }
        let constraints = by_key.entry(key).or_default();
        constraints.all.push(Requirement::new(key, operator, values.iter().map(String::as_str)));
        constraints.min_values = constraints.min_values.max(written.min_values.unwrap_or(0));
        constraints.last_path = path;
    }
    for (key, value) in labels.into_iter().flatten() {
        if let Some(constraints) = by_key.get_mut(LABELS.stable(key)) {
            constraints.all.push(Requirement::equals(LABELS.stable(key), value.as_str()));
        }
    }
    faults.extend(
        by_key
            .iter()
            .filter_map(|(key, constraints)| Some((constraints.last_path.clone(), constraints.conflict(key)?))),
    );
    faults
}

/// All that a pool or overlay asks of one label.
#[derive(Default)]
struct Constraints {
    all: Vec<Requirement>,
    min_values: i64,
    last_path: String,
}

impl Constraints {
    fn conflict(&self, key: &str) -> Option<String> {
        let possible =
            spelling::possible_values(key).map(|values| Requirement::new(key, Operator::In, values.iter().copied()));
        let all: Vec<&Requirement> = self.all.iter().chain(&possible).collect();
        let values: BTreeSet<_> = satisfying_values(&all).into_iter().collect();
        let is_always_set = [keys::ZONE, keys::INSTANCE_TYPE].contains(&key);
        let may_be_absent = !is_always_set && all.iter().all(|requirement| requirement.allows(None));
        let is_finite = all.iter().any(|requirement| requirement.operator == Operator::In);
        if values.is_empty() && !may_be_absent {
            let asked: Vec<String> = self.all.iter().map(Requirement::to_string).collect();
            Some(format!("no node can meet {}", asked.join(" and ")))
        } else if is_finite && (values.len() as i64) < self.min_values {
            Some(format!(
                "minValues asks for {} values of {key}, but the requirements leave {}",
                self.min_values,
                values.len()
            ))
        } else {
            None
        }
    }
}
