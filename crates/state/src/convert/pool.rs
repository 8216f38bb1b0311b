//! NodePools, with Karpenter's defaults filled in.

use dovetail_api as api;
use dovetail_model::Name;
use dovetail_model::{
    Budget, BudgetSize, ClassRef, ConsolidationPolicy, Disruption, DisruptionReason, Pool, PoolStatus, Template,
};

use super::common::{DEFAULT_EXPIRE_AFTER, amounts, conditions, duration, duration_or_never, labels, list};
use super::common::{meta, optional_duration, resources, taints};
use super::hash::template_hash;
use super::validation::{check_template, checked_requirement};
use crate::problem::{Faults, Problem, Result, Within, each};

const DEFAULT_BUDGET: &str = "10%";
const NO_DISRUPTION: Budget = Budget { size: BudgetSize::Nodes(0), reasons: None, window: None };

pub(crate) fn pool(written: &api::NodePool, class: ClassRef, faults: &mut Faults) -> Pool {
    let spec = &written.spec;
    let template = template(&spec.template, class, faults);
    faults.absorb(check_template(&template));
    let limits = faults.absorb(amounts("spec.limits", &spec.limits));
    let rules = spec.disruption.clone().unwrap_or_default();
    let policy = faults.absorb(policy(&rules.consolidation_policy));
    let consolidate_after =
        faults.absorb(duration_or_never("spec.disruption.consolidateAfter", &rules.consolidate_after, "0s"));
    let problem = faults.text();
    // A bad budget is reported and stops disruption, but it is no reason to stop launching.
    let budgets = faults.absorb(budgets(rules.budgets).map(Some)).unwrap_or_else(|| vec![NO_DISRUPTION]);
    Pool {
        meta: meta(&written.metadata),
        template_hash: template_hash(&spec.template, &template).to_string().into(),
        template,
        weight: spec.weight.unwrap_or_default(),
        limits: limits.into_iter().map(|(resource, limit)| (resource.into(), limit)).collect(),
        replicas: spec.replicas,
        disruption: Disruption { policy, consolidate_after, budgets },
        status: written.status.as_ref().map(status).unwrap_or_default(),
        defaulted: defaulted(spec),
        problem,
    }
}

fn defaulted(spec: &api::NodePoolSpec) -> Vec<Name> {
    let rules = spec.disruption.clone().unwrap_or_default();
    let fields = [
        ("spec.weight", spec.weight.is_none()),
        ("spec.limits", spec.limits.is_none()),
        ("spec.template.spec.expireAfter", spec.template.spec.expire_after.is_none()),
        ("spec.template.spec.terminationGracePeriod", spec.template.spec.termination_grace_period.is_none()),
        ("spec.disruption.consolidationPolicy", rules.consolidation_policy.is_none()),
        ("spec.disruption.consolidateAfter", rules.consolidate_after.is_none()),
    ];
    let budgets = rules.budgets.unwrap_or_else(|| vec![api::Budget::default()]).into_iter().enumerate();
    let budgets = budgets.filter(|(_, budget)| budget.nodes.is_none());
    let budgets = budgets.map(|(index, _)| format!("spec.disruption.budgets[{index}].nodes").into());
    fields.into_iter().filter(|(_, is_absent)| *is_absent).map(|(field, _)| field.into()).chain(budgets).collect()
}

fn template(written: &api::Template, class: ClassRef, faults: &mut Faults) -> Template {
    let metadata = written.metadata.clone().unwrap_or_default();
    let spec = &written.spec;
    let expire_after = duration_or_never("spec.template.spec.expireAfter", &spec.expire_after, DEFAULT_EXPIRE_AFTER);
    let grace_period = optional_duration("spec.template.spec.terminationGracePeriod", &spec.termination_grace_period);
    Template {
        labels: labels(&metadata.labels),
        annotations: labels(&metadata.annotations),
        class,
        requirements: faults.absorb(each("spec.template.spec.requirements", &spec.requirements, checked_requirement)),
        taints: faults.absorb(taints("spec.template.spec.taints", &spec.taints)),
        startup_taints: faults.absorb(taints("spec.template.spec.startupTaints", &spec.startup_taints)),
        expire_after: faults.absorb(expire_after),
        termination_grace_period: faults.absorb(grace_period),
    }
}

fn policy(written: &Option<String>) -> Result<ConsolidationPolicy> {
    match written.as_deref() {
        None | Some("WhenEmptyOrUnderutilized") => Ok(ConsolidationPolicy::WhenEmptyOrUnderutilized),
        Some("WhenEmpty") => Ok(ConsolidationPolicy::WhenEmpty),
        Some("Balanced") => Ok(ConsolidationPolicy::Balanced),
        Some(other) => {
            Err(Problem::not_one_of("consolidationPolicy", other, "WhenEmpty, WhenEmptyOrUnderutilized, Balanced"))
        }
    }
    .within("spec.disruption")
}

fn budgets(written: Option<Vec<api::Budget>>) -> Result<Vec<Budget>> {
    each("spec.disruption.budgets", &written.unwrap_or_else(|| vec![api::Budget::default()]), budget)
}

fn budget(written: &api::Budget) -> Result<Budget> {
    let size = budget_size(written.nodes.as_deref().unwrap_or(DEFAULT_BUDGET)).within("nodes")?;
    let window = match (&written.schedule, &written.duration) {
        (None, None) => None,
        (Some(schedule), Some(length)) => Some((schedule.into(), duration("duration", length)?)),
        _ => return Err(Problem::new("", "schedule and duration must be set together")),
    };
    let reasons = written.reasons.as_ref().map(|named| reasons(named, &DisruptionReason::ALL)).transpose()?;
    Ok(Budget { size, reasons, window })
}

pub(super) fn budget_size(written: &str) -> Result<BudgetSize> {
    let size = match written.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(BudgetSize::Percent),
        None => written.parse().ok().map(BudgetSize::Nodes),
    };
    size.ok_or_else(|| Problem::new("", format_args!("{written:?} is not a count or a percentage")))
}

pub(super) fn reasons(written: &[String], allowed: &[DisruptionReason]) -> Result<Vec<DisruptionReason>> {
    let choices = || allowed.iter().map(|reason| reason.as_str()).collect::<Vec<_>>().join(", ");
    each("reasons", written, |written| {
        let known = allowed.iter().copied().find(|reason| reason.as_str() == written);
        known.ok_or_else(|| Problem::not_one_of("", written, &choices()))
    })
}

fn status(written: &api::NodePoolStatus) -> PoolStatus {
    PoolStatus {
        conditions: conditions(list(&written.conditions)),
        // The controller writes these, and will write over any that cannot be read.
        resources: resources("status.resources", &written.resources).unwrap_or_default(),
        nodes: written.nodes,
        class_generation: written.node_class_observed_generation,
    }
}
