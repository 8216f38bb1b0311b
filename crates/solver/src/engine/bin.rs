use std::cell::OnceCell;
use std::collections::BTreeSet;

use dovetail_model::{Attachment, ExpectedLabels, Machine};

use crate::problem::Problem;
use crate::supply::Slot;
use crate::topology::Position;
use crate::vector::Vector;

/// A machine that exists or is planned.
pub(crate) struct Bin<'p> {
    pub(crate) site: Site<'p>,
    pub(crate) position: Position,
    pub(crate) free: Vector,
    /// The groups placed here by this solve, with how many pods of each.
    pub(crate) contents: Vec<(usize, u32)>,
    pub(crate) is_vacated: bool,
}

pub(crate) enum Site<'p> {
    Existing {
        machine: Machine<'p>,
        takes_pods: bool,
        /// The volumes of the pods that it held before this solve. Few solves ask.
        attached: OnceCell<BTreeSet<Attachment<'p>>>,
    },
    New(Purchase),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Purchase {
    pub(crate) lane: usize,
    /// The slot that the plan counts on, then those that the launch may fall back to.
    pub(crate) slots: Vec<usize>,
}

impl Purchase {
    pub(crate) fn slot<'p>(&self, problem: &'p Problem<'p>) -> &'p Slot<'p> {
        &problem.supply.lanes[self.lane].slots[self.slots[0]]
    }
}

impl<'p> Bin<'p> {
    pub(super) fn bought(problem: &'p Problem<'p>, purchase: Purchase) -> Self {
        let (lane, slot) = (&problem.supply.lanes[purchase.lane], purchase.slot(problem));
        let layers = lane.layers(slot);
        let scopes = problem.topology.scopes.iter().enumerate();
        let scopes = scopes.filter(|(_, scope)| scope.includes(None, &ExpectedLabels(&layers), lane.taints));
        let position =
            Position { locale: lane.locale, scopes: scopes.map(|(index, _)| index).collect(), ..Position::default() };
        Self { site: Site::New(purchase), position, free: slot.room.clone(), contents: Vec::new(), is_vacated: false }
    }

    /// `None` for a machine that exists, and for a node that was given back.
    pub(crate) fn purchase(&self) -> Option<&Purchase> {
        if let Site::New(purchase) = &self.site { Some(purchase).filter(|_| !self.is_vacated) } else { None }
    }

    pub(crate) fn takes_pods(&self) -> bool {
        !self.is_vacated && !matches!(self.site, Site::Existing { takes_pods: false, .. })
    }

    pub(crate) fn machine(&self) -> Option<&Machine<'p>> {
        if let Site::Existing { machine, .. } = &self.site { Some(machine) } else { None }
    }

    pub(super) fn add(&mut self, group: usize, size: &Vector, pods: i32) {
        self.free.add(size, -i64::from(pods));
        let index = self.contents.iter().rposition(|(held, _)| *held == group).unwrap_or_else(|| {
            self.contents.push((group, 0));
            self.contents.len() - 1
        });
        match self.contents[index].1.saturating_add_signed(pods) {
            0 => drop(self.contents.remove(index)),
            held => self.contents[index].1 = held,
        }
    }
}
