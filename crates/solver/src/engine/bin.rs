use std::cell::OnceCell;
use std::collections::BTreeSet;

use dovetail_model::{Attachment, Machine};

use crate::problem::Problem;
use crate::supply::TemplateOffering;
use crate::topology::Position;
use crate::vector::Vector;

/// A bin is anything that can hold pods: an existing machine or a planned node.
pub(crate) struct Bin<'p> {
    pub(crate) kind: BinKind<'p>,
    pub(crate) position: Position,
    pub(crate) free: Vector,
    /// The groups placed here by this solve, with how many pods of each.
    pub(crate) contents: Vec<(usize, u32)>,
    pub(crate) is_vacated: bool,
}

pub(crate) enum BinKind<'p> {
    Existing {
        machine: Machine<'p>,
        takes_pods: bool,
        /// The volumes of the pods that the machine held before this solve. They are listed lazily, since few solves
        /// need them.
        attached: OnceCell<BTreeSet<Attachment<'p>>>,
    },
    New(Purchase),
}

/// What to launch for one new node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Purchase {
    pub(crate) template: usize,
    /// Indexes into the template's offerings. The plan counts on the first, and the launch may fall back to the rest.
    pub(crate) offerings: Vec<usize>,
}

impl Purchase {
    pub(crate) fn offering<'p>(&self, problem: &'p Problem<'p>) -> &'p TemplateOffering<'p> {
        &problem.supply.templates[self.template].offerings[self.offerings[0]]
    }
}

impl<'p> Bin<'p> {
    pub(super) fn bought(problem: &'p Problem<'p>, purchase: Purchase) -> Self {
        let (template, offering) = (&problem.supply.templates[purchase.template], purchase.offering(problem));
        let layers = template.layers(offering);
        let scopes = problem.topology.scopes.iter().enumerate();
        let scopes =
            scopes.filter(|(_, scope)| scope.includes(None, &template.provider.expected(&layers), template.taints));
        let position = Position {
            location: template.location,
            scopes: scopes.map(|(index, _)| index).collect(),
            ..Position::default()
        };
        Self {
            kind: BinKind::New(purchase),
            position,
            free: offering.room.clone(),
            contents: Vec::new(),
            is_vacated: false,
        }
    }

    /// Returns `None` for an existing machine, and for a new node that has been vacated.
    pub(crate) fn purchase(&self) -> Option<&Purchase> {
        if let BinKind::New(purchase) = &self.kind { Some(purchase).filter(|_| !self.is_vacated) } else { None }
    }

    pub(crate) fn takes_pods(&self) -> bool {
        !self.is_vacated && !matches!(self.kind, BinKind::Existing { takes_pods: false, .. })
    }

    pub(crate) fn machine(&self) -> Option<&Machine<'p>> {
        if let BinKind::Existing { machine, .. } = &self.kind { Some(machine) } else { None }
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
