//! Bad days: each seed draws a cluster, its workloads and what goes wrong.

mod cluster;
mod day;

use dovetail_model::SignedDuration;

use crate::{Violation, World};

/// Longer than any back-off that a bad day can run up.
const LONGEST_RECOVERY: SignedDuration = SignedDuration::from_hours(8);
const QUIET: SignedDuration = SignedDuration::from_mins(20);

pub fn world(seed: u64) -> World {
    World::new(day::draw(seed))
}

/// Runs the day, and then until the cluster has come to rest.
pub fn endure(mut world: World) -> Vec<Violation> {
    let mut elapsed = world.scenario.duration + QUIET;
    world.run_until(elapsed);
    while world.checks.violations.is_empty() && !world.is_calm(QUIET) && elapsed < LONGEST_RECOVERY {
        elapsed += QUIET;
        world.run_until(elapsed);
    }
    if world.checks.violations.is_empty() {
        world.check_rest(QUIET);
    }
    world.checks.violations
}

/// What to print of a seed that failed.
pub fn complaint(seed: u64, violation: &Violation) -> String {
    format!("seed {seed}: {violation}\n  replay it with: cargo run -p dovetail-sim --bin faults -- {seed}")
}

impl World {
    fn is_calm(&self, span: SignedDuration) -> bool {
        self.has_rested(span) && self.server.cluster.unbound_pods().all(|pod| pod.is_daemon())
    }
}
