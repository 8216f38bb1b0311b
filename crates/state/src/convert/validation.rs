//! The rules for pools and overlays that Karpenter checks at run time, since its schemas cannot.

use dovetail_api::names::{is_label_key, is_label_value};
use dovetail_model::{Operator, PoolRequirement, Requirement, Taint, Template, keys};

use super::common::pool_requirement;
use crate::problem::{Problem, Result, Within, each};

const CAPACITY_TYPES: [&str; 3] = [keys::ON_DEMAND, keys::SPOT, keys::RESERVED];
const NAME_RULE: &str = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

pub(super) fn check_template(template: &Template) -> Result<()> {
    for (key, value) in &template.labels {
        let checked = check_label_key(key).and_then(|()| check_not_pool_key(key)).and_then(|()| check_value(value));
        checked.within(format_args!("spec.template.metadata.labels.{key}"))?;
    }
    each("spec.template.spec.requirements", &template.requirements, |each| {
        check_not_pool_key(&each.requirement.key).within("key")
    })?;
    let mut seen: Vec<&Taint> = Vec::new();
    for (field, taints) in [("taints", &template.taints), ("startupTaints", &template.startup_taints)] {
        let checked = each(field, taints, |taint| {
            check_key(&taint.key).within("key")?;
            check_value(&taint.value).within("value")?;
            if seen.iter().any(|earlier| earlier.is_same(taint)) {
                return Err(Problem::new("", format_args!("an earlier taint has the key and effect of {taint}")));
            }
            seen.push(taint);
            Ok(())
        });
        checked.within("spec.template.spec")?;
    }
    Ok(())
}

pub(crate) fn checked_requirement(written: &dovetail_api::Requirement) -> Result<PoolRequirement> {
    let read = pool_requirement(written)?;
    let Requirement { key, operator, values } = &read.requirement;
    check_label_key(key).within("key")?;
    each("values", values, |value| check_value(value))?;
    match operator {
        Operator::In => check_choices(&read)?,
        Operator::NotIn | Operator::Exists | Operator::DoesNotExist => {}
        _ if matches!(&values[..], [bound] if bound.parse::<i64>().is_ok()) => {}
        _ => {
            let cause = format!("the operator {} takes one whole number, zero or more", operator.as_str());
            return Err(Problem::new("values", cause));
        }
    }
    Ok(read)
}

/// An `In` must list enough values that a node could have.
fn check_choices(PoolRequirement { requirement, min_values }: &PoolRequirement) -> Result<()> {
    let is_possible = |value: &str| requirement.key != keys::CAPACITY_TYPE || CAPACITY_TYPES.contains(&value);
    let possible = requirement.values.iter().filter(|value| is_possible(value)).count();
    match (requirement.values.first(), *min_values) {
        (None, _) => Err(Problem::new("values", "the operator In takes at least one value")),
        (Some(first), _) if possible == 0 => Err(Problem::not_one_of("values", first, &CAPACITY_TYPES.join(", "))),
        (_, Some(wanted)) if possible < wanted as usize => {
            Err(Problem::new("minValues", format_args!("it asks for {wanted} values, and the list has {possible}")))
        }
        _ => Ok(()),
    }
}

fn check_not_pool_key(key: &str) -> Result<()> {
    ensure(key != keys::NODE_POOL, || format!("{key} is always the pool's own name"))
}

fn check_label_key(key: &str) -> Result<()> {
    check_key(key)?;
    ensure(key != keys::HOSTNAME, || format!("{key} is not known until a node exists"))?;
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_reserved = domain == "karpenter.sh" || domain.ends_with(".karpenter.sh");
    ensure(!is_reserved || [keys::NODE_POOL, keys::CAPACITY_TYPE].contains(&key), || {
        format!("{key} is in the reserved domain karpenter.sh")
    })
}

fn check_key(key: &str) -> Result<()> {
    ensure(is_label_key(key), || format!("{key:?} is not a key: write an optional domain and `/`, then {NAME_RULE}"))
}

fn check_value(value: &str) -> Result<()> {
    ensure(is_label_value(value), || format!("{value:?} is not a label value: write {NAME_RULE}"))
}

fn ensure(holds: bool, cause: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Problem::new("", cause())) }
}
