//! From pending pods to claims.

mod arrivals;
mod batch;
mod claim;
mod intents;
mod misses;
mod nominations;
mod planned;
mod refill;
mod replica;
mod solve;
mod stock;
mod triggers;
mod unplaced;

use std::collections::BTreeMap;

use dovetail_model::{Claim, Cluster, MachineId, Name, ObjectRef, SignedDuration, Timestamp};
use dovetail_solver::Options;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::buffers::Seats;
use crate::context::Context;
use crate::disruption::Mover;
use crate::lifecycle::Memo;
use crate::time::{after, seconds};
pub(crate) use arrivals::Arrivals;
pub(crate) use misses::Miss;
pub(crate) use stock::{offerings_of, offerings_within};

/// The longest that a solve waits for the claims of the last one to launch, so that it can use their spare room.
const LAUNCH_WAIT: SignedDuration = seconds(4);

#[derive(Debug)]
pub(crate) struct Provisioner {
    pub(crate) stock: stock::Stock,
    pub(crate) nominations: nominations::Nominations,
    pub(crate) arrivals: Arrivals,
    pub(crate) buffers: refill::Buffers,
    batch: batch::Batch,
    intents: intents::Intents,
    misses: misses::Misses,
    unplaced: unplaced::UnplacedPods,
    /// What each object that can help a shelved pod last looked like.
    specs: BTreeMap<ObjectRef, triggers::Spec>,
    waits_until: Timestamp,
    has_solved: bool,
    rng: ChaCha8Rng,
}

impl Provisioner {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            stock: Default::default(),
            nominations: Default::default(),
            arrivals: Default::default(),
            buffers: Default::default(),
            batch: Default::default(),
            intents: Default::default(),
            misses: Default::default(),
            unplaced: Default::default(),
            specs: BTreeMap::new(),
            waits_until: Timestamp::MIN,
            has_solved: false,
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// Takes up a cluster that may be in the middle of anything.
    pub(crate) fn start(&mut self, cluster: &Cluster, now: Timestamp) {
        let unlaunched = cluster.claims().values().filter(|claim| !claim.is_launched());
        self.intents.unlaunched = unlaunched.map(|claim| claim.meta.name.clone()).collect();
        self.buffers.seats = Seats::recorded(cluster);
        self.waits_until = after(now, LAUNCH_WAIT);
        self.batch.add_pod(now);
    }

    /// Until it has, nothing says which empty nodes pending pods count on.
    pub(crate) fn has_solved(&self) -> bool {
        self.has_solved
    }

    pub(crate) fn run(&mut self, cx: &mut Context<'_>, mover: &Mover, memos: &BTreeMap<MachineId, Memo>) {
        if self.is_due(cx) {
            self.batch = Default::default();
            self.solve(cx, mover, memos);
            self.has_solved = true;
            // A solve asks for retries only in the future.
            self.is_due(cx);
        }
    }

    pub(crate) fn create(&mut self, cx: &mut Context<'_>, name: &Name) {
        self.intents.create(cx, name);
    }

    pub(crate) fn is_creating(&self, claim: &Name) -> bool {
        self.intents.creations.contains_key(claim)
    }

    pub(crate) fn is_adding_to(&self, claim: &Name) -> bool {
        self.intents.additions.contains_key(claim)
    }

    pub(crate) fn claims_in_creation(&self) -> impl Iterator<Item = &Claim> {
        self.intents.creations.values().map(|creation| &creation.claim)
    }

    pub(crate) fn random_name(&mut self, prefix: &str) -> Name {
        claim::random_name(prefix, &mut self.rng)
    }

    /// The solver's settings, with what is out of stock now.
    pub(crate) fn options(&self, cx: &Context<'_>) -> Options {
        let mut options = cx.settings.solver.clone();
        options.out_of_stock.extend(self.stock.shortages(cx.now).map(|(offering, _)| offering.clone()));
        options
    }

    /// When an offering next comes back, or a machine is no longer counted on.
    pub(crate) fn next_lapse(&self, now: Timestamp) -> Option<Timestamp> {
        self.stock.shortages(now).map(|(_, until)| until).chain(self.nominations.next_lapse(now)).min()
    }

    fn is_due(&self, cx: &mut Context<'_>) -> bool {
        let due = self.batch.due(cx.settings).is_some_and(|due| cx.reached(due));
        due && (self.intents.are_settled() || cx.reached(self.waits_until))
    }
}
