use std::fmt;
use std::ops::{AddAssign, SubAssign};

use crate::{Name, format_quantity, keys};

/// Amounts by resource name, in the units of [`parse_quantity`](crate::parse_quantity). Absent means zero.
///
/// Arithmetic saturates, since the API server accepts requests that no sum could hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub pods: i64,
    /// Sorted by name, with no zeros.
    others: Vec<(Name, i64)>,
}

impl Resources {
    pub fn new(cpu: i64, memory: i64, pods: i64) -> Self {
        Self { cpu, memory, pods, others: Vec::new() }
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            keys::CPU => self.cpu,
            keys::MEMORY => self.memory,
            keys::PODS => self.pods,
            _ => self.others.iter().find(|(other, _)| other == name).map_or(0, |(_, amount)| *amount),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            keys::CPU => self.cpu = amount,
            keys::MEMORY => self.memory = amount,
            keys::PODS => self.pods = amount,
            _ => match self.others.binary_search_by(|(other, _)| other.as_str().cmp(name)) {
                Ok(index) if amount == 0 => drop(self.others.remove(index)),
                Ok(index) => self.others[index].1 = amount,
                Err(_) if amount == 0 => {}
                Err(index) => self.others.insert(index, (name.into(), amount)),
            },
        }
    }

    /// Every amount that is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let common = [(keys::CPU, self.cpu), (keys::MEMORY, self.memory), (keys::PODS, self.pods)];
        let others = self.others.iter().map(|(name, amount)| (name.as_str(), *amount));
        common.into_iter().filter(|(_, amount)| *amount != 0).chain(others)
    }

    /// The first resource of which `self` asks for more than `room` has.
    pub fn exceeds(&self, room: &Self) -> Option<&str> {
        self.iter().find(|(name, amount)| *amount > room.get(name)).map(|(name, _)| name)
    }

    /// Raises each amount to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        for (name, amount) in &other.others {
            self.set(name, operation(self.get(name), *amount));
        }
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl<S: AsRef<str>> FromIterator<(S, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (S, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name.as_ref(), amount);
        }
        resources
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts: Vec<_> =
            self.iter().map(|(name, amount)| format!("{name}={}", format_quantity(name, amount))).collect();
        f.write_str(&amounts.join(", "))
    }
}
