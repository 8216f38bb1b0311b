//! Merges pinned pods into items. Pods of different workloads are interchangeable for packing if they have the same
//! size, locations, allowed types and rules per host.

use fixedbitset::FixedBitSet;

use super::pin::Pinning;
use crate::Interner;
use crate::problem::Problem;
use crate::topology::{HostConstraints, HostCounts};
use crate::vector::{CPU, MEMORY, Vector};

/// A set of pods that are interchangeable for packing.
pub(super) struct Item<'p> {
    /// One of the groups that the pods come from.
    pub(super) group: usize,
    pub(super) location_set: usize,
    pub(super) size: &'p Vector,
    pub(super) host: &'p HostConstraints,
    pub(super) pods: u32,
    /// The most pods that the rules allow on one node, however large it is.
    pub(super) per_node: u32,
    /// Items of about the same size and shape share a bucket.
    pub(super) bucket: (u32, i32),
}

pub(super) struct Demand<'p> {
    /// Sorted by bucket, largest first.
    pub(super) items: Vec<Item<'p>>,
    /// The group and the item of each subgroup.
    pub(super) subgroups: Vec<(usize, usize)>,
    /// The order in which the subgroups' pods were pinned.
    pub(super) order: Vec<(usize, u32)>,
    location_sets: Interner<FixedBitSet>,
}

impl<'p> Demand<'p> {
    pub(super) fn new(problem: &'p Problem<'p>, pinning: Pinning) -> Self {
        let mut pods = vec![0; pinning.subgroups.len()];
        pinning.order.iter().for_each(|&(subgroup, count)| pods[subgroup] += count);
        let buckets: Vec<_> = pinning.subgroups.iter().map(|(group, _)| bucket(&problem.groups[*group].size)).collect();
        let mut by_bucket: Vec<_> = (0..pinning.subgroups.len()).collect();
        by_bucket.sort_by_key(|subgroup| std::cmp::Reverse(buckets[*subgroup]));

        let mut kinds = Interner::default();
        let (mut items, mut subgroups) = (Vec::<Item>::new(), vec![(0, 0); pinning.subgroups.len()]);
        for subgroup in by_bucket {
            let (group, location_set) = pinning.subgroups[subgroup];
            let (size, host) = (&problem.groups[group].size, &problem.topology.constraints[group].host);
            let (item, is_new) =
                kinds.insert_full((size, host, location_set, problem.allowed_types_of[group], &problem.filters[group]));
            if is_new {
                let per_node = HostCounts::default().headroom(host);
                items.push(Item { group, location_set, size, host, pods: 0, per_node, bucket: buckets[subgroup] });
            }
            items[item].pods += pods[subgroup];
            subgroups[subgroup] = (group, item);
        }
        Self { items, subgroups, order: pinning.order, location_sets: pinning.location_sets }
    }

    #[inline]
    pub(super) fn allows_location(&self, item: usize, location: usize) -> bool {
        self.location_sets[self.items[item].location_set].contains(location)
    }
}

/// Buckets a pod by its size, in steps of √2 with 4 GiB counted as one CPU, and by its memory per CPU, in steps of 2.
fn bucket(size: &Vector) -> (u32, i32) {
    let (millicores, mebibytes) = (size[CPU].max(1), (size[MEMORY] >> 20).max(1));
    let weight = u128::from(millicores.unsigned_abs()) + u128::from(mebibytes.unsigned_abs() / 4);
    let ratio = ((mebibytes as u128) << 16) / millicores as u128;
    (weight.pow(2).ilog2(), ratio.max(1).ilog2() as i32)
}
