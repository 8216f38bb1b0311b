//! Bad days: each seed draws a cluster, its workloads and what goes wrong.

mod cluster;
mod day;
mod manifests;

pub use day::draw;
use dovetail_model::SignedDuration;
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
    world.finish()
}

/// What to print of a seed that failed.
pub fn complaint(seed: u64, violation: &Violation) -> String {
    format!("seed {seed}: {violation}\n  replay it with: cargo run -p dovetail-sim --bin faults -- {seed}")
}
