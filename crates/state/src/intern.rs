use std::hash::Hash;
use std::sync::Arc;

use dovetail_model::{Labels, Name};
use rustc_hash::FxHashSet;

/// Hands out one `Arc` for equal values. It never holds much more than twice the values that are in use.
#[derive(Debug, Default)]
pub(crate) struct Interner<T> {
    values: FxHashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: Eq + Hash> Interner<T> {
    pub(crate) fn intern(&mut self, value: T) -> Arc<T> {
        const SLACK: usize = 64;

        if let Some(shared) = self.values.get(&value) {
            return shared.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = 2 * self.values.len() + SLACK;
        }
        let shared = Arc::new(value);
        self.values.insert(shared.clone());
        shared
    }
}

/// Lets equal names share their text, which saves memory and keeps comparisons within the cache.
#[derive(Debug, Default)]
pub(crate) struct Names(FxHashSet<Name>);

impl Names {
    /// At this size the set is cleared, which costs only a second copy of each name.
    const MOST: usize = 50_000;

    pub(crate) fn share(&mut self, name: Name) -> Name {
        if !name.is_heap_allocated() {
            return name;
        }
        if let Some(shared) = self.0.get(&name) {
            return shared.clone();
        }
        if self.0.len() >= Self::MOST {
            self.0.clear();
        }
        self.0.insert(name.clone());
        name
    }

    pub(crate) fn share_keys(&mut self, labels: &mut Labels) {
        *labels = std::mem::take(labels).into_iter().map(|(key, value)| (self.share(key), value)).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_in_use_and_lets_the_rest_go() {
        let mut interner = Interner::default();
        let kept = interner.intern(0);
        for value in 1..10_000 {
            interner.intern(value);
        }
        assert!(interner.values.len() < 100);
        assert!(Arc::ptr_eq(&kept, &interner.intern(0)));
    }
}
