//! What `propose` makes of a cluster and of the controller's situation.

use std::sync::Arc;

use dovetail_model::{Blocker, KeepReason};
use dovetail_model::{Budget, BudgetSize, Catalog, Claim, Class, Cluster, Conditions, ConsolidationPolicy};
use dovetail_model::{Condition, Labels, Owner, SchedulingSpec};
use dovetail_model::{DoNotDisrupt, InstanceType, MachineId, Meta, Node, ObjectId, Offering, Phase, Pod, Pool, Price};
use dovetail_model::{Kind, ObjectRef, PodBudget, Resources, Selector, SignedDuration, Timestamp, keys};
use dovetail_planner::{DisruptionInputs, DisruptionPlan, Options, propose};

const MARKET: [(&str, &str); 2] = [(keys::ZONE, "a"), (keys::CAPACITY_TYPE, "on-demand")];

/// Minutes after midnight.
fn at(minutes: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes)
}

fn id(name: &str) -> MachineId {
    MachineId::Claim(name.into())
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

fn pod(millicpus: i64) -> Pod {
    let needs = SchedulingSpec { requests: Resources::new(millicpus, 1 << 20, 1), ..SchedulingSpec::default() };
    let owner = Some(Owner { kind: "ReplicaSet".into(), name: "web".into() });
    Pod { needs: Arc::new(needs), owner, grace_period: SignedDuration::from_secs(30), ..Pod::default() }
}

fn ready() -> Condition {
    let (kind, reason, message) = ("Ready".into(), "Ready".into(), String::new());
    Condition { kind, status: Some(true), reason, message, since: at(0), observed_generation: None }
}

fn size(cpus: i64) -> Resources {
    Resources::new(cpus * 1000, 1 << 40, 110)
}

/// A node is its name, its CPUs, and the millicpus of its pods `NODE-0` and so on. A CPU costs $1, up to 8 of them.
fn cluster(nodes: &[(&str, i64, &[i64])]) -> Cluster {
    let instance_type = |cpus: i64| InstanceType {
        name: cpus.to_string().into(),
        labels: labels(&[(keys::INSTANCE_TYPE, &cpus.to_string())]),
        capacity: size(cpus),
        allocatable: size(cpus),
        offerings: vec![Offering {
            labels: Arc::new(labels(&MARKET)),
            price: Price::from_dollars(cpus as f64),
            available: true,
            ..Offering::default()
        }],
        ..InstanceType::default()
    };
    let mut pool = Pool { meta: Meta { name: "pool".into(), ..Meta::default() }, ..Pool::default() };
    pool.disruption.consolidate_after = Some(SignedDuration::from_mins(10));
    let mut cluster = Cluster::default();
    cluster.classes.insert(pool.template.class.clone(), Class::default());
    cluster.catalogs.insert("pool".into(), Arc::new(Catalog::new((1..=8).map(instance_type).collect(), &[])));
    cluster.pools.insert("pool".into(), pool);
    for &(name, cpus, pods) in nodes {
        let own = [(keys::NODE_POOL, "pool"), (keys::INITIALIZED, "true"), (keys::INSTANCE_TYPE, &cpus.to_string())];
        let meta = Meta { name: name.into(), labels: labels(&[&own[..], &MARKET].concat()), ..Meta::default() };
        let mut claim = Claim { meta: meta.clone(), ..Claim::default() };
        claim.status.provider_id = Some(name.into());
        cluster.insert_claim(claim);
        let (provider_id, conditions) = (Some(name.into()), Conditions(vec![ready()]));
        cluster.insert_node(Node { meta, provider_id, conditions, allocatable: size(cpus), ..Node::default() });
        for (index, millicpus) in pods.iter().enumerate() {
            let id = ObjectId::new("default", format!("{name}-{index}"));
            cluster.insert_pod(Pod { id, node: Some(name.into()), phase: Phase::Running, ..pod(*millicpus) });
        }
    }
    cluster
}

fn edit_pod(cluster: &mut Cluster, name: &str, edit: impl FnOnce(&mut Pod)) {
    let mut pod = Pod::clone(&cluster.pods()[&ObjectId::new("default", name)]);
    edit(&mut pod);
    cluster.insert_pod(pod);
}

fn pool(cluster: &mut Cluster) -> &mut Pool {
    cluster.pools.get_mut("pool").unwrap()
}

fn at_one(cluster: &Cluster, situation: &DisruptionInputs) -> DisruptionPlan {
    propose(cluster, situation, &Options::default(), at(60))
}

/// The nodes that are removed, and what is bought.
fn outcome(cluster: &Cluster, situation: &DisruptionInputs) -> (Vec<String>, f64) {
    let moves = at_one(cluster, situation).moves;
    let mut removed: Vec<_> = moves.iter().flat_map(|each| &each.sources).map(ToString::to_string).collect();
    removed.sort();
    (removed, moves.iter().map(|each| each.plan.price()).sum::<Price>().per_hour())
}

#[test]
fn busy_and_settling_nodes_take_no_pods_but_those_backing_off_do() {
    let mut cluster = cluster(&[("a", 4, &[1000]), ("host", 4, &[3000])]);
    let backing_off = DisruptionInputs { machines_backing_off: [id("host")].into(), ..DisruptionInputs::default() };
    assert_eq!(outcome(&cluster, &backing_off), (vec!["a".into()], 0.0));
    let busy = DisruptionInputs { busy: [id("host")].into(), ..DisruptionInputs::default() };
    assert_eq!(outcome(&cluster, &busy), (vec!["a".into()], 1.0));
    let paused = DisruptionInputs { pools_backing_off: ["pool".into()].into(), ..DisruptionInputs::default() };
    assert_eq!(
        at_one(&cluster, &paused).kept,
        [(id("a"), KeepReason::BackingOff), (id("host"), KeepReason::BackingOff)]
    );

    let mut claim = cluster.claims()["host"].clone();
    claim.status.last_pod_event = Some(at(55));
    cluster.insert_claim(claim);
    assert_eq!(outcome(&cluster, &DisruptionInputs::default()), (vec!["a".into()], 1.0));
    assert_eq!(at_one(&cluster, &DisruptionInputs::default()).next_change, Some(at(65)));
}

#[test]
fn an_empty_node_that_is_left_to_another_step_takes_no_pods() {
    let cluster = cluster(&[("a", 4, &[1000]), ("idle", 1, &[])]);
    let situation = DisruptionInputs { ..DisruptionInputs::default() };
    assert_eq!(outcome(&cluster, &situation), (vec!["a".into()], 1.0));
    assert_eq!(at_one(&cluster, &situation).kept, [(id("idle"), KeepReason::Empty)]);
}

#[test]
fn a_recent_move_triples_a_toll_and_no_pod_is_free() {
    let mut cluster = cluster(&[("a", 8, &[1000])]);
    let eviction_cost = |cluster: &Cluster, situation| at_one(cluster, &situation).moves[0].eviction_cost.per_hour();
    let ordinary = eviction_cost(&cluster, DisruptionInputs::default());
    let moved =
        DisruptionInputs { recently_moved: [ObjectId::new("default", "a-0")].into(), ..DisruptionInputs::default() };
    assert!(ordinary > 0.0 && (eviction_cost(&cluster, moved) / ordinary - 3.0).abs() < 1e-6);
    edit_pod(&mut cluster, "a-0", |pod| pod.deletion_cost = Some(i32::MIN));
    assert!((eviction_cost(&cluster, DisruptionInputs::default()) / ordinary - 0.25).abs() < 1e-6);
}

#[test]
fn under_when_empty_pods_that_cost_nothing_go_only_to_free_room() {
    for (neighbour, removed) in [(3000, vec!["a".to_owned()]), (3500, vec![])] {
        let mut cluster = cluster(&[("a", 4, &[1000]), ("host", 4, &[neighbour])]);
        pool(&mut cluster).disruption.policy = ConsolidationPolicy::WhenEmpty;
        edit_pod(&mut cluster, "a-0", |pod| pod.deletion_cost = Some(i32::MIN));
        assert_eq!(outcome(&cluster, &DisruptionInputs::default()), (removed, 0.0));
    }
}

#[test]
fn balanced_keeps_the_part_of_a_move_that_repays_its_disruption() {
    // Removing both saves 6 of 16 dollars and disturbs the whole pool, a score under a half.
    let mut cluster = cluster(&[("crowded", 8, &[2250; 3]), ("sparse", 8, &[2250])]);
    let mut situation = DisruptionInputs::default();
    situation.params.saving_per_eviction = 0.0;
    assert_eq!(outcome(&cluster, &situation), (vec!["crowded".into(), "sparse".into()], 10.0));
    pool(&mut cluster).disruption.policy = ConsolidationPolicy::Balanced;
    assert_eq!(outcome(&cluster, &situation), (vec!["sparse".into()], 3.0));
    assert_eq!(at_one(&cluster, &situation).kept, [(id("crowded"), KeepReason::Unbalanced("pool".into()))]);
}

#[test]
fn says_when_the_clock_changes_the_answer() {
    let mut cluster = cluster(&[("a", 4, &[1000])]);
    let next = |cluster: &Cluster, now| {
        let proposal = propose(cluster, &DisruptionInputs::default(), &Options::default(), at(now));
        (proposal.moves.len(), proposal.next_change)
    };
    // Evictions get cheaper once the load has been steady for 5 minutes.
    assert_eq!(next(&cluster, 60), (1, Some(at(65))));
    edit_pod(&mut cluster, "a-0", |pod| {
        (pod.started, pod.do_not_disrupt) = (Some(at(0)), DoNotDisrupt::For(SignedDuration::from_mins(70)));
    });
    let window = Some(("0 2 * * *".into(), SignedDuration::from_mins(30)));
    pool(&mut cluster).disruption.budgets = vec![Budget { size: BudgetSize::Nodes(0), reasons: None, window }];
    assert_eq!(next(&cluster, 60), (0, Some(at(70))));
    assert_eq!(next(&cluster, 70), (1, Some(at(75))));
    assert_eq!(next(&cluster, 120), (0, Some(at(150))));
    assert_eq!(next(&cluster, 150), (1, Some(at(155))));
}

#[test]
fn a_spent_budget_does_not_hide_one_that_cannot_be_read() {
    let mut cluster = cluster(&[("a", 4, &[1000])]);
    let other = Pod { id: ObjectId::new("shop", "cart"), node: Some("a".into()), phase: Phase::Running, ..pod(1) };
    cluster.insert_pod(other);
    let (spent, unreadable) = (ObjectId::new("default", "spent"), ObjectId::new("shop", "garbled"));
    for id in [spent, unreadable.clone()] {
        let budget = PodBudget { id: id.clone(), selector: Selector::AllOf(Vec::new()), ..PodBudget::default() };
        cluster.pod_budgets.insert(id, budget);
    }
    cluster.problems.insert(ObjectRef { kind: Kind::PodDisruptionBudget, id: unreadable.clone() }, "spec".into());
    let kept = at_one(&cluster, &DisruptionInputs::default()).kept;
    assert_eq!(kept, [(id("a"), KeepReason::Blocked(Blocker::UnreadableBudget(unreadable)))]);
}
