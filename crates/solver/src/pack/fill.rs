//! Fills one node with as much value as it will hold.

use smallvec::SmallVec;

use super::context::PackingContext;
use super::demand::Item;
use super::draft::Load;
use super::pin::ANYWHERE;
use crate::vector::{CPU, MEMORY, PODS};

const SWAPS: usize = 4;
/// A swap removes pods of only this many of the node's smallest items, which bounds the pairs to try.
const SWAPPED_ITEMS: usize = 5;
/// Pinned pods have fewer nodes to choose from, so they win a close call.
const PINNED_BONUS: f64 = 1.01;

#[derive(Clone, Copy)]
pub(super) struct FillCandidate<'s, 'p> {
    pub(super) index: usize,
    pub(super) item: &'s Item<'p>,
    /// The item's pods that are still available.
    pub(super) pods: u32,
    pub(super) value: f64,
}

pub(super) struct Fill<'f, 's, 'p> {
    context: &'f PackingContext<'s, 'p>,
    candidates: Vec<FillCandidate<'s, 'p>>,
    /// For each candidate, the number of its pods that a swap may remove again.
    swappable: Vec<u32>,
    /// For each resource, the factor that scales the node's initial free room to 1.
    scale: SmallVec<[f64; 4]>,
    pub(super) load: Load,
    pub(super) value: f64,
}

/// A candidate that may still fit.
struct Row {
    each: usize,
    weights: Weights,
}

/// One figure for each resource. Most pods request only the first three, and a loop over those is the solver's hottest.
struct Weights {
    usual: [f64; 3],
    others: Box<[f64]>,
}

impl Weights {
    fn of(mut figures: impl Iterator<Item = f64>) -> Self {
        Self { usual: std::array::from_fn(|_| figures.next().unwrap_or_default()), others: figures.collect() }
    }

    #[inline]
    fn dot(&self, other: &Self) -> f64 {
        let ([a, b, c], [x, y, z]) = (self.usual, other.usual);
        self.others.iter().zip(&other.others).fold(a * x + b * y + c * z, |sum, (own, other)| sum + own * other)
    }
}

impl<'f, 's, 'p> Fill<'f, 's, 'p> {
    pub(super) fn new(context: &'f PackingContext<'s, 'p>, candidates: Vec<FillCandidate<'s, 'p>>, load: Load) -> Self {
        let mut scale: SmallVec<_> = load.free.iter().map(|free| 1.0 / (*free).max(1) as f64).collect();
        // Ignore a resource that will not run out, since it would only distort the angles in `top_up`. Most nodes allow
        // far more pods than they get.
        let pods: f64 = candidates.iter().map(|each| f64::from(each.pods)).sum();
        let use_of = |axis: usize| {
            candidates.iter().map(|each| each.item.size[axis] as f64 * f64::from(each.pods)).sum::<f64>() * scale[axis]
                / pods
        };
        let uses: SmallVec<[f64; 4]> = (0..scale.len()).map(use_of).collect();
        let most = uses.iter().copied().fold(0.0, f64::max);
        (PODS..scale.len()).filter(|axis| uses[*axis] < 0.7 * most).for_each(|axis| scale[axis] = 0.0);
        Self { context, swappable: vec![0; candidates.len()], candidates, scale, load, value: 0.0 }
    }

    /// Adds up to `pods` of an item, which need not be a candidate. No swap removes them. Returns the number added.
    pub(super) fn add_fixed(&mut self, fixed: &FillCandidate<'s, 'p>, pods: u32) -> u32 {
        let held = self.load.items.iter().find(|(item, _)| *item == fixed.index).map_or(0, |(_, pods)| *pods);
        let pods = pods.min(fixed.pods - held).min(self.load.room_for(fixed.item));
        if pods > 0 {
            self.load.add(fixed.index, fixed.item, pods as i32);
            self.value += fixed.value * f64::from(pods);
            if let Ok(candidate) = self.candidates.binary_search_by_key(&fixed.index, |each| each.index) {
                self.candidates[candidate].pods -= pods;
            }
        }
        pods
    }

    /// Adds pods until none fits. Each time it takes the pod with the highest value × cos⁸ of the angle between its
    /// requests and the free room, which favours pods whose shape matches that room.
    pub(super) fn top_up(&mut self) {
        let available = (0..self.candidates.len()).filter(|each| self.candidates[*each].pods > 0);
        let mut rows: Vec<_> = available.map(|each| Row { each, weights: self.weights(each) }).collect();
        while !rows.is_empty() {
            self.context.count_steps(rows.len());
            let free = Weights::of(self.load.free.iter().map(|free| *free as f64));
            let (mut best, mut best_score, mut next) = (None, f64::MIN, 0);
            while let Some(offset) = rows[next..].iter().position(|row| row.weights.dot(&free) > best_score) {
                next += offset;
                let FillCandidate { item, pods, .. } = self.candidates[rows[next].each];
                if pods > 0 && item.size.fits_in(&self.load.free) && self.load.headroom(item) > 0 {
                    (best, best_score) = (Some(rows[next].each), rows[next].weights.dot(&free));
                    next += 1;
                } else {
                    rows.remove(next);
                }
            }
            if let Some(best) = best {
                self.shift(best, 1);
            }
        }
    }

    /// The eighth root of the score in [`Self::top_up`] is linear in the free room, with these weights.
    fn weights(&self, each: usize) -> Weights {
        let FillCandidate { item, value, .. } = self.candidates[each];
        let scaled = item.size.iter().zip(&self.scale).map(|(size, scale)| *size as f64 * scale);
        let length = scaled.clone().map(|each| each * each).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
        let bonus = if item.location_set == ANYWHERE { 1.0 } else { PINNED_BONUS };
        let factor = value.sqrt().sqrt().sqrt() * bonus / length;
        Weights::of(scaled.zip(&self.scale).map(|(each, scale)| each * factor * scale))
    }

    /// Swaps one or two pods for pods of another item, for as long as that adds value.
    pub(super) fn improve(&mut self) {
        for _ in 0..SWAPS {
            let Some((out, into, copies)) = self.best_swap() else { return };
            out.into_iter().flatten().for_each(|each| self.shift(each, -1));
            self.shift(into, copies as i32);
        }
    }

    fn best_swap(&self) -> Option<([Option<usize>; 2], usize, u32)> {
        let candidates = &self.candidates;
        let is_swappable = |each: &usize| self.swappable[*each] > 0 && candidates[*each].item.per_node == u32::MAX;
        let held: Vec<_> = (0..candidates.len()).rev().filter(is_swappable).take(SWAPPED_ITEMS).collect();
        let incoming: Vec<_> = (candidates.iter().enumerate())
            .map(|(each, candidate)| {
                (
                    each,
                    candidate.pods.min(self.load.headroom(candidate.item)),
                    1.0 / candidate.value,
                    &candidate.item.size[..],
                )
            })
            .filter(|(_, most, ..)| *most > 0)
            .collect();
        let pairs = held.iter().enumerate().flat_map(|(rank, &first)| {
            let seconds = held[rank..].iter().filter(move |second| **second != first || self.swappable[first] > 1);
            seconds.map(move |second| [Some(first), Some(*second)]).chain([[Some(first), None]])
        });
        let (mut best, mut best_gain) = (None, self.value * 1e-6);
        for out in pairs.chain([[None, None]]) {
            self.context.count_steps(incoming.len() / 2);
            let (mut free, mut lost) = (self.load.free.clone(), 0.0);
            for each in out.into_iter().flatten() {
                free.add(candidates[each].item.size, 1);
                lost += candidates[each].value;
            }
            let (room, to_beat) = (&free[..], lost + best_gain);
            for &(each, most, per_value, size) in &incoming {
                // Most candidates fail on the fewest copies that would pay, which takes no division to find.
                let fewest = (to_beat * per_value) as i64 + 1;
                if (fewest > most.into())
                    | (size[CPU].wrapping_mul(fewest) > room[CPU])
                    | (size[MEMORY].wrapping_mul(fewest) > room[MEMORY])
                {
                    continue;
                }
                let copies = candidates[each].item.size.copies_in(&free).min(most);
                let gain = candidates[each].value * f64::from(copies) - lost;
                if gain > best_gain {
                    (best, best_gain) = (Some((out, each, copies)), gain);
                }
            }
        }
        best
    }

    fn shift(&mut self, each: usize, pods: i32) {
        let candidate = &mut self.candidates[each];
        self.load.add(candidate.index, candidate.item, pods);
        self.value += candidate.value * f64::from(pods);
        candidate.pods = candidate.pods.saturating_add_signed(-pods);
        self.swappable[each] = self.swappable[each].saturating_add_signed(pods);
    }
}
