//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Draws through a shared reference, so that choices can nest inside one `json!`.
pub(crate) struct Random(RefCell<ChaCha8Rng>);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed).into())
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.0.borrow_mut().random_bool(probability)
    }

    pub(crate) fn between(&self, range: RangeInclusive<usize>) -> usize {
        self.0.borrow_mut().random_range(range)
    }

    pub(crate) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices.choose(&mut *self.0.borrow_mut()).expect("there is something to pick").clone()
    }

    /// Distinct choices, as many as `count` allows.
    pub(crate) fn several<T: Clone>(&self, count: RangeInclusive<usize>, choices: &[T]) -> Vec<T> {
        let mut choices = choices.to_vec();
        choices.shuffle(&mut *self.0.borrow_mut());
        choices.truncate(self.between(count));
        choices
    }

    pub(crate) fn list<T>(&self, count: RangeInclusive<usize>, make: impl FnMut(usize) -> T) -> Vec<T> {
        (0..self.between(count)).map(make).collect()
    }

    /// In JSON, `None` is null, which the API server reads as an absent field.
    pub(crate) fn maybe<T>(&self, probability: f64, make: impl FnOnce() -> T) -> Option<T> {
        self.chance(probability).then(make)
    }
}
