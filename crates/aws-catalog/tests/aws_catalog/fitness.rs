use dovetail_api::ec2::Image;
use dovetail_aws_catalog::{PlacementGroup, Strategy, image_for, keys};

use crate::scene::Scene;

#[test]
fn a_class_rules_out_what_it_cannot_launch() {
    let card = |card, device, kind| {
        format!("networkInterfaces: [{{networkCardIndex: {card}, deviceIndex: {device}, interfaceType: {kind}}}]")
    };
    for (family, fields, unusable, usable) in [
        ("AL2023", "", "a1.large", "m6g.large"),
        ("Windows2022", "", "m6g.large", "m5.large"),
        ("AL2", "connectionTracking: {udpTimeout: 30}", "m4.large", "m5.large"),
        ("AL2", "cpuOptions: {nestedVirtualization: enabled}", "m5.large", "m8i.large"),
        ("AL2", &card(0, 0, "interface"), "m4.large", "m5.large"),
        ("AL2", &card(0, 3, "interface"), "m5.large", "m5.xlarge"),
        ("AL2", &card(1, 0, "interface"), "m5.xlarge", "p4d.24xlarge"),
        ("AL2", &card(0, 1, "efa-only"), "m5.xlarge", "c5n.18xlarge"),
    ] {
        assert_eq!(Scene::new(family, fields).offered(&[unusable, usable]), [usable], "{family} {fields}");
    }
    assert_eq!(Scene::new("Bottlerocket", "").offered(&["a1.large"]), ["a1.large"]);

    let mut scene = Scene::new("AL2023", "");
    scene.placement_group = Some(PlacementGroup { id: "pg-1".into(), strategy: Strategy::Cluster, partitions: 0 });
    assert_eq!(scene.offered(&["t3.large", "m5.large"]), ["m5.large"]);
}

#[test]
fn a_type_takes_the_first_image_that_fits_and_needs_one() {
    let (amd64, gpus) = ("{key: kubernetes.io/arch, operator: In, values: [amd64]}", keys::GPU_COUNT);
    let images: Vec<Image> = serde_saphyr::from_str(&format!(
        "- {{id: nvidia, requirements: [{amd64}, {{key: {gpus}, operator: Exists}}]}}\n\
         - {{id: plain, requirements: [{amd64}]}}"
    ))
    .unwrap();
    let mut scene = Scene::new("AL2023", "");
    let image_of = |name| image_for(&images, &scene.instance_type(name).labels).map(|image| image.id.as_str());
    assert_eq!(["g5.xlarge", "m5.large", "m6g.large"].map(image_of), [Some("nvidia"), Some("plain"), None]);

    scene.images = Some(images);
    assert_eq!(scene.offered(&["g5.xlarge", "m5.large", "m6g.large"]), ["g5.xlarge", "m5.large"]);
    scene.images = Some(Vec::new());
    assert!(scene.offered(&["m5.large"]).is_empty());
}
