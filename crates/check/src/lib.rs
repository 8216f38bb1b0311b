//! The audit that every plan passes before it is acted on. Internal: no stable API.
//!
//! It holds a [`Plan`] to the rules that the type states, and shares no code with the solver, so that a mistake
//! has to be made twice before it launches a machine. It asks three questions, each on its own:
//!
//! - `purchase`: may each new node be bought, whichever of its types it turns out to be?
//! - `fit`: does each node suit its pods, and hold them?
//! - `neighbours`: taken in order, does each placement keep the rules between pods?

mod fault;
mod fit;
mod neighbours;
mod purchase;
mod world;

use dovetail_model::{Cluster, Plan};

pub use fault::{Fault, Problem};
use world::World;

/// Everything that is wrong with the plan. It is valid if there is nothing.
///
/// Each placement is judged as if all before it had happened, faulty ones too. Other placements may depend on
/// one that a caller drops, so audit what is left again.
pub fn audit(cluster: &Cluster, plan: &Plan) -> Vec<Fault> {
    let mut faults = Vec::new();
    let daemons = cluster.daemons();
    let variants = purchase::check(cluster, plan, &daemons, &mut faults);
    let world = World::new(cluster, plan, &daemons, &variants, &mut faults);
    fit::check(&world, &mut faults);
    neighbours::check(&world, &mut faults);
    faults
}
