//! `dovetail explain nodepool`

use std::collections::BTreeSet;
use std::fmt;

use dovetail_model::{
    Budget, BudgetSize, Cluster, InstanceType, Labels, Name, Pool, PoolProblem, PoolRequirement, counted,
};
use dovetail_model::{Requirement, Resources, SignedDuration, format_duration, format_quantity, keys};
use dovetail_planner::Options;
use dovetail_solver::pool_types;
use serde::Serialize;

use super::ExplainContext;
use super::expiry_and_repair::{Expiry, Repair};
use super::pool_controls::PoolControls;
use crate::output::{percent, quantities, table};
use crate::plan::replacing::OutdatedNodes;
use crate::plan::under_way::MovesUnderWay;

const TYPES_SHOWN: usize = 20;
const UNHEALTHY_SHOWN: usize = 3;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    node_pool: &'a str,
    /// Why the pool launches nothing.
    problem: Option<String>,
    #[serde(flatten)]
    pool_controls: PoolControls,
    /// The moves that have a source or a replacement in the pool.
    moves_under_way: MovesUnderWay,
    outdated_nodes: OutdatedNodes,
    next_expiry: Option<Expiry>,
    unhealthy_nodes: Vec<Repair>,
    settings: Vec<Setting>,
    usage: Vec<Usage>,
    /// Cheapest first.
    instance_types: Vec<Type<'a>>,
    /// The types that match too, but have no known price.
    unpriced_instance_types: Vec<&'a str>,
    instance_types_of_class: usize,
}

#[derive(Debug, Serialize)]
struct Setting {
    field: String,
    value: String,
    default: bool,
}

#[derive(Debug, Serialize)]
struct Usage {
    resource: String,
    used: String,
    limit: Option<String>,
    #[serde(skip)]
    share: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Type<'a> {
    name: &'a str,
    #[serde(serialize_with = "quantities")]
    allocatable: &'a Resources,
    /// The offerings that the pool allows. The price is that of the cheapest.
    offerings: usize,
    price_per_hour: f64,
}

impl<'a> Report<'a> {
    pub(super) fn new(context: &ExplainContext<'a>, pool: &'a Pool, options: &Options) -> Self {
        let (cluster, name) = (context.cluster, &pool.meta.name);
        let machines = || cluster.machines().filter(|machine| machine.pool() == Some(name));
        let mut disruptions = context.forecast.replacements();
        disruptions.outdated.retain(|each| cluster.machine(&each.machine).is_some_and(|it| it.pool() == Some(name)));
        let is_in_pool = |claim: &Name| cluster.claims().get(claim).is_some_and(|claim| claim.pool() == Some(name));
        let under_way = context.forecast.moves_under_way().iter();
        let under_way = under_way.filter(|each| each.sources.iter().chain(&each.replacements).any(is_in_pool));
        let labels = pool.template.labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
        let rules: Vec<_> =
            pool.template.requirements.iter().map(|each| each.requirement.clone()).chain(labels).collect();
        let matching = matching_types(cluster, pool, options).into_iter().map(|each| Type::new(each, pool, &rules));
        let (mut types, unpriced): (Vec<_>, Vec<_>) = matching.partition(|each| each.offerings > 0);
        types.sort_by(|a, b| a.price_per_hour.total_cmp(&b.price_per_hour));
        Self {
            node_pool: &pool.meta.name,
            problem: cluster.catalog_for(pool).err().filter(|it| *it != PoolProblem::Static).map(|it| it.to_string()),
            pool_controls: PoolControls::new(context, pool),
            moves_under_way: MovesUnderWay::new(cluster, under_way),
            outdated_nodes: OutdatedNodes::new(cluster, &disruptions, None),
            next_expiry: machines().filter_map(|machine| Expiry::of(context, &machine)).min_by_key(|it| it.deadline),
            unhealthy_nodes: machines().filter_map(|machine| Repair::of(context, &machine)).collect(),
            settings: settings(pool),
            usage: usage(cluster, pool),
            instance_types: types,
            unpriced_instance_types: unpriced.iter().map(|each| each.name).collect(),
            instance_types_of_class: cluster.catalogs.get(&pool.meta.name).map_or(0, |catalog| catalog.types().len()),
        }
    }
}

/// A static pool launches nothing for pods, so it is asked as if it had no `replicas`. Its types are the same.
fn matching_types<'a>(cluster: &'a Cluster, pool: &Pool, options: &Options) -> Vec<&'a InstanceType> {
    let mut dynamic = cluster.clone();
    dynamic.pools.values_mut().for_each(|pool| pool.replicas = None);
    let own = |each: &InstanceType| cluster.catalogs.get(&pool.meta.name)?.instance_type(&each.name);
    pool_types(&dynamic, pool, options).into_iter().filter_map(own).collect()
}

impl<'a> Type<'a> {
    fn new(instance_type: &'a InstanceType, pool: &Pool, rules: &[Requirement]) -> Self {
        let allowed = instance_type.offerings.iter().filter(|offering| {
            let layers = [&*offering.labels, &instance_type.labels];
            let is_decided = |rule: &&Requirement| {
                layers.iter().any(|each| each.contains_key(pool.provider_labels().stable(&rule.key)))
            };
            !offering.awaits_price
                && pool.provider_labels().is_on_sale_to(&offering.labels, rules)
                && rules.iter().filter(is_decided).all(|rule| rule.matches(&pool.provider_labels().expected(&layers)))
        });
        let prices: Vec<_> = allowed.map(|offering| offering.price).collect();
        Self {
            name: &instance_type.name,
            allocatable: &instance_type.allocatable,
            offerings: prices.len(),
            price_per_hour: prices.into_iter().min().unwrap_or_default().per_hour(),
        }
    }
}

fn settings(pool: &Pool) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut add = |field: &str, value: String| {
        let field = format!("spec.{field}");
        settings.push(Setting { default: pool.defaulted.iter().any(|each| *each == field), field, value });
    };
    let duration = |duration: Option<SignedDuration>, absent: &str| duration.map_or(absent.to_owned(), format_duration);
    let (template, disruption) = (&pool.template, &pool.disruption);

    add("weight", pool.weight.to_string());
    let limits =
        pool.limits.iter().map(|(resource, limit)| format!("{resource}={}", format_quantity(resource, *limit)));
    add("limits", listed(limits));
    pool.replicas.into_iter().for_each(|replicas| add("replicas", replicas.to_string()));
    add("template.metadata.labels", pairs(&template.labels));
    add("template.metadata.annotations", pairs(&template.annotations));
    add("template.spec.nodeClassRef", format!("{} {}", template.class.kind, template.class.name));
    for (index, requirement) in template.requirements.iter().enumerate() {
        add(&format!("template.spec.requirements[{index}]"), describe_requirement(requirement));
    }
    add("template.spec.taints", listed(&template.taints));
    add("template.spec.startupTaints", listed(&template.startup_taints));
    add("template.spec.expireAfter", duration(template.expire_after, "Never"));
    add("template.spec.terminationGracePeriod", duration(template.termination_grace_period, "none"));
    add("disruption.consolidationPolicy", format!("{:?}", disruption.policy));
    add("disruption.consolidateAfter", duration(disruption.consolidate_after, "Never"));
    if disruption.budgets.is_empty() {
        add("disruption.budgets", "none".to_owned());
    }
    for (index, budget) in disruption.budgets.iter().enumerate() {
        add(&format!("disruption.budgets[{index}].nodes"), describe_budget(budget));
    }
    settings
}

fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

fn pairs(labels: &Labels) -> String {
    listed(labels.iter().map(|(key, value)| format!("{key}={value}")))
}

/// Lists every value, whereas messages show only the first few.
fn describe_requirement(PoolRequirement { requirement, min_values }: &PoolRequirement) -> String {
    let values =
        if requirement.values.is_empty() { String::new() } else { format!(" [{}]", requirement.values.join(", ")) };
    let min_values = min_values.map(|count| format!(", minValues {count}")).unwrap_or_default();
    format!("{} {}{values}{min_values}", requirement.key, requirement.operator.as_str())
}

fn describe_budget(Budget { size, reasons, window }: &Budget) -> String {
    let size = match size {
        BudgetSize::Nodes(count) => count.to_string(),
        BudgetSize::Percent(percent) => format!("{percent}%"),
    };
    let reasons =
        reasons.iter().map(|reasons| format!("when {}", listed(reasons.iter().map(|each| format!("{each:?}")))));
    let window =
        window.iter().map(|(schedule, length)| format!("for {} from {schedule:?} UTC", format_duration(*length)));
    listed([size].into_iter().chain(reasons).chain(window))
}

fn usage(cluster: &Cluster, pool: &Pool) -> Vec<Usage> {
    let used = cluster.pool_usage().remove(&pool.meta.name).unwrap_or_default();
    let limited = pool.limits.keys().map(|resource| resource.as_str());
    let resources: BTreeSet<_> = [keys::CPU, keys::MEMORY, keys::NODES].into_iter().chain(limited).collect();
    let usage = resources.into_iter().map(|resource| {
        let limit = pool.limits.get(resource).copied();
        Usage {
            resource: resource.to_owned(),
            used: format_quantity(resource, used.get(resource)),
            limit: limit.map(|limit| format_quantity(resource, limit)),
            share: percent(used.get(resource), limit.unwrap_or_default()),
        }
    });
    usage.collect()
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, types) = (self.node_pool, &self.instance_types);
        let offered = counted(self.instance_types_of_class, "instance type");
        match &self.problem {
            Some(problem) => writeln!(f, "NodePool {name} launches nothing: {problem}.")?,
            None => writeln!(f, "NodePool {name} matches {} of its class's {offered}.", types.len())?,
        }
        write!(f, "{}{}{}", self.pool_controls, self.moves_under_way, self.outdated_nodes)?;
        self.next_expiry.iter().try_for_each(|expiry| write!(f, "\nThe first to expire: {expiry}"))?;
        self.unhealthy_nodes.iter().take(UNHEALTHY_SHOWN).try_for_each(|repair| write!(f, "\n{repair}"))?;
        if self.unhealthy_nodes.len() > UNHEALTHY_SHOWN {
            writeln!(f, "… and {} more, which -o json lists.", self.unhealthy_nodes.len() - UNHEALTHY_SHOWN)?;
        }
        let settings = self.settings.iter().map(|Setting { field, value, default }| {
            [field.clone(), format!("{value}{}", if *default { " (default)" } else { "" })]
        });
        writeln!(f, "\n{}", table(["SETTING", "VALUE"], settings))?;
        let usage = self.usage.iter().map(|Usage { resource, used, limit, share }| {
            [resource, used, limit.as_deref().unwrap_or("none"), share].map(str::to_owned)
        });
        writeln!(f, "\n{}", table(["RESOURCE", ">USED", ">LIMIT", ">SHARE"], usage))?;
        if !types.is_empty() {
            let headings = ["TYPE", ">CPUS", ">MEMORY", ">PODS", ">OFFERINGS", ">FROM $/HOUR"];
            writeln!(f, "\n{}", table(headings, types.iter().take(TYPES_SHOWN).map(Type::row)))?;
        }
        if types.len() > TYPES_SHOWN {
            writeln!(f, "… and {} more, which -o json lists.", types.len() - TYPES_SHOWN)?;
        }
        if let [first, ..] = self.unpriced_instance_types[..] {
            let more = counted(self.unpriced_instance_types.len(), "more type");
            writeln!(f, "\nIt would match {more}, such as {first}, if a NodeOverlay set a price: none is known.")?;
        }
        Ok(())
    }
}

impl Type<'_> {
    fn row(&self) -> [String; 6] {
        [
            self.name.to_owned(),
            (self.allocatable.cpu as f64 / 1000.0).to_string(),
            format!("{}Mi", self.allocatable.memory >> 20),
            self.allocatable.pods.to_string(),
            self.offerings.to_string(),
            format!("{:.4}", self.price_per_hour),
        ]
    }
}
