//! Draws a view. Only the rows on the screen are formatted, so a frame costs about the same at any size of cluster.

use ratatui::prelude::*;
use ratatui::widgets::{Cell, Paragraph, Row, Table, TableState, Tabs, Wrap};

use super::dashboard::{NodeRow, PodRow, State};
use super::view::{Order, Tab, View};

/// Below this width, the tab of nodes leaves out the pool and the count of pods.
const WIDE: u16 = 110;
const BAR: usize = 5;
/// Lines for halted rollouts must leave room for the list.
const MOST_HALTS: usize = 3;

pub(super) fn draw(frame: &mut Frame<'_>, view: &mut View) {
    let halts = view.dashboard.as_ref().map_or(0, |dashboard| dashboard.halts.len().min(MOST_HALTS));
    let lines =
        [Constraint::Length(1 + halts as u16), Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)];
    let [headline, tabs, body, help] = Layout::vertical(lines).areas(frame.area());
    view.page = usize::from(body.height.saturating_sub(1)).max(1);
    let Some(dashboard) = &view.dashboard else {
        return frame.render_widget("Reading the cluster... (q quits)", headline);
    };
    let halts = dashboard.halts.iter().map(|halt| Line::from(halt.as_str().red()));
    let header = std::iter::once(Line::from(dashboard.headline(view.saving))).chain(halts);
    frame.render_widget(Text::from_iter(header).bold(), headline);
    let counts =
        [("Nodes", dashboard.nodes.len()), ("Pending", dashboard.pending.len()), ("Moving", dashboard.moves().count())];
    let titles = counts.map(|(title, count)| format!(" {title} {count} "));
    frame.render_widget(Tabs::new(titles).select(view.tab as usize).divider("").padding("", ""), tabs);
    if view.is_stale {
        frame.render_widget(Line::from("Out of date: reconnecting".red().bold()).right_aligned(), tabs);
    }
    if let Some(explanation) = &mut view.explanation {
        let text = explanation.text.as_deref().unwrap_or("Working it out...");
        explanation.scroll = explanation.scroll.min(text.lines().count().saturating_sub(1));
        let lines: Vec<_> = text.lines().skip(explanation.scroll).take(body.height.into()).map(Line::from).collect();
        frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }), body);
        return frame.render_widget("↑↓ scroll  Esc back".dim(), help);
    }
    let count = counts[view.tab as usize].1;
    view.selected = view.selected.min(count.saturating_sub(1));
    view.offset = view
        .offset
        .min(count.saturating_sub(view.page))
        .clamp((view.selected + 1).saturating_sub(view.page), view.selected);
    let shown = view.offset..count.min(view.offset + view.page);
    let table = match view.tab {
        Tab::Nodes => nodes(&view.nodes()[shown], body.width >= WIDE),
        Tab::Pending => pending(&dashboard.pending[shown], dashboard.now),
        Tab::Moves => moves(&view.nodes()[shown]),
    };
    let mut state = TableState::new().with_selected(view.selected - view.offset);
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), body, &mut state);
    let order = match view.order {
        Order::Name => "name",
        Order::Price => "price",
        Order::Emptiest => "emptiest",
    };
    frame.render_widget(format!("↑↓ move  Enter explain  Tab next list  s sort: {order}  q quit").dim(), help);
}

fn nodes(nodes: &[&NodeRow], is_wide: bool) -> Table<'static> {
    let rows = nodes.iter().map(|node| {
        let filled = (node.fullness * BAR as f64).round() as usize;
        let bar = format!("{}{} {:>4}", "■".repeat(filled), "·".repeat(BAR - filled), node.fullness_text());
        let colour = if node.fullness < 0.5 { Color::Yellow } else { Color::Green };
        let is_spot = node.capacity_type == "spot";
        let mut cells = vec![
            Span::raw(short_name(node, is_wide)),
            Span::raw(node.instance_type.to_string()),
            Span::raw(node.zone.to_string()),
            Span::raw(format!("{:>6}{}", node.price_text(), if is_spot && !is_wide { "s" } else { "" })),
            bar.fg(colour),
            state(node),
        ];
        if is_wide {
            cells.extend(
                [node.capacity_type.to_string(), format!("{:>4}", node.pods), node.pool.to_string()].map(Span::raw),
            );
        }
        cells
    });
    let headings = ["NAME", "TYPE", "ZONE", "$/HOUR", "FULL", "STATE", "CAPACITY", "PODS", "POOL"];
    table(&headings[..if is_wide { 9 } else { 6 }], rows.collect())
}

fn moves(nodes: &[&NodeRow]) -> Table<'static> {
    let rows = nodes.iter().map(|node| {
        let facts = [
            node.why_moving.clone().unwrap_or_default(),
            node.instance_type.to_string(),
            node.price_text(),
            node.pods.to_string(),
        ];
        [Span::raw(short_name(node, false)), state(node)].into_iter().chain(facts.map(Span::raw)).collect()
    });
    table(&["NAME", "STATE", "WHY", "TYPE", "$/HOUR", "PODS"], rows.collect())
}

fn pending(pods: &[PodRow], now: dovetail_model::Timestamp) -> Table<'static> {
    let rows = pods.iter().map(|pod| {
        let waited = match now.duration_since(pod.created).as_secs().max(0) {
            _ if pod.created == Default::default() => "-".into(),
            seconds @ ..120 => format!("{seconds}s"),
            seconds @ ..7200 => format!("{}m", seconds / 60),
            seconds => format!("{}h", seconds / 3600),
        };
        [pod.id.to_string(), waited, pod.cpu.clone(), pod.memory.clone()].map(Span::raw).into()
    });
    table(&["POD", "WAITING", "CPU", "MEMORY"], rows.collect())
}

/// Each column is as wide as its cells, and the first shrinks if they do not all fit.
fn table(headings: &[&'static str], rows: Vec<Vec<Span<'static>>>) -> Table<'static> {
    let widths = headings.iter().enumerate().map(|(index, heading)| {
        let width = rows.iter().map(|row| row[index].width()).fold(heading.len(), usize::max).min(200) as u16;
        if index == 0 { Constraint::Max(width + 1) } else { Constraint::Length(width + 1) }
    });
    let widths: Vec<_> = widths.collect();
    let rows = rows.into_iter().map(|cells| Row::new(cells.into_iter().map(Cell::from)));
    Table::new(rows, widths).header(Row::new(headings.to_vec()).bold())
}

/// On a narrow screen an EC2 node's name loses its domain, which all nodes share.
fn short_name(node: &NodeRow, is_wide: bool) -> String {
    let is_short = !is_wide && node.name.ends_with(".internal");
    node.name.split('.').next().filter(|_| is_short).unwrap_or(&node.name).to_owned()
}

fn state(node: &NodeRow) -> Span<'static> {
    let name = node.state.as_str();
    match node.state {
        State::Ready => Span::raw(name),
        State::NotReady => name.red(),
        _ => name.cyan(),
    }
}
