//! Seeded faults: crashes between requests, refused requests, lost replies, and watches that lag.

use std::collections::BTreeSet;

use dovetail_model::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

const SEEDS: u64 = 40;
const NODE_LIMIT: usize = 12;

fn faulty_world(seed: u64) -> World {
    let mut world = World::new();
    world.reseed(seed);
    world.configure(|settings| settings.steering = !seed.is_multiple_of(4));
    world.edit_pool(|pool| {
        pool.limits = [(keys::NODES.into(), NODE_LIMIT as i64)].into();
        pool.disruption.budgets = vec![budget(BudgetSize::Nodes(2))];
    });
    world.start_faults(0.03, 0.1, 0.1);
    world.restart();
    world
}

fn run_checked(world: &mut World, seconds: i64, seed: u64) {
    world.run_checking(seconds, |world| {
        let live = || world.cluster().claims().values().filter(|claim| claim.meta.deleting.is_none());
        assert!(live().count() <= NODE_LIMIT, "seed {seed}: past the pool's limit");
        let has_claim = |instance: &&Instance| world.cluster().claims().contains_key(&instance.claim);
        assert!(world.instances().iter().all(has_claim), "seed {seed}: an instance outlived its claim");
    });
    let launched: BTreeSet<_> = world.launches().iter().map(|(_, uid)| uid).collect();
    assert_eq!(launched.len(), world.launches().len(), "seed {seed}: a claim was launched twice");
}

#[test]
fn no_pod_gets_two_nodes() {
    for seed in 0..SEEDS {
        let mut world = faulty_world(seed);
        // Each pod fills a node, so the right number of launches is known.
        world.deploy("web", 6, pod(8000));
        run_checked(&mut world, 45, seed);
        world.stop_faults();
        run_checked(&mut world, 60, seed);
        assert!(world.is_at_rest(), "seed {seed}");
        // A launch that fails for a minute is given up, and rightly made again.
        let stalled = world.removed("launch_stalled");
        assert!(
            (6..=6 + stalled).contains(&world.launches().len()),
            "seed {seed}: {} launches",
            world.launches().len()
        );
    }
}

#[test]
fn moves_are_finished_or_undone_and_leave_nothing_behind() {
    let mut undone = 0;
    for seed in 0..SEEDS {
        let nodes = [1, 3, 10][seed as usize % 3];
        let mut world = World::oversized(nodes);
        world.reseed(seed);
        world.configure(|settings| settings.steering = !seed.is_multiple_of(4));
        world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(2))]);
        world.limit_evictions("web", 2);
        world.start_faults(0.05, 0.1, 0.1);
        world.restart();
        for _ in 0..90 {
            run_checked(&mut world, 1, seed);
            assert!(world.disrupting() <= 2, "seed {seed}: past the budget");
            assert!(!world.has_unschedulable_pods(), "seed {seed}: a pod was evicted with no place to go");
        }
        world.stop_faults();
        run_checked(&mut world, 600, seed);
        world.assert_clean();
        // An undone move can leave pods on its replacement, and moving them again may not repay.
        let extra = usize::from(!world.undone().is_empty());
        assert!(world.fleet().len() <= nodes.div_ceil(8) + extra, "seed {seed}");
        assert!(nodes > 1 || world.fleet() == ["small"], "seed {seed}");
        undone += world.undone().len();
    }
    assert!(undone > 0, "no crash cut a move short");
}

#[test]
fn churn_leaks_nothing_and_comes_to_rest() {
    for seed in 0..SEEDS {
        let (mut world, mut rng) = (faulty_world(seed), ChaCha8Rng::seed_from_u64(seed));
        world.add_daemon(daemon("agent", 200, &[]));
        for _ in 0..10 {
            let (name, size) = [("small", 500), ("medium", 1500), ("large", 5000)][rng.random_range(0..3)];
            let replicas = rng.random_range(0..5);
            world.deploy(name, replicas, pod(size));
            match rng.random_range(0..6) {
                0 if !world.cluster().claims().is_empty() => world.delete_claim(world.first_claim()),
                1 if !world.cluster().nodes().is_empty() => world.delete_node(world.first_node()),
                2 => world.sell_out("", "a", 24 * 3600),
                _ => {}
            }
            let seconds = rng.random_range(1..15);
            run_checked(&mut world, seconds, seed);
        }
        world.stop_faults();
        // A Node that was deleted before the controller saw it costs its claim the whole registration timeout.
        let awaits_node = |world: &World| world.cluster().machines().any(|machine| machine.node.is_none());
        run_checked(&mut world, 240, seed);
        if awaits_node(&world) {
            run_checked(&mut world, 15 * 60, seed);
        }
        assert!(world.is_at_rest(), "seed {seed}");
        assert_eq!(world.instances().len(), world.cluster().nodes().len(), "seed {seed}");
        for node in world.cluster().nodes().values() {
            assert!(hard_taints(node).is_empty() && !node.cordoned, "seed {seed}: {node:?}");
            assert!(world.cluster().pods_on(&node.meta.name).any(|pod| pod.is_movable()), "seed {seed}: {node:?}");
        }

        for name in ["small", "medium", "large"] {
            world.deploy(name, 0, pod(1));
        }
        run_checked(&mut world, 120, seed);
        assert!(world.is_bare(), "seed {seed}");
    }
}
