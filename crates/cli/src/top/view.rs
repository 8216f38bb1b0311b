//! The state of the screen, and what each key does to it.

use std::cmp::Reverse;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;
use dovetail_model::Price;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::background::{Background, Subject, Update};
use super::dashboard::{Dashboard, NodeRow};
use super::screen;

const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Tab {
    #[default]
    Nodes,
    Pending,
    Moves,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Order {
    #[default]
    Name,
    Price,
    Emptiest,
}

pub(super) struct Explanation {
    subject: Subject,
    /// `None` until the explanation is ready.
    pub(super) text: Option<String>,
    pub(super) scroll: usize,
}

#[derive(Default)]
pub(super) struct View {
    pub(super) dashboard: Option<Box<Dashboard>>,
    pub(super) saving: Option<Price>,
    pub(super) is_stale: bool,
    pub(super) tab: Tab,
    pub(super) order: Order,
    pub(super) selected: usize,
    /// The first row on the screen, and how many fit.
    pub(super) offset: usize,
    pub(super) page: usize,
    pub(super) explanation: Option<Explanation>,
}

pub(super) fn run(background: &Background, updates: &Receiver<Update>) -> Result<()> {
    let mut terminal = ratatui::try_init()?;
    let mut view = View::default();
    let mut work = || loop {
        terminal.draw(|frame| screen::draw(frame, &mut view))?;
        let mut is_current = true;
        while is_current {
            for each in updates.try_iter() {
                view.apply(each)?;
                is_current = false;
            }
            // Keys that have piled up share one frame.
            while event::poll(if is_current { POLL } else { Duration::ZERO })? {
                is_current = false;
                let Event::Key(key) = event::read()? else { continue };
                let is_interrupt = key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c');
                if is_interrupt || key.is_press() && !view.press(key.code, background) {
                    return Ok(());
                }
            }
        }
    };
    let result = work();
    ratatui::try_restore()?;
    result
}

impl View {
    /// The rows of the current tab, if that is Nodes or Moving.
    pub(super) fn nodes(&self) -> Vec<&NodeRow> {
        let all = self.dashboard.iter().flat_map(|dashboard| &dashboard.nodes);
        all.filter(|node| self.tab == Tab::Nodes || node.why_moving.is_some()).collect()
    }

    fn subjects(&self) -> Vec<Subject> {
        match self.tab {
            Tab::Pending => {
                self.dashboard.iter().flat_map(|it| &it.pending).map(|it| Subject::Pod(it.id.clone())).collect()
            }
            _ => self.nodes().into_iter().map(|node| Subject::Machine(node.id.clone())).collect(),
        }
    }

    fn apply(&mut self, update: Update) -> Result<()> {
        match update {
            Update::Dashboard(dashboard) => {
                // The cursor stays on its row, wherever that goes.
                let selected = self.subjects().get(self.selected).cloned();
                (self.dashboard, self.is_stale) = (Some(dashboard), false);
                self.sort();
                self.selected =
                    self.subjects().iter().position(|it| Some(it) == selected.as_ref()).unwrap_or(self.selected);
            }
            Update::Saving(saving) => self.saving = Some(saving),
            Update::Explained(subject, text) => {
                if let Some(explanation) = self.explanation.as_mut().filter(|it| it.subject == subject) {
                    explanation.text = Some(text);
                }
            }
            Update::Disconnected => self.is_stale = true,
            Update::Failed(error) => return Err(error),
        }
        Ok(())
    }

    fn sort(&mut self) {
        let Some(dashboard) = &mut self.dashboard else { return };
        dashboard.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        match self.order {
            Order::Name => {}
            Order::Price => dashboard.nodes.sort_by_key(|node| Reverse(node.price)),
            Order::Emptiest => dashboard.nodes.sort_by(|a, b| a.fullness.total_cmp(&b.fullness)),
        }
    }

    /// Returns false to quit. A position may end up past the last row, and drawing corrects that.
    fn press(&mut self, key: KeyCode, background: &Background) -> bool {
        let is_explaining = self.explanation.is_some();
        let position = self.explanation.as_mut().map_or(&mut self.selected, |it| &mut it.scroll);
        match key {
            KeyCode::Up | KeyCode::Char('k') => *position = position.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => *position = position.saturating_add(1),
            KeyCode::PageUp => *position = position.saturating_sub(self.page),
            KeyCode::PageDown | KeyCode::Char(' ') => *position = position.saturating_add(self.page),
            KeyCode::Home | KeyCode::Char('g') => *position = 0,
            KeyCode::End | KeyCode::Char('G') => *position = usize::MAX,
            KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q') if is_explaining => self.explanation = None,
            _ if is_explaining => {}
            KeyCode::Char('q') => return false,
            KeyCode::Tab | KeyCode::Right => self.switch_tab([Tab::Pending, Tab::Moves, Tab::Nodes]),
            KeyCode::BackTab | KeyCode::Left => self.switch_tab([Tab::Moves, Tab::Nodes, Tab::Pending]),
            KeyCode::Char('s') => {
                (self.order, self.selected) = ([Order::Price, Order::Emptiest, Order::Name][self.order as usize], 0);
                self.sort();
            }
            KeyCode::Enter => {
                let subjects = self.subjects();
                if let Some((dashboard, subject)) =
                    self.dashboard.as_ref().zip(subjects.get(self.selected).or(subjects.last()))
                {
                    background.explain(dashboard, subject.clone());
                    self.explanation = Some(Explanation { subject: subject.clone(), text: None, scroll: 0 });
                }
            }
            _ => {}
        }
        true
    }

    fn switch_tab(&mut self, next: [Tab; 3]) {
        (self.tab, self.selected) = (next[self.tab as usize], 0);
    }
}
