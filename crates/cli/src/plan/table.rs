//! A plan, for a person. It stays about a screen long however large the plan is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::{Price, Resources, counted};

use super::report::Report;
use super::targets::NewNode;
use crate::output::{percent, table};

pub(super) const MAX_ROWS: usize = 25;

type Group<'a> = Vec<&'a NewNode<'a>>;

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_fleet = self.fleets.today.nodes > 0;
        if has_fleet {
            write!(f, "{}{}{}{}", self.fleets, self.moves_under_way, self.replacing, self.repacking)?;
            write!(f, "{}{}", self.special_pods, self.kept)?;
        }
        self.write_pending(f, has_fleet)
    }
}

impl Report<'_> {
    pub(super) fn write_pending(&self, f: &mut fmt::Formatter<'_>, follows_fleet: bool) -> fmt::Result {
        self.write_new_nodes(f, follows_fleet)?;
        for (pool, why) in self.shortfalls {
            writeln!(f, "\nNodePool {pool} stays short of its replicas: {why}.")?;
        }
        self.write_existing_nodes(f)?;
        self.write_unplaced(f)?;
        if !self.waiting.is_empty() {
            writeln!(f, "\nWaiting for a scheduling gate or a preemption: {}.", counted(self.waiting.len(), "pod"))?;
        }
        Ok(())
    }

    fn write_new_nodes(&self, f: &mut fmt::Formatter<'_>, follows_fleet: bool) -> fmt::Result {
        let launches_none = self.nodes_for_pending().is_empty();
        let is_idle = launches_none && self.hosts_of_pending.is_empty() && self.unplaced.is_empty();
        match follows_fleet {
            true if is_idle => return Ok(()),
            true if self.launches_replicas => writeln!(f, "\nFor static pools and pending pods:")?,
            true => writeln!(f, "\nFor pending pods:")?,
            false => {}
        }
        if launches_none {
            return f.write_str(match (is_idle, self.leaves_objects_out) {
                (true, true) => "Launch no nodes for what was read. What was left out may need some.\n",
                (true, false) => "Launch no nodes: no pod needs one.\n",
                (false, _) => "Launch no nodes.\n",
            });
        }
        let nodes = counted(self.nodes_for_pending().len(), "node");
        let pods = counted(self.nodes_for_pending().iter().map(|node| node.pods.len()).sum(), "pod");
        let all = self.nodes_for_pending().iter().collect();
        let (hour, month) = (price(&all).per_hour(), price(&all).per_month());
        writeln!(f, "Launch {nodes} for {pods}, at ${hour:.4} an hour or ${month:.2} a month.\n")?;

        let mut total = row(&all);
        total[..4].fill(String::new());
        total[0].push_str("total");
        let headings =
            ["POOL", "TYPE", "ZONE", "CAPACITY", ">NODES", ">PODS", ">CPU", ">MEMORY", ">$/HOUR", ">$/MONTH"];
        writeln!(f, "{}", table(headings, groups(self.nodes_for_pending()).iter().map(row).chain([total])))?;
        if self.fleets.afterwards.has_policy && !follows_fleet {
            writeln!(f, "\nThose are the instances' prices. The whole bill is {}.", self.fleets.afterwards.bill())?;
        }
        Ok(())
    }

    fn write_existing_nodes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.hosts_of_pending.is_empty() {
            return Ok(());
        }
        let pods = counted(self.hosts_of_pending.iter().map(|node| node.pods.len()).sum(), "pod");
        writeln!(f, "\nPlace {pods} on {}.\n", counted(self.hosts_of_pending.len(), "existing node"))?;
        let rows = self.hosts_of_pending.iter().take(MAX_ROWS).map(|node| {
            const NAMED: usize = 3;
            let names: Vec<_> = node.pods.iter().take(NAMED).map(|pod| pod.0.to_string()).collect();
            let more = if node.pods.len() > NAMED { ", …" } else { "" };
            [node.name.to_string(), node.pods.len().to_string(), format!("{}{more}", names.join(", "))]
        });
        writeln!(f, "{}", table(["NODE", ">PODS", "NAMES"], rows))?;
        write_remainder(f, self.hosts_of_pending.len())
    }

    fn write_unplaced(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut workloads: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for group in &self.unplaced {
            workloads.entry(&group.workload).or_default().push(group);
        }
        if !workloads.is_empty() {
            let pods = counted(self.unplaced.iter().map(|group| group.pods.len()).sum(), "pod");
            writeln!(f, "\n{pods} cannot be placed.")?;
        }
        for (workload, groups) in workloads.iter().take(MAX_ROWS) {
            const REASONS: usize = 2;
            writeln!(f, "\n{workload} ({})", counted(groups.iter().map(|group| group.pods.len()).sum(), "pod"))?;
            groups.iter().take(REASONS).flat_map(|group| &group.causes).try_for_each(|cause| write!(f, "{cause}"))?;
            if groups.len() > REASONS {
                writeln!(f, "  and {}", counted(groups.len() - REASONS, "more reason"))?;
            }
        }
        write_remainder(f, workloads.len())
    }
}

pub(super) fn write_remainder(f: &mut fmt::Formatter<'_>, count: usize) -> fmt::Result {
    if count > MAX_ROWS { writeln!(f, "\n… and {} more, which -o json lists.", count - MAX_ROWS) } else { Ok(()) }
}

/// Nodes that are alike, the most expensive first. If that takes too many rows, zones are merged, and then the cheapest rows.
fn groups<'a>(nodes: &'a [NewNode<'a>]) -> Vec<Group<'a>> {
    let group = |by_zone: bool| {
        let mut groups: BTreeMap<_, Group<'a>> = BTreeMap::new();
        for node in nodes {
            let key = (node.pool, node.instance_type, node.capacity_type, by_zone.then_some(node.zone));
            groups.entry(key).or_default().push(node);
        }
        groups.into_values().collect::<Vec<_>>()
    };
    let mut groups = Some(group(true)).filter(|groups| groups.len() <= MAX_ROWS).unwrap_or_else(|| group(false));
    groups.sort_by_cached_key(|group| std::cmp::Reverse(price(group)));
    if groups.len() > MAX_ROWS {
        let rest = groups.split_off(MAX_ROWS - 1).concat();
        groups.push(rest);
    }
    groups
}

fn price(group: &Group<'_>) -> Price {
    group.iter().map(|node| Price::from_dollars(node.price_per_hour)).sum()
}

fn row<'a>(group: &Group<'a>) -> [String; 10] {
    let summary = |noun, value: fn(&NewNode<'a>) -> &'a str| {
        let values: BTreeSet<_> = group.iter().map(|node| value(node)).collect();
        if values.len() == 1 { values.into_iter().collect() } else { counted(values.len(), noun) }
    };
    let (mut requests, mut allocatable) = (Resources::default(), Resources::default());
    for node in group {
        requests += node.requests;
        allocatable += node.allocatable;
    }
    [
        summary("pool", |node| node.pool),
        summary("type", |node| node.instance_type),
        summary("zone", |node| node.zone),
        summary("kind", |node| node.capacity_type),
        group.len().to_string(),
        group.iter().map(|node| node.pods.len()).sum::<usize>().to_string(),
        percent(requests.cpu, allocatable.cpu),
        percent(requests.memory, allocatable.memory),
        format!("{:.4}", price(group).per_hour()),
        format!("{:.2}", price(group).per_month()),
    ]
}
