//! The report: one HTML page with no script, and nothing to fetch.

mod chart;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use chart::{Chart, Shape};
use dovetail_model::Name;
use dovetail_sim::{History, Sample};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::summary::{HEADINGS, Summary, seconds_of, span};

const NAMED_TYPES: usize = 7;
/// The limit for each run. More would make the page slow to open.
const MOST_DECISIONS: usize = 20_000;
const MOST_OUTAGES: usize = 200;
const GIB: f64 = (1 << 30) as f64;

pub(super) fn render(summary: &Summary<'_>, runs: &[(String, History)], assumptions: &[String]) -> Result<String> {
    let sections = runs.iter().map(|(name, history)| section(name, history)).collect::<Result<Vec<_>>>()?;
    let costs = runs.iter().map(|(name, history)| (name.as_str(), series(history, |it| it.cost.per_hour()))).collect();
    let comparison = Chart { title: "Cost of each run, $ an hour", shape: Shape::Lines, series: costs };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (summary.scenario) " · Dovetail" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (summary.scenario) }
                p.quiet { "Simulated by Dovetail: " (summary.title()) }
                table.summary {
                    tr { @for heading in HEADINGS { th { (heading.trim_start_matches('>')) } } }
                    @for row in summary.rows() { tr { @for cell in row { td { (cell) } } } }
                }
                p.quiet { @for note in summary.notes() { (note) " " } }
                @if runs.len() > 1 { div.charts { (comparison.draw(&runs[0].1.samples)?) } }
                @for section in sections { (section) }
                footer.quiet {
                    p { "The lower bound is what the pods' CPU and memory would cost if machines came in fractions, \
                         with no daemons and no rules." }
                    @for assumption in assumptions { p { (assumption) } }
                }
            }
        }
    };
    Ok(page.into_string())
}

fn section(name: &str, history: &History) -> Result<Markup> {
    let of = |value: fn(&Sample) -> f64| series(history, value);
    let cost =
        vec![("Cost", of(|it| it.cost.per_hour())), ("Lower bound for the demand", of(|it| it.lower_bound.per_hour()))];
    let demand = vec![
        ("CPUs", of(|it| it.demand.cpu as f64 / 1000.0)),
        ("GiB of memory", of(|it| it.demand.memory as f64 / GIB)),
    ];
    let charts = [
        Chart { title: "Cost, $ an hour", shape: Shape::Lines, series: cost },
        Chart { title: "Demand", shape: Shape::Lines, series: demand },
        Chart { title: "Nodes by type", shape: Shape::Stack, series: nodes_by_type(history) },
        Chart {
            title: "Evictions",
            shape: Shape::Stack,
            series: vec![("Since the last sample", of(|it| it.evictions as f64))],
        },
        Chart {
            title: "Pending pods",
            shape: Shape::Stack,
            series: vec![("Most since the last sample", of(|it| it.pending_pods as f64))],
        },
    ];
    let shown = &history.decisions[..history.decisions.len().min(MOST_DECISIONS)];
    let day = |time: dovetail_model::Timestamp| time.strftime("%A %Y-%m-%d").to_string();
    Ok(html! {
        section {
            h2 { (name) }
            div.charts { @for chart in charts { (chart.draw(&history.samples)?) } }
            @if !history.outages.is_empty() { (outages(history)) }
            h3 { "Decisions" }
            @for decisions in shown.chunk_by(|a, b| day(a.time) == day(b.time)) {
                details {
                    summary { (day(decisions[0].time)) span.quiet { " " (decisions.len()) } }
                    table.decisions {
                        @for it in decisions { tr { td { (it.time.strftime("%H:%M:%S")) } td { (it.object) } td { (it.text) } } }
                    }
                }
            }
            @if shown.len() < history.decisions.len() {
                p.quiet { "Only the first " (shown.len()) " of " (history.decisions.len()) " are listed." }
            }
        }
    })
}

/// The longest comes first.
fn outages(history: &History) -> Markup {
    let mut shown: Vec<_> = history.outages.iter().collect();
    shown.sort_by_key(|outage| Reverse(outage.duration));
    shown.truncate(MOST_OUTAGES);
    html! {
        h3 { "Outages" }
        table.summary {
            tr { @for heading in ["WORKLOAD", "FROM", "NO READY POD FOR", "CAUSE"] { th { (heading) } } }
            @for it in &shown {
                tr {
                    td { (it.workload) }
                    td { (it.start.strftime("%a %Y-%m-%d %H:%M:%S")) }
                    td { (span(seconds_of(it))) }
                    td { (it.cause) }
                }
            }
        }
        @if shown.len() < history.outages.len() {
            p.quiet { "Only the longest " (shown.len()) " of " (history.outages.len()) " are listed." }
        }
    }
}

fn series(history: &History, value: impl Fn(&Sample) -> f64) -> Vec<f64> {
    history.samples.iter().map(value).collect()
}

/// The most used type comes first.
fn nodes_by_type(history: &History) -> Vec<(&str, Vec<f64>)> {
    let mut totals = BTreeMap::<&Name, usize>::new();
    history.samples.iter().flat_map(|it| &it.nodes).for_each(|(name, count)| *totals.entry(name).or_default() += count);
    let mut named: Vec<_> = totals.keys().copied().collect();
    named.sort_by_key(|name| Reverse(totals[name]));
    let others = named.split_off(named.len().min(NAMED_TYPES));
    let count = |names: &[&Name]| {
        series(history, |it| names.iter().filter_map(|name| it.nodes.get(*name)).sum::<usize>() as f64)
    };
    let rest = (!others.is_empty()).then(|| ("Others", count(&others)));
    named.into_iter().map(|name| (name.as_str(), count(&[name]))).chain(rest).collect()
}
