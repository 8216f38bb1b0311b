//! Keeps static pools at their `spec.replicas`. Each run counts the claims afresh, so it makes up for any crash.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use dovetail_model::conditions::INITIALIZED;
use dovetail_model::{Cause, Claim, Name, Pool, Timestamp, keys};
use dovetail_planner::timing::after;
use dovetail_planner::{ScaleDownRank, next_replica};

use crate::decision::{About, DecisionKind};
use crate::disruption::DisruptionExecutor;
use crate::machines::Machines;
use crate::provisioning::Provisioner;
use crate::runtime::{Backoff, Context};
use crate::timing::{SCALE_UP_BACKOFF, SCALE_UP_PAUSE, STATIC_POOL_POLL};

/// So many claims are created at once, so that a typo or a broken class cannot flood the cloud with launches.
const BATCH: usize = 20;
/// More would only queue at the cloud, ahead of the launches that pods wait for.
const MOST_UNLAUNCHED: usize = 50;
/// A failure or two is routine, since the next claim tries another offering.
const FAILURES_WORTH_REPORTING: u32 = 3;

#[derive(Debug, Default)]
pub(crate) struct StaticPools(BTreeMap<Name, ScaleUp>);

#[derive(Debug, Default)]
struct ScaleUp {
    /// The claims that have yet to initialize, and when each was planned.
    awaited: BTreeMap<Name, Timestamp>,
    backoff: Backoff<()>,
    last_batch: Option<Timestamp>,
    /// The generations of the pool and its class that `backoff` is for.
    generations: (i64, Option<i64>),
}

/// A pool's claims, including those that are being created.
struct ReplicaCounts {
    /// How many more the pool's `replicas` call for.
    missing: usize,
    /// What `limits.nodes` counts, which includes replacements and deleted claims.
    total: usize,
    unlaunched: usize,
}

impl StaticPools {
    pub(crate) fn reconcile(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        machines: &mut Machines,
        disruptions: &DisruptionExecutor,
        name: &Name,
    ) {
        let cluster = cx.cluster;
        let pool = cluster.pools.get(name).filter(|pool| pool.meta.deleting.is_none() && pool.problem.is_none());
        let wanted = pool.and_then(|pool| usize::try_from(pool.replicas?).ok());
        let Some((pool, wanted)) = pool.zip(wanted).filter(|_| cx.settings.gates.static_capacity) else {
            self.0.remove(name);
            return;
        };
        cx.requeue_after(STATIC_POOL_POLL);

        let surge: BTreeSet<_> = disruptions.surge(cluster).collect();
        let counts = |claim: &&Claim| !surge.contains(&claim.meta.name);
        let claims: Vec<_> = cx.index.claims_of(cluster, name).collect();
        let is_member = |claim: &&Claim| counts(claim) && !cluster.machine_of_claim(claim).is_deleting();
        let members: Vec<_> = claims.iter().copied().filter(is_member).collect();
        let is_unseen = |claim: &&Claim| claim.pool() == Some(name) && !cluster.claims().contains_key(&claim.meta.name);
        let unseen: Vec<_> = provisioner.claims_in_creation().filter(is_unseen).collect();
        let replicas = ReplicaCounts {
            missing: wanted.saturating_sub(members.len() + unseen.iter().copied().filter(counts).count()),
            total: claims.len() + unseen.len(),
            unlaunched: members.iter().filter(|claim| !claim.is_launched()).count() + unseen.len(),
        };

        let scale_up = self.0.entry(name.clone()).or_default();
        // A claim that is being created is left out here. Once it shows it is unlaunched, and so the first to go.
        for claim in remove_surplus(cx, machines, &members, wanted) {
            scale_up.awaited.remove(&claim.meta.name);
        }
        scale_up.count_failures(cx, provisioner, pool);
        if replicas.missing > 0 {
            if let Err(why) = scale_up.launch(cx, provisioner, pool, replicas) {
                cx.emit_once(pool, DecisionKind::ScalingBlocked(why));
            }
        } else if scale_up.awaited.is_empty() {
            cx.reported.forget(&About::from(pool).object, |what| matches!(what, DecisionKind::ScalingBlocked(_)));
        }
    }
}

/// Has the members beyond `wanted` deleted, and returns them. A member that is wanted again in time stays.
fn remove_surplus<'a>(
    cx: &mut Context<'_>,
    machines: &mut Machines,
    members: &[&'a Claim],
    wanted: usize,
) -> Vec<&'a Claim> {
    let with =
        |cause| members.iter().copied().filter(|claim| machines.pending_deletion(claim) == cause).collect::<Vec<_>>();
    let (mut chosen, mut others) = (with(Some(Cause::Overprovisioned)), with(None));
    let surplus = (chosen.len() + others.len()).saturating_sub(wanted);
    if surplus > chosen.len() {
        others.retain(|claim| !cx.cluster.machine_of_claim(claim).is_unreadable());
        others.sort_by_cached_key(|claim| ScaleDownRank::of(cx.cluster, claim, cx.now));
        // Earlier choices stand, since their deletion may have worked although the cluster has yet to show it.
        chosen.extend(others.into_iter().take(surplus - chosen.len()));
    }
    for (index, claim) in chosen.iter().enumerate() {
        machines.set_pending_deletion(cx, claim, (index < surplus).then_some(Cause::Overprovisioned));
    }
    chosen.truncate(surplus);
    chosen
}

impl ScaleUp {
    fn count_failures(&mut self, cx: &Context<'_>, provisioner: &Provisioner, pool: &Pool) {
        let class = cx.cluster.classes.get(&pool.template.class);
        let generations = (pool.meta.generation, class.map(|class| class.meta.generation));
        // The edit may have corrected what failed.
        if mem::replace(&mut self.generations, generations) != generations {
            self.backoff.forget(&());
        }
        self.awaited.retain(|name, planned| {
            match cx.cluster.claims().get(name) {
                Some(claim) if claim.status.conditions.is_true(INITIALIZED) => self.backoff.forget(&()),
                Some(claim) if claim.meta.deleting.is_none() => return true,
                None if provisioner.is_creating(name) => return true,
                _ => drop(self.backoff.fail_attempt((), SCALE_UP_BACKOFF, *planned, cx.now)),
            }
            false
        });
    }

    /// Fails with the reason why the pool stays short.
    fn launch(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        pool: &Pool,
        replicas: ReplicaCounts,
    ) -> Result<(), String> {
        let mut count = replicas.missing.min(BATCH).min(MOST_UNLAUNCHED.saturating_sub(replicas.unlaunched));
        if let Some(limit) = pool.limits.get(keys::NODES) {
            let room = usize::try_from(*limit).unwrap_or(0).saturating_sub(replicas.total);
            if room == 0 {
                return Err(format!("spec.limits.nodes is {limit}, and nodes that are being removed count too"));
            }
            count = count.min(room);
        }
        if self.backoff.until(&(), cx.now).is_some_and(|until| !cx.due_or_requeue(until)) {
            let why = "its new nodes keep failing, so it waits longer before each try; see the NodeClaims' events";
            return if self.backoff.failures(&()) < FAILURES_WORTH_REPORTING { Ok(()) } else { Err(why.into()) };
        }
        if count == 0 || self.last_batch.is_some_and(|last| !cx.due_or_requeue(after(last, SCALE_UP_PAUSE))) {
            return Ok(());
        }
        self.last_batch = Some(cx.now);
        // Each choice must see the zones and reservations that the earlier ones took.
        let (mut cluster, options) = (provisioner.with_assumed_claims(cx.cluster), provisioner.options(cx));
        for _ in 0..count {
            let node = next_replica(&cluster, pool, None, &options)?;
            let Some(claim) = provisioner.launch_replica(cx, &node) else { break };
            self.awaited.insert(claim.meta.name.clone(), cx.now);
            cluster.insert_claim(claim);
        }
        Ok(())
    }
}
