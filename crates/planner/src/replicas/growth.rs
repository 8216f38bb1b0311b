//! Buying the nodes that a static pool lacks, at a pace that a typo or a broken class cannot turn into a flood.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Kind, Name, Pool, SignedDuration, Timestamp, keys};

use super::replica;
use crate::DecisionKind;
use crate::conditions::INITIALIZED;
use crate::context::Context;
use crate::provisioning::Provisioner;
use crate::time::{Backoff, after, minutes, seconds};

/// So many claims are made at once, and then none for `PAUSE`.
const STEP: usize = 20;
const PAUSE: SignedDuration = seconds(1);
/// More would only queue at the cloud, ahead of the launches that pods wait for.
const MOST_UNLAUNCHED: usize = 50;
const BACKOFF: Backoff = Backoff { first: seconds(5), longest: minutes(15) };
/// A failure or two is routine: the next claim tries another offering.
const FAILURES_WORTH_TELLING: u32 = 3;

/// A pool's claims, those in creation included.
pub(super) struct Census {
    /// How many more its `replicas` call for.
    pub(super) missing: usize,
    /// What `limits.nodes` counts: replacements and deleted claims too.
    pub(super) total: usize,
    pub(super) unlaunched: usize,
}

#[derive(Debug, Default)]
pub(super) struct Growth {
    /// The claims that have yet to come up, and when each was ordered.
    awaited: BTreeMap<Name, Timestamp>,
    /// Rounds in a row in which a claim ended before it came up.
    failures: u32,
    last_failure: Option<Timestamp>,
    last_step: Option<Timestamp>,
    /// Those of the pool and its class, to which `failures` belong.
    generations: (i64, Option<i64>),
    /// What has been said since the pool was last complete.
    told: BTreeSet<String>,
}

impl Growth {
    /// The claim's end will be no failure.
    pub(super) fn forget(&mut self, claim: &Name) {
        self.awaited.remove(claim);
    }

    pub(super) fn run(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner, pool: &Pool, census: Census) {
        self.review(cx, provisioner, pool);
        if census.missing == 0 {
            if self.awaited.is_empty() {
                self.told.clear();
            }
        } else if let Err(why) = self.buy(cx, provisioner, pool, census)
            && self.told.insert(why.clone())
        {
            cx.tell(Kind::NodePool, &pool.meta, DecisionKind::ScalingBlocked(why));
        }
    }

    fn review(&mut self, cx: &Context<'_>, provisioner: &Provisioner, pool: &Pool) {
        let cluster = cx.cluster;
        let class = cluster.classes.get(&pool.template.class);
        let generations = (pool.meta.generation, class.map(|class| class.meta.generation));
        // The edit may be the cure.
        if std::mem::replace(&mut self.generations, generations) != generations {
            (self.failures, self.last_failure) = (0, None);
        }
        self.awaited.retain(|name, ordered| {
            match cluster.claims().get(name) {
                Some(claim) if claim.status.conditions.is_true(INITIALIZED) => {
                    (self.failures, self.last_failure) = (0, None);
                }
                Some(claim) if claim.meta.deleting.is_none() => return true,
                None if provisioner.is_creating(name) => return true,
                // Claims that were under way together fail together, and count as one failure.
                _ if self.last_failure.is_some_and(|failure| *ordered <= failure) => {}
                _ => (self.failures, self.last_failure) = (self.failures.saturating_add(1), Some(cx.now)),
            }
            false
        });
    }

    fn buy(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        pool: &Pool,
        census: Census,
    ) -> Result<(), String> {
        let mut count = census.missing.min(STEP).min(MOST_UNLAUNCHED.saturating_sub(census.unlaunched));
        if let Some(limit) = pool.limits.get(keys::NODES) {
            let room = usize::try_from(*limit).unwrap_or(0).saturating_sub(census.total);
            if room == 0 {
                return Err(format!("spec.limits.nodes is {limit}, and nodes that are being removed count too"));
            }
            count = count.min(room);
        }
        if self.last_failure.is_some_and(|failure| !cx.reached(after(failure, BACKOFF.delay(self.failures)))) {
            let why = "its new nodes keep failing, so it waits longer before each try; see the NodeClaims' events";
            return if self.failures < FAILURES_WORTH_TELLING { Ok(()) } else { Err(why.into()) };
        }
        if count == 0 || self.last_step.is_some_and(|step| !cx.reached(after(step, PAUSE))) {
            return Ok(());
        }
        self.last_step = Some(cx.now);
        // Each choice must see the zones and reservations that the earlier ones took.
        let mut cluster = cx.cluster.clone();
        for claim in provisioner.claims_in_creation() {
            cluster.insert_claim(claim.clone());
        }
        let options = provisioner.options(cx);
        for _ in 0..count {
            let node = replica(&cluster, pool, None, &options)?;
            let Some(claim) = provisioner.buy_replica(cx, &node) else { break };
            self.awaited.insert(claim.meta.name.clone(), cx.now);
            cluster.insert_claim(claim);
        }
        Ok(())
    }
}
