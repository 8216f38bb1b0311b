//! What the provider gives the planner to tell drift by.

use dovetail_api::ec2::HASH_KEYS;
use dovetail_model::{ClassHash, Meta};

use crate::*;

async fn class_hash(world: &World) -> ClassHash {
    world.read(false).await.unwrap().launch_spec.unwrap().class_hash
}

#[tokio::test]
async fn a_launch_carries_the_stamp_of_its_class_and_is_listed_with_its_network() {
    let world = World::ready().await;
    let launch = world.launch(&claim("a", &["m5.large"], A, keys::ON_DEMAND), FIRST).await.unwrap();
    let launch_spec = world.read(false).await.unwrap().launch_spec.unwrap();
    assert_eq!(
        HASH_KEYS.read(&Meta { annotations: launch.annotations, ..Meta::default() }),
        Some(launch_spec.class_hash)
    );

    assert_eq!(world.ec2.list().await.unwrap()[0].network, None);
    world.account().instances[0].subnet_id = "subnet-x".into();
    world.account().instances[0].security_group_ids = vec!["sg-x".into()];
    let network = world.ec2.list().await.unwrap().remove(0).network.unwrap();
    assert_eq!((&*network.subnet, network.security_groups), ("subnet-x", ["sg-x".into()].into()));
}

#[tokio::test]
async fn the_hash_covers_the_setting_for_the_bundle_or_else_the_clients() {
    let with = |bundle: &str| World::with(Settings { cluster_ca_bundle: Some(bundle.into()), ..Settings::default() });
    let of_client = class_hash(&World::new()).await;
    assert_eq!(class_hash(&with("Q0E=")).await, of_client);
    assert_ne!(class_hash(&with("T3RoZXI=")).await.value, of_client.value);
}

#[tokio::test]
async fn an_image_that_ec2_does_not_show_is_a_gap_and_is_sought_again() {
    for restarts in [false, true] {
        let mut world = World::new();
        world.account().parameters.insert(X86_PARAMETER.into(), "ami-new".into());
        world.settle().await;
        assert_eq!(world.message("AMIsReady"), "SSM names ami-new, which EC2 does not show");
        assert_eq!(world.object["status"]["conditions"][0]["reason"], ProviderCondition::INCOMPLETE);

        world.account().images.push(image("ami-new", "x86_64", 0));
        if restarts {
            world.restart();
        }
        world.settle().await;
        assert_eq!((world.ids("amis")[0], world.message("AMIsReady")), ("ami-new", ""));
    }
}

#[tokio::test]
async fn a_zone_with_no_types_is_a_gap() {
    let mut world = World::new();
    world.account().subnets[0].zone = "us-west-2c".into();
    world.settle().await;
    assert_eq!(world.message("SubnetsReady"), "EC2 lists no instance types in us-west-2c");
}
