//! Bad days: each seed draws a cluster, its workloads and what goes wrong.

mod cluster;
mod day;
mod manifests;

pub use day::draw;
use dovetail_model::{Cause, LabelSource, SignedDuration, keys};
use dovetail_planner::{DisruptionInputs, propose};
pub use manifests::{App, Manifests};

use crate::{History, Violation, World};

/// Longer than any back-off that a bad day can run up.
const LONGEST_RECOVERY: SignedDuration = SignedDuration::from_hours(8);
const QUIET: SignedDuration = SignedDuration::from_mins(20);

/// Runs the day, and then until the cluster has come to rest.
pub fn endure(mut world: World) -> History {
    world.checks.is_bad_day = true;
    // The controller may take a while to answer the day's last events.
    let mut elapsed = world.scenario.duration + QUIET;
    loop {
        world.run_until(elapsed);
        if !world.checks.violations.is_empty() {
            break;
        }
        if elapsed >= LONGEST_RECOVERY || (world.has_rested(QUIET) && world.has_converged()) {
            world.check_rest(QUIET);
            break;
        }
        let rests_at = world.last_write.duration_since(world.scenario.start) + QUIET;
        elapsed = if rests_at > elapsed { rests_at } else { elapsed + QUIET };
    }
    trace_machines(&world);
    world.finish()
}

/// A replay ends with the cluster as the controller sees it, and with why a search would keep each machine.
fn trace_machines(world: &World) {
    let Some(process) = world.process.as_ref().filter(|_| world.recorder.sink.is_some()) else { return };
    let (cluster, now) = (process.index.cluster(), world.now());
    let inputs = DisruptionInputs { gates: world.scenario.settings.gates, ..DisruptionInputs::default() };
    let plan = propose(cluster, &inputs, &world.scenario.settings.solver, now);
    for machine in cluster.machines() {
        let id = machine.id();
        let hold = plan.outdated.iter().find(|it| it.machine == id).and_then(|it| it.hold.as_ref());
        let kept = plan.kept.iter().find(|(it, _)| *it == id).map(|(_, why)| why);
        let why = hold.or(kept).map(ToString::to_string).unwrap_or_default();
        let (cause, is_ready) = (machine.claim.and_then(Cause::stored_on), machine.is_ready());
        let pods: Vec<_> = cluster.movable_pods(&machine).map(|pod| (pod.id.name.as_str(), pod.ready)).collect();
        let zone = machine.label(keys::ZONE).unwrap_or_default();
        let state = format_args!("zone {zone}, ready {is_ready}, deleted {cause:?}, {pods:?}");
        world.recorder.trace(now, format_args!("in the end, {id}: {why}; {state}"));
    }
}

/// What to print of a seed that failed.
pub fn complaint(seed: u64, violation: &Violation) -> String {
    format!("seed {seed}: {violation}\n  replay it with: cargo run -p dovetail-sim --bin faults -- {seed}")
}
