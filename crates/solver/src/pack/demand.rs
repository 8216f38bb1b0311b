//! Once pinned, pods of different workloads are interchangeable if they have the same size and the same host rules.

use fixedbitset::FixedBitSet;

use super::pin::Pinning;
use crate::Interner;
use crate::problem::Problem;
use crate::topology::{HostCounts, HostTies};
use crate::vector::{CPU, MEMORY, Vector};

/// Interchangeable pods.
pub(super) struct Item<'p> {
    /// One of their groups.
    pub(super) group: usize,
    pub(super) region: usize,
    pub(super) size: &'p Vector,
    pub(super) host: &'p HostTies,
    pub(super) pods: u32,
    /// The most that one node may hold, room aside.
    pub(super) per_node: u32,
    /// Items of about the same size and shape share a bucket.
    pub(super) bucket: (u32, i32),
}

pub(super) struct Demand<'p> {
    /// By bucket, largest first.
    pub(super) items: Vec<Item<'p>>,
    /// Each lot's group and item.
    pub(super) lots: Vec<(usize, usize)>,
    /// As in [`Pinning`].
    pub(super) order: Vec<(usize, u32)>,
    regions: Interner<FixedBitSet>,
}

impl<'p> Demand<'p> {
    pub(super) fn new(problem: &'p Problem<'p>, pinning: Pinning) -> Self {
        let mut pods = vec![0; pinning.lots.len()];
        pinning.order.iter().for_each(|&(lot, count)| pods[lot] += count);
        let buckets: Vec<_> = pinning.lots.iter().map(|(group, _)| bucket(&problem.groups[*group].size)).collect();
        let mut by_bucket: Vec<_> = (0..pinning.lots.len()).collect();
        by_bucket.sort_by_key(|lot| std::cmp::Reverse(buckets[*lot]));

        let mut kinds = Interner::default();
        let (mut items, mut lots) = (Vec::<Item>::new(), vec![(0, 0); pinning.lots.len()]);
        for lot in by_bucket {
            let (group, region) = pinning.lots[lot];
            let (size, host) = (&problem.groups[group].size, &problem.topology.ties[group].host);
            let (item, is_new) =
                kinds.insert_full((size, host, region, problem.access_of[group], &problem.filters[group]));
            if is_new {
                let per_node = HostCounts::default().headroom(host);
                items.push(Item { group, region, size, host, pods: 0, per_node, bucket: buckets[lot] });
            }
            items[item].pods += pods[lot];
            lots[lot] = (group, item);
        }
        Self { items, lots, order: pinning.order, regions: pinning.regions }
    }

    #[inline]
    pub(super) fn is_in_region(&self, item: usize, locale: usize) -> bool {
        self.regions[self.items[item].region].contains(locale)
    }
}

/// Half octaves of size, counting 4 GiB as a CPU, and octaves of memory per CPU.
fn bucket(size: &Vector) -> (u32, i32) {
    let (millicores, mebibytes) = (size[CPU].max(1), (size[MEMORY] >> 20).max(1));
    let weight = u128::from(millicores.unsigned_abs()) + u128::from(mebibytes.unsigned_abs() / 4);
    let ratio = ((mebibytes as u128) << 16) / millicores as u128;
    (weight.pow(2).ilog2(), ratio.max(1).ilog2() as i32)
}
