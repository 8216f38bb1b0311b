//! Waiting for a move's replacements, and pricing it again with what was really launched.

use dovetail_model::{Cluster, Machine, Name, Price, SignedDuration};

use super::{Mover, Underway, machine_named};
use crate::conditions::INITIALIZED;
use crate::context::Context;
use crate::disruption::{Halt, HaltReason, Purpose, price_of};
use crate::drift;
use crate::provisioning::{Provisioner, offerings_of};
use crate::time::{after, minutes, seconds};

const TIMEOUT: SignedDuration = minutes(10);
/// How long a replacement's daemons may take to bind. Until they have, their room looks free.
const DAEMON_WAIT: SignedDuration = seconds(15);
/// In dollars an hour. The prices of a move's fallback types were rounded.
const ROUNDING: f64 = 1e-6;

impl Mover {
    pub(super) fn review_launches(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner) {
        let mut blocked = Vec::new();
        for each in self.moves.iter_mut().filter(|each| !each.is_committed && !each.sources.is_empty()) {
            match are_ready(cx, provisioner, each) {
                Err(Failure { why, halt }) => {
                    if let Some(reason) = halt.filter(|_| each.record.purpose == Purpose::Drift) {
                        let evidence = format!("{} was undone, because {why}", each.record.id);
                        self.rollouts.node_failed(cx.cluster, &each.pool, Halt { reason, evidence });
                    }
                    each.undo(cx, &mut self.restraint, why);
                }
                Ok(true) if !each.record.is_draining => {
                    each.record.is_draining = true;
                    (each.progress, self.waves.is_outdated) = (cx.now, true);
                    blocked
                        .extend(each.sources.iter().filter_map(|it| Some((it.claim.clone(), it.lasting_blocker(cx)?))));
                }
                Ok(_) => {}
            }
        }
        for (claim, blocker) in blocked {
            self.release(cx, &claim, blocker.to_string());
        }
    }
}

struct Failure {
    why: String,
    /// Set if it speaks against what the pool launches.
    halt: Option<HaltReason>,
}

/// Whether pods can move onto every replacement, or why the move must be undone.
fn are_ready(cx: &mut Context<'_>, provisioner: &mut Provisioner, each: &Underway) -> Result<bool, Failure> {
    let mut late: Vec<&Name> = Vec::new();
    for name in &each.replacements {
        match machine_named(cx.cluster, name).filter(|machine| !machine.is_deleting()) {
            None if !provisioner.is_creating(name) => {
                return Err(Failure { why: format!("its replacement {name} did not come up"), halt: None });
            }
            Some(machine)
                if each.record.purpose == Purpose::Drift
                    && let Some(drift) = drift::recorded(&machine) =>
            {
                let why = format!("its replacement {name} has drifted already: {drift}");
                return Err(Failure {
                    why,
                    halt: (machine.pool() == Some(&each.pool)).then_some(HaltReason::NewNodesDrifted),
                });
            }
            Some(machine) if each.record.is_draining || is_ready(cx, &machine) => {}
            _ => late.push(name),
        }
    }
    if let Some(why) = shortfall(cx.cluster, each) {
        return Err(Failure { why, halt: None });
    }
    let Some(first) = late.first() else { return Ok(true) };
    if !cx.reached(after(each.began, TIMEOUT)) {
        return Ok(false);
    }
    let claims = || late.iter().filter_map(|name| cx.cluster.claims().get(*name));
    claims().for_each(|claim| provisioner.stock.failed(offerings_of(cx.cluster, claim), cx.now));
    let launched = claims().find(|claim| claim.is_launched());
    let why = format!("its replacement {} was not ready in time", launched.map_or(*first, |claim| &claim.meta.name));
    Err(Failure { why, halt: launched.map(|_| HaltReason::NodesFailedToJoin) })
}

fn is_ready(cx: &mut Context<'_>, machine: &Machine<'_>) -> bool {
    let initialized = machine.claim.and_then(|claim| claim.status.conditions.true_since(INITIALIZED));
    let Some((node, initialized)) = machine.node.filter(|_| machine.is_in_service()).zip(initialized) else {
        return false;
    };
    let name = &node.meta.name;
    let expected = cx.daemons().iter().filter(|daemon| daemon.runs_on(Some(name), machine, machine.taints())).count();
    let arrived = cx.cluster.pods_on(name).filter(|pod| pod.is_daemon()).count();
    node.ready_since().is_some() && (arrived >= expected || cx.reached(after(initialized, DAEMON_WAIT)))
}

/// Why the move does not repay its evictions, with the replacements that have been launched so far.
pub(super) fn shortfall(cluster: &Cluster, each: &Underway) -> Option<String> {
    if each.record.purpose.is_renewal() {
        return None;
    }
    let mut price = Price::ZERO;
    for (name, machine) in each.replacements.iter().filter_map(|name| Some((name, machine_named(cluster, name)?))) {
        match price_of(cluster, &machine) {
            _ if machine.claim.is_some_and(|claim| !claim.is_launched()) => {}
            Some(known) => price = price + known,
            None => return Some(format!("the price of its replacement {name} is not known")),
        }
    }
    let (before, eviction_cost) = (each.record.before, each.record.eviction_cost);
    (price > Price::ZERO && (price >= before || price + eviction_cost > before + Price::from_dollars(ROUNDING))).then(|| {
        format!("what was launched costs {price} in place of {before}, and the evictions are worth a saving of {eviction_cost}")
    })
}
