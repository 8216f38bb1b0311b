//! Deletion costs that give a ReplicaSet's pods an order, with few changes to those that they have.

use std::cmp::Reverse;
use std::sync::Arc;

use dovetail_model::Pod;

/// Room between two values, for the pods that come later.
const GAP: i32 = 1024;
/// Karpenter divides a cost by 2^27, so values above this barely change what it makes of an eviction.
const LOWEST: i32 = -(1 << 22);

/// Our cost, if the pod still has it.
pub(super) fn present(pod: &Pod) -> Option<i32> {
    pod.own_deletion_cost.filter(|cost| pod.deletion_cost == Some(*cost))
}

/// `pods` starts with those that should stay longest. Each has its place, and pods of one place may go in any order.
/// Those of the first place get no cost, which counts as 0, and the others get ever lower ones.
pub(super) fn for_order<'a>(pods: &[(&'a Arc<Pod>, usize)]) -> Vec<(&'a Arc<Pod>, Option<i32>)> {
    let (first, rest) = pods.split_at(pods.partition_point(|(_, place)| *place == 0));
    let held = rest.iter().map(|(pod, place)| (present(pod).filter(|cost| (LOWEST..0).contains(cost)), *place));
    let costs = fill_gaps(still_in_order(&held.collect::<Vec<_>>())).unwrap_or_else(|| {
        let gap = (-LOWEST / (rest.len() as i32 + 1)).clamp(1, GAP);
        (1..=rest.len() as i32).map(|index| -index * gap).collect()
    });
    let rest = rest.iter().zip(costs).map(|((pod, _), cost)| (*pod, Some(cost)));
    first.iter().map(|(pod, _)| (*pod, None)).chain(rest).collect()
}

/// Keeps as many of the costs as fall from one place to the next: a longest monotonic subsequence.
fn still_in_order(held: &[(Option<i32>, usize)]) -> Vec<Option<i32>> {
    let key = |index: usize| Reverse(held[index]);
    // For each length, the index at which the best subsequence of that length ends.
    let (mut ends, mut previous) = (Vec::new(), vec![None; held.len()]);
    for index in (0..held.len()).filter(|index| held[*index].0.is_some()) {
        let length = ends.partition_point(|end| key(*end) <= key(index));
        previous[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        ends.splice(length..ends.len().min(length + 1), [index]);
    }
    let mut kept = vec![None; held.len()];
    std::iter::successors(ends.last().copied(), |index| previous[*index]).for_each(|index| kept[index] = held[index].0);
    kept
}

/// Spaces the missing costs evenly between their neighbours. `None` if there is no room.
fn fill_gaps(kept: Vec<Option<i32>>) -> Option<Vec<i32>> {
    let mut costs = Vec::with_capacity(kept.len());
    for run in kept.split_inclusive(Option::is_some) {
        let (above, below) = (costs.last().copied().unwrap_or(0), run.last().copied().flatten());
        let missing = (run.len() - usize::from(below.is_some())) as i32;
        let gap = ((above - below.unwrap_or(LOWEST)) / (missing + 1)).min(GAP);
        if missing > 0 && gap == 0 {
            return None;
        }
        costs.extend((1..=missing).map(|index| above - index * gap).chain(below));
    }
    Some(costs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn costs(held: &[(Option<i32>, usize)]) -> Vec<Option<i32>> {
        let pod = |cost| Arc::new(Pod { deletion_cost: cost, own_deletion_cost: cost, ..Pod::default() });
        let pods: Vec<_> = held.iter().map(|(cost, _)| pod(*cost)).collect();
        let order: Vec<_> = pods.iter().zip(held).map(|(pod, (_, place))| (pod, *place)).collect();
        for_order(&order).into_iter().map(|(_, cost)| cost).collect()
    }

    #[test]
    fn only_the_pods_that_are_out_of_order_get_a_new_cost() {
        let held =
            [(Some(-5), 0), (Some(-90), 1), (Some(-20), 2), (None, 3), (Some(-30), 4), (Some(-30), 4), (None, 5)];
        assert_eq!(costs(&held), [None, Some(-10), Some(-20), Some(-25), Some(-30), Some(-30), Some(-30 - GAP)]);
    }

    #[test]
    fn pods_of_different_places_never_share_a_cost() {
        assert_eq!(costs(&[(None, 0), (Some(-8), 1), (Some(-8), 2)]), [None, Some(-4), Some(-8)]);
        let crowded = [(None, 0), (Some(-1), 1), (None, 2), (Some(-2), 3)];
        assert_eq!(costs(&crowded), [None, Some(-GAP), Some(-2 * GAP), Some(-3 * GAP)]);
    }
}
