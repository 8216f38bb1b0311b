//! What `plan`, `explain` and `top` make of a cluster while the controller moves pods in it.

use dovetail_model::*;
use dovetail_planner::{Forecast, MoveRecord, MoveRole, NodeOutcome};

use crate::support::*;

fn forecast(world: &World) -> Forecast {
    Forecast::new(&world.snapshot(), Default::default(), Default::default(), Default::default(), world.now())
}

fn claims_with(world: &World, role: MoveRole) -> Vec<Name> {
    let claims = world.cluster().claims().values().filter(|claim| claim.meta.deleting.is_none());
    let has_role = |claim: &&Claim| MoveRecord::on(claim).is_some_and(|(_, own)| own == role);
    claims.filter(has_role).map(|claim| claim.meta.name.clone()).collect()
}

#[test]
fn at_every_moment_of_a_move_a_forecast_shows_it_and_plans_nothing_else() {
    let mut world = World::oversized(3);
    world.set_budget(1);
    world.run_until(30, |world| claims_with(world, MoveRole::Source).len() == 3);
    let mut phases = Vec::new();
    world.run_until(300, |world| {
        let (sources, replacements) = (claims_with(world, MoveRole::Source), claims_with(world, MoveRole::Replacement));
        if sources.is_empty() {
            return true;
        }
        let (forecast, cluster) = (forecast(world), world.snapshot());
        let [under_way] = forecast.moves_under_way() else { panic!("{:?}", forecast.moves_under_way()) };
        assert_eq!((&under_way.sources, &under_way.replacements), (&sources, &replacements));
        phases.push(under_way.record.phase);
        let plan = forecast.plan();
        assert_eq!((plan.moves.len(), forecast.pending.new_nodes.len()), (0, 0));
        let removed: Vec<_> = forecast.removals(&cluster, &plan).map(|(machine, _)| machine.id().to_string()).collect();
        assert_eq!(removed, sources);
        for (claims, role) in [(sources, MoveRole::Source), (replacements, MoveRole::Replacement)] {
            for claim in claims {
                assert_eq!(
                    forecast.outcome(&MachineId::Claim(claim)),
                    Some(NodeOutcome::InMove(under_way.clone(), role))
                );
            }
        }
        false
    });
    phases.dedup();
    assert_eq!(phases.len(), 2, "launching, then draining");
}

#[test]
fn a_forecast_of_a_rollout_leaves_out_the_wave_that_is_under_way() {
    let mut world = World::full(4);
    world.set_boot_time(|_| 60);
    world.set_image("new");
    world.run(30);
    let (forecast, cluster) = (forecast(&world), world.snapshot());
    let plan = forecast.plan();
    let planned = plan.replacements.iter().flat_map(|each| &each.moves).map(|each| each.sources.len()).sum::<usize>();
    assert_eq!((forecast.moves_under_way().len(), planned, forecast.removals(&cluster, &plan).count()), (1, 3, 4));
}
