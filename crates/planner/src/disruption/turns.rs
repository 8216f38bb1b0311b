//! Purposes take turns at a pool's budget, so that none starves another.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, Name};

use super::Purpose;

#[derive(Debug, Default)]
pub(crate) struct Turns {
    /// Those with a node that is ready to go, and only has to wait for others.
    waiting: BTreeMap<Name, BTreeSet<Purpose>>,
    /// By pool, from the one that was served longest ago.
    served: BTreeMap<Name, Vec<Purpose>>,
}

impl Turns {
    /// Whether no other purpose waits that has gone without for longer.
    pub(super) fn is_up(&self, pool: &Name, purpose: Purpose) -> bool {
        let place =
            |purpose: Purpose| (self.served.get(pool).and_then(|it| it.iter().position(|it| *it == purpose)), purpose);
        self.waiting.get(pool).into_iter().flatten().all(|other| place(purpose) <= place(*other))
    }

    pub(super) fn serve(&mut self, pool: &Name, purpose: Purpose) {
        let served = self.served.entry(pool.clone()).or_default();
        served.retain(|other| *other != purpose);
        served.push(purpose);
    }

    pub(super) fn set_waiting(&mut self, pool: &Name, purpose: Purpose, is_waiting: bool) {
        if is_waiting {
            self.waiting.entry(pool.clone()).or_default().insert(purpose);
        } else if let Some(waiting) = self.waiting.get_mut(pool) {
            waiting.remove(&purpose);
        }
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = (&Name, Purpose)> {
        self.waiting.iter().flat_map(|(pool, purposes)| purposes.iter().map(move |purpose| (pool, *purpose)))
    }

    pub(super) fn tidy(&mut self, cluster: &Cluster) {
        self.waiting.retain(|_, purposes| !purposes.is_empty());
        self.served.retain(|pool, _| cluster.pools.contains_key(pool));
    }
}
