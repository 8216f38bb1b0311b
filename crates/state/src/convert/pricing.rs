//! PricingPolicies.

use std::collections::BTreeMap;

use dovetail_api::{self as api, size_flexibility};
use dovetail_model::{Commitment, Coverage, Discount, Name, Price, PricingPolicy, Timestamp, keys};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::common::list;
use crate::problem::{Faults, Problem, Result, Within};

/// More is surely a mistake, and sums of it could overflow.
const MOST_DOLLARS: f64 = 1e6;

/// A policy as the controller reads it and, if it is invalid, the first field at fault and the cause.
pub fn read_pricing(written: &api::PricingPolicy) -> (PricingPolicy, Option<(String, String)>) {
    let mut faults = Faults::default();
    (pricing(written, &mut faults), faults.0.map(|problem| (problem.field, problem.cause)))
}

/// Leaves out each entry that is wrong.
pub(crate) fn pricing(written: &api::PricingPolicy, faults: &mut Faults) -> PricingPolicy {
    let spec = &written.spec;
    let discounts = valid_entries("spec.discounts", list(&spec.discounts), discount, faults);
    let fees = valid_entries("spec.fees", list(&spec.fees), fee, faults);
    let mut commitments = valid_entries("spec.reservedInstances", list(&spec.reserved_instances), reserved, faults);
    commitments.extend(valid_entries("spec.savingsPlans", list(&spec.savings_plans), plan, faults));
    // A commitment of nothing would show as wholly unused.
    commitments.retain(|each| match each.coverage {
        Coverage::Instances { count, .. } => count > 0,
        Coverage::Spend { .. } => each.per_hour > Price::ZERO,
    });
    PricingPolicy {
        uid: written.metadata.uid.as_deref().unwrap_or_default().into(),
        discounts,
        fee_per_node: fees.iter().map(|(per_node, _)| *per_node).sum(),
        fee_per_cpu: fees.iter().map(|(_, per_cpu)| *per_cpu).sum(),
        commitments,
        problem: faults.text(),
    }
}

fn valid_entries<T, U>(field: &str, entries: &[T], read: fn(&T) -> Result<U>, faults: &mut Faults) -> Vec<U> {
    let read = |(index, entry)| faults.absorb(read(entry).map(Some).within(format_args!("{field}[{index}]")));
    entries.iter().enumerate().filter_map(read).collect()
}

fn discount(written: &api::Discount) -> Result<Discount> {
    let capacity_type = written.capacity_type.as_deref();
    choice("capacityType", capacity_type, [keys::ON_DEMAND, keys::SPOT])?;
    Ok(Discount { capacity_type: capacity_type.map(Name::from), share: share(written.percent)? })
}

/// For each node, and for each CPU.
fn fee(written: &api::Fee) -> Result<(Price, Price)> {
    if written.per_node_hour.is_none() && written.per_cpu_hour.is_none() {
        return Err(Problem::new("", "set perNodeHour or perCpuHour"));
    }
    Ok((or_nothing("perNodeHour", &written.per_node_hour)?, or_nothing("perCpuHour", &written.per_cpu_hour)?))
}

fn reserved(written: &api::ReservedInstances) -> Result<Commitment> {
    let count = u32::try_from(written.count)
        .map_err(|_| Problem::new("count", format_args!("must be at least 0, not {}", written.count)))?;
    let is_windows = choice("os", written.os.as_deref(), ["linux", "windows"])?;
    let is_dedicated = choice("tenancy", written.tenancy.as_deref(), ["default", "dedicated"])?;
    let name = &written.instance_type;
    let may_flex = written.zone.is_none() && !is_windows && !is_dedicated;
    if written.size_flexible == Some(true) && !may_flex {
        return Err(Problem::new("sizeFlexible", "only regional instances of Linux on shared hardware can be"));
    }
    let is_flexible = written.size_flexible.unwrap_or_else(|| may_flex && size_flexibility::is_flexible(name));
    let others = if is_flexible { size_flexibility::sizes(name) } else { Vec::new() };
    let sizes = others.into_iter().map(|(other, size)| (other.into(), size)).chain([(name.into(), 1.0)]).collect();
    let zone = written.zone.as_deref().map(Name::from);
    let (start, end) = term(&written.start, &written.end)?;
    Ok(Commitment {
        name: written.name.as_ref().unwrap_or(name).into(),
        per_hour: or_nothing("perInstanceHour", &written.per_instance_hour)?.times(count.into()),
        start,
        end,
        coverage: Coverage::Instances { count, sizes, zone, is_windows, is_dedicated },
    })
}

fn plan(written: &api::SavingsPlan) -> Result<Commitment> {
    let per_hour = dollars("perHour", &written.per_hour)?;
    let (rates, windows_rates) = (rates("rates", &written.rates)?, rates("windowsRates", &written.windows_rates)?);
    let discount = written.percent.map(share).transpose()?;
    if discount.is_none() && rates.is_empty() && windows_rates.is_empty() {
        return Err(Problem::new("", "set percent or rates"));
    }
    if let Some((family, _)) = written.family.as_ref().and_then(|family| family.split_once('.')) {
        return Err(Problem::new("family", format_args!("write a family, such as {family:?}, and not a type")));
    }
    let (start, end) = term(&written.start, &written.end)?;
    let coverage =
        Coverage::Spend { family: written.family.as_deref().map(Name::from), discount, rates, windows_rates };
    Ok(Commitment { name: written.name.as_str().into(), per_hour, start, end, coverage })
}

fn rates(field: &str, written: &Option<BTreeMap<String, String>>) -> Result<BTreeMap<Name, Price>> {
    let rate = |(name, text): (&String, &String)| match dollars(name, text)? {
        Price::ZERO => Err(Problem::new(name, "a rate must be above 0")),
        rate => Ok((name.into(), rate)),
    };
    written.iter().flatten().map(rate).collect::<Result<_>>().within(field)
}

fn term(start: &Option<String>, end: &Option<String>) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
    let time = |field: &str, text: &str| {
        // A time with no zone would otherwise pass for its date.
        let date = text.parse::<Date>().ok().filter(|_| !text.contains(':'));
        let time = text.parse().ok().or_else(|| Some(date?.to_zoned(TimeZone::UTC).ok()?.timestamp()));
        time.ok_or_else(|| {
            let advice = "such as 2027-06-30 or 2027-06-30T12:00:00Z";
            Problem::new(field, format_args!("{text:?} is not a date or a time, {advice}"))
        })
    };
    let start: Option<Timestamp> = start.as_deref().map(|text| time("start", text)).transpose()?;
    let end = end.as_deref().map(|text| time("end", text)).transpose()?;
    match start.zip(end) {
        Some((start, end)) if end <= start => Err(Problem::new("end", "must be after start")),
        _ => Ok((start, end)),
    }
}

/// Whether the field has the second of its two values.
fn choice(field: &str, written: Option<&str>, choices: [&str; 2]) -> Result<bool> {
    match written {
        Some(text) if !choices.contains(&text) => Err(Problem::not_one_of(field, text, &choices.join(", "))),
        _ => Ok(written == Some(choices[1])),
    }
}

fn share(percent: f64) -> Result<f64> {
    let share = (0.0..=99.0).contains(&percent).then_some(percent / 100.0);
    share.ok_or_else(|| Problem::new("percent", format_args!("must be from 0 to 99, not {percent}")))
}

fn or_nothing(field: &str, written: &Option<String>) -> Result<Price> {
    written.as_deref().map_or(Ok(Price::ZERO), |text| dollars(field, text))
}

fn dollars(field: &str, text: &str) -> Result<Price> {
    let amount = text.parse().ok().filter(|amount| (0.0..MOST_DOLLARS).contains(amount)).map(Price::from_dollars);
    amount.ok_or_else(|| Problem::new(field, format_args!("{text:?} is not an amount of dollars, such as 2.50")))
}
