use dovetail_aws::Difference;
use dovetail_aws::api::Action;

use crate::*;

fn publish(world: &World) {
    world.account().images.push(image("ami-new", "x86_64", 0));
    world.account().parameters.insert(X86_PARAMETER.into(), "ami-new".into());
}

#[tokio::test]
async fn each_type_boots_the_image_of_its_variant() {
    let world = World::ready().await;
    assert_eq!(world.ids("amis"), ["ami-gpu", "ami-arm", "ami-x86"]);
    for (name, image) in [("m5.large", "ami-x86"), ("m6g.large", "ami-arm"), ("g5.xlarge", "ami-gpu")] {
        let launch = world.launch(&claim(name, &[name], A, keys::ON_DEMAND), FIRST).await.unwrap();
        assert_eq!((launch.instance.image.as_deref(), &*world.template().image_id), (Some(image), image));
    }
}

#[tokio::test]
async fn aliases_name_the_documented_parameters() {
    let cases = [
        (
            "al2023@v20260101",
            "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/neuron/amazon-eks-node-al2023-x86_64-neuron-1.32-v20260101",
        ),
        ("al2@latest", "eks/optimized-ami/1.32/amazon-linux-2-arm64/recommended"),
        ("al2@v20250101", "eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v20250101"),
        ("bottlerocket@v1.50.0", "bottlerocket/aws-k8s-1.32-nvidia/arm64/1.50.0"),
        ("bottlerocket@latest", "bottlerocket/aws-k8s-1.32/x86_64/latest"),
        ("windows2022@latest", "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32"),
    ];
    for (alias, path) in cases {
        let mut world = World::new();
        world.cluster.version = "1.32".into();
        world.edit("amiSelectorTerms", json!([{"alias": alias}]));
        assert_eq!(world.look_up().await.unwrap()[0].reason, "AMINotFound");
        assert!(world.message("AMIsReady").contains(&format!("/aws/service/{path}/image_id")), "{alias}");
    }
    for alias in ["al2@latest", "windows2025@latest"] {
        let mut world = World::new();
        world.edit("amiSelectorTerms", json!([{"alias": alias}]));
        assert_eq!(world.look_up().await.unwrap()[0].reason, "UnsupportedAlias");
    }
}

#[tokio::test]
async fn a_search_takes_the_newest_that_is_not_deprecated_from_trusted_owners() {
    let mut world = World::new();
    let deprecated = Image { deprecation: Some(at(0)), ..image("ami-deprecated", "x86_64", 0) };
    world.account().images.extend([deprecated, image("ami-mac", "arm64_mac", 0)]);
    world.edit("amiFamily", json!("AL2023"));
    world.edit("amiSelectorTerms", json!([{"name": "node-*"}]));
    world.settle().await;
    assert_eq!(world.ids("amis"), ["ami-gpu", "ami-arm"]);
    assert_eq!(world.account().image_owners, [["self", "amazon"]]);

    world.edit("amiSelectorTerms", json!([{"ssmParameter": "/mine"}]));
    world.look_up().await.unwrap();
    assert_eq!(world.message("AMIsReady"), "there is no SSM parameter /mine");
    world.account().parameters.insert("/mine".into(), "ami-deprecated".into());
    world.settle().await;
    assert_eq!(world.object["status"]["amis"][0]["deprecated"], true);
}

#[tokio::test]
async fn an_alias_is_followed_daily_whatever_the_restarts() {
    let mut world = World::ready().await;
    publish(&world);
    world.pass_minutes(23 * 60);
    world.settle().await;
    world.restart();
    world.settle().await;
    assert!(world.ids("amis").contains(&"ami-x86"));
    world.pass_minutes(60);
    world.settle().await;
    assert_eq!(world.ids("amis"), ["ami-new", "ami-gpu", "ami-arm"]);
}

#[tokio::test]
async fn karpenters_images_are_kept_for_a_whole_day_after_a_takeover() {
    let mut world = World::ready().await;
    publish(&world);
    world.pass_minutes(23 * 60);
    world.object["metadata"]["annotations"] = json!({"karpenter.k8s.aws/ec2nodeclass-hash": "1"});
    world.restart();
    let differences = world.ec2.differences(&world.object, &world.cluster).await.unwrap();
    assert!(matches!(&differences[..], [Difference::Alias { to, .. }] if to.contains("ami-new")), "{differences:?}");
    world.settle().await;
    world.object["metadata"]["annotations"]["dovetail.dev/ec2nodeclass-fields"] = json!("1");
    for restarts in [false, true] {
        world.pass_minutes(12 * 60 - 1);
        if restarts {
            world.restart();
        }
        world.settle().await;
        assert!(world.ids("amis").contains(&"ami-x86"));
    }
    world.pass_minutes(2);
    world.settle().await;
    assert_eq!((world.ids("amis")[0], world.message("AMIsReady")), ("ami-new", ""));
}

#[tokio::test]
async fn a_deprecation_or_an_upgrade_ends_the_wait() {
    let mut world = World::ready().await;
    publish(&world);
    world.account().images[0].deprecation = Some(at(0));
    world.settle().await;
    assert_eq!(world.ids("amis")[0], "ami-new");

    for restarts in [false, true] {
        let mut world = World::ready().await;
        world.account().parameters.insert(X86_PARAMETER.replace("1.34", "1.35"), "ami-x86".into());
        world.cluster.version = "1.35".into();
        if restarts {
            world.restart();
        }
        world.settle().await;
        assert_eq!(world.ids("amis"), ["ami-x86"]);
    }
}

#[tokio::test]
async fn a_parameter_that_cannot_be_read_does_not_shorten_the_list() {
    let mut world = World::ready().await;
    world.pass_minutes(24 * 60);
    world.account().failing.insert(Action::GetParameter, ("ThrottlingException", ""));
    assert!(matches!(world.look_up().await, Err(Error::Unavailable(_))));
}
