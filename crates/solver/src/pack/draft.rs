use super::demand::Item;
use crate::engine::Bin;
use crate::topology::HostCounts;
use crate::vector::Vector;

/// A node that the packer proposes, and that the engine has not checked yet.
#[derive(Debug, Clone)]
pub(super) struct DraftNode {
    pub(super) template: usize,
    pub(super) offering: usize,
    /// Dollars per hour.
    pub(super) price: f64,
    pub(super) load: Load,
}

/// What the packer has put on a node, and what room that leaves.
#[derive(Debug, Clone)]
pub(super) struct Load {
    pub(super) free: Vector,
    pub(super) host: HostCounts,
    /// Items, each with a number of pods.
    pub(super) items: Vec<(usize, u32)>,
}

impl Load {
    pub(super) fn empty(room: &Vector) -> Self {
        Self { free: room.clone(), host: HostCounts::default(), items: Vec::new() }
    }

    pub(super) fn of_bin(bin: &Bin<'_>) -> Self {
        Self { free: bin.free.clone(), host: bin.position.host.clone(), items: Vec::new() }
    }

    /// How many more of the item's pods fit.
    #[inline]
    pub(super) fn room_for(&self, item: &Item<'_>) -> u32 {
        match item.size.copies_in(&self.free) {
            0 => 0,
            copies => copies.min(self.headroom(item)),
        }
    }

    /// How many more of the item's pods the rules per host allow, whatever room is free.
    #[inline]
    pub(super) fn headroom(&self, item: &Item<'_>) -> u32 {
        if item.host.max_counts.is_empty() { u32::MAX } else { self.host.headroom(item.host) }
    }

    /// Adds pods of `item`, whose index is `index`, or with a negative number takes them off.
    pub(super) fn add(&mut self, index: usize, item: &Item<'_>, pods: i32) {
        self.free.add(item.size, -i64::from(pods));
        for counter in &item.host.counted_in {
            self.host.add(*counter, pods);
        }
        match self.items.iter().rposition(|(held, _)| *held == index) {
            None => self.items.push((index, pods.unsigned_abs())),
            Some(held) => match self.items[held].1.saturating_add_signed(pods) {
                0 => drop(self.items.remove(held)),
                left => self.items[held].1 = left,
            },
        }
    }
}
