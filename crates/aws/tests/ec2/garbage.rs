use dovetail_aws::api::{Action, Instance, InstanceProfile, InstanceState, TemplateRequest};
use dovetail_cloud::{ClassInUse, InUse, Presence, Target, Termination};

use crate::*;

pub(crate) async fn collect_garbage(world: &World, claims: Vec<Claim>) -> Result<(), Error> {
    let classes = vec![ClassInUse { json: world.object.to_string().into(), class: None }];
    world.ec2.collect_garbage(&InUse { classes, claims }).await
}

fn target(id: &str) -> Target {
    Target::ProviderId(format!("aws:///{A}/{id}").into())
}

/// Things that are like the class's own in all but one way.
fn add_strangers(world: &World) {
    let mut account = world.account();
    let template = account.templates.values().next().unwrap().clone();
    let mut of_other_cluster = TemplateRequest { name: "karpenter.k8s.aws/1".into(), ..template.clone() };
    of_other_cluster.tags.insert("eks:eks-cluster-name".into(), "dev".into());
    let templates = [of_other_cluster, TemplateRequest { name: "node-group".into(), ..template }];
    account.templates.extend(templates.map(|each| (each.name.clone(), each)));
    let profile = account.profiles.values().next().unwrap().clone();
    let profiles = [
        InstanceProfile { name: "elsewhere".into(), path: "/karpenter/us-west-2/prod2/x/".into(), ..profile.clone() },
        InstanceProfile { name: "untagged".into(), tags: Tags::new(), ..profile },
    ];
    account.profiles.extend(profiles.map(|each| (each.name.clone(), each)));
}

#[tokio::test]
async fn only_this_clusters_instances_are_listed_or_ended() {
    let world = World::ready().await;
    world.launch(&small_claim("a"), FIRST).await.unwrap();
    let ours = world.account().instances[0].clone();
    let of_auto_mode = tags(&[("eks:eks-cluster-name", "prod"), (keys::NODE_POOL, "system")]);
    world.account().instances.extend([
        Instance { id: "i-auto".into(), tags: of_auto_mode, ..ours.clone() },
        Instance { id: "i-ended".into(), state: InstanceState::Terminated, ..ours },
    ]);
    let listed: Vec<_> =
        world.ec2.list().await.unwrap().into_iter().map(|each| (each.provider_id, each.claim)).collect();
    assert_eq!(listed, [("aws:///us-west-2a/i-0".into(), "a".into())]);
    assert!(world.ec2.terminate(&target("i-auto")).await.is_err());
    assert_eq!(world.account().count(Action::TerminateInstances), 0);

    world.account().failing.insert(Action::DescribeInstances, THROTTLED);
    assert!(world.ec2.list().await.is_err());
}

#[tokio::test]
async fn an_instance_that_does_not_show_yet_has_not_ended() {
    for target in [target("i-0"), Target::Claim { name: "a".into(), uid: "a-uid".into() }] {
        let world = World::ready().await;
        world.launch(&small_claim("a"), FIRST).await.unwrap();
        world.launch(&small_claim("b"), FIRST).await.unwrap();
        world.account().hides_instances = true;
        assert_eq!(world.ec2.terminate(&target).await, Ok(Termination::NotFound));
        world.account().hides_instances = false;
        for _ in 0..2 {
            assert_eq!(world.ec2.terminate(&target).await, Ok(Termination::Begun));
        }
        assert_eq!(world.account().count(Action::TerminateInstances), 1);
        world.account().instances[0].state = InstanceState::Terminated;
        assert_eq!(world.ec2.terminate(&self::target("i-0")).await, Ok(Termination::Complete));
    }
}

#[tokio::test]
async fn only_the_state_terminated_confirms_that_an_instance_has_ended() {
    let world = World::ready().await;
    let id = world.launch(&small_claim("a"), FIRST).await.unwrap().instance.provider_id;
    world.account().instances[0].tags.clear();
    assert_eq!(world.ec2.list().await, Ok(Vec::new()));
    for (state, expected) in [
        (InstanceState::Running, Presence::Exists),
        (InstanceState::ShuttingDown, Presence::Exists),
        (InstanceState::Terminated, Presence::Ended),
    ] {
        world.account().instances[0].state = state;
        assert_eq!(world.ec2.look_up_instance(&id).await, Ok(expected));
    }
    world.account().hides_instances = true;
    assert_eq!(world.ec2.look_up_instance(&id).await, Ok(Presence::Unknown));
    world.account().failing.insert(Action::DescribeInstances, THROTTLED);
    assert!(world.ec2.look_up_instance(&id).await.is_err());
}

#[tokio::test]
async fn tagging_adds_only_what_is_absent() {
    for (given, expected) in [(json!({}), "node-1"), (json!({"Name": "mine"}), "mine")] {
        let mut world = World::new();
        world.edit("tags", given);
        world.settle().await;
        let mut claim = small_claim("a");
        claim.status.provider_id = Some(world.launch(&claim, FIRST).await.unwrap().instance.provider_id);
        claim.status.node_name = Some("node-1".into());
        world.ec2.tag(&claim).await.unwrap();
        assert_eq!(world.account().instances[0].tags["Name"], expected);
    }
}

#[tokio::test]
async fn idle_templates_go_and_come_back_when_needed() {
    let world = World::ready().await;
    add_strangers(&world);
    world.pass_minutes(5);
    world.launch(&small_claim("a"), FIRST).await.unwrap();
    world.pass_minutes(5);
    collect_garbage(&world, Vec::new()).await.unwrap();
    assert_eq!(world.account().count(Action::DeleteLaunchTemplate), 1, "only the dry run's is idle");

    world.pass_minutes(5);
    world.account().failing.insert(Action::DescribeLaunchTemplates, THROTTLED);
    assert!(collect_garbage(&world, Vec::new()).await.is_err());
    world.account().failing.clear();
    collect_garbage(&world, Vec::new()).await.unwrap();
    assert_eq!(world.account().templates.keys().collect::<Vec<_>>(), ["karpenter.k8s.aws/1", "node-group"]);
    world.launch(&small_claim("b"), FIRST).await.unwrap();
}

#[tokio::test]
async fn a_profile_goes_an_hour_after_its_last_use() {
    let mut world = World::ready().await;
    add_strangers(&world);
    let silent = small_claim("a");
    let mut telling = silent.clone();
    telling.meta.annotations = world.launch(&silent, FIRST).await.unwrap().annotations;
    world.edit("role", json!("other"));
    world.settle().await;
    for claims in [vec![silent.clone()], vec![silent], vec![telling.clone()], vec![telling], Vec::new()] {
        world.pass_minutes(60);
        collect_garbage(&world, claims).await.unwrap();
        assert_eq!(world.account().profiles.len(), 4);
    }
    world.pass_minutes(60);
    collect_garbage(&world, Vec::new()).await.unwrap();
    let current = world.object["status"]["instanceProfile"].as_str().unwrap();
    assert_eq!(world.account().profiles.keys().collect::<Vec<_>>(), ["elsewhere", current, "untagged"]);
}

#[tokio::test]
async fn a_released_class_takes_only_its_own_with_it() {
    let mut world = World::ready().await;
    add_strangers(&world);
    let released = world.object.to_string();
    world.object["metadata"] = json!({"name": "second", "uid": "second-uid"});
    (world.object["status"], world.class) = (Value::Null, None);
    world.settle().await;
    for _ in 0..2 {
        world.ec2.release_class(&released).await.unwrap();
    }
    let account = world.account();
    assert_eq!(
        [Action::DeleteLaunchTemplate, Action::DeleteInstanceProfile].map(|action| account.count(action)),
        [1, 1]
    );
    assert!(account.profiles.contains_key(world.object["status"]["instanceProfile"].as_str().unwrap()));
    assert_eq!((account.templates.len(), account.profiles.len()), (3, 3));
}
