use dovetail_model::{Labels, keys};
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};

use crate::{index, yaml};

fn zone(name: &str) -> Labels {
    [(keys::ZONE.into(), name.into())].into()
}

#[test]
fn a_volume_is_held_to_both_its_affinity_and_its_zone_labels() {
    let mut index = index();
    index.apply(yaml::<PersistentVolume>(
        "{metadata: {name: v, labels: {failure-domain.beta.kubernetes.io/zone: a__b}},
          spec: {awsElasticBlockStore: {}, nodeAffinity: {required: {nodeSelectorTerms:
              [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b, c]}]}]}}}}",
    ));
    let volume = &index.cluster().storage.volumes["v"];
    assert_eq!(["a", "b", "c"].map(|name| volume.nodes.matches(None, &zone(name))), [false, true, false]);
    assert_eq!(volume.driver.as_deref(), Some("ebs.csi.aws.com"));
}

#[test]
fn zone_labels_do_not_keep_a_volume_from_a_node_that_has_no_place() {
    let mut index = index();
    index.apply(yaml::<PersistentVolume>("{metadata: {name: v, labels: {topology.kubernetes.io/zone: a}}}"));
    let in_region = Labels::from([(keys::REGION.into(), "r".into())]);
    let reaches = |labels| index.cluster().storage.volumes["v"].nodes.matches(None, &labels);
    assert_eq!([Labels::new(), in_region, zone("a"), zone("b")].map(reaches), [true, false, true, false]);
}

#[test]
fn a_class_has_its_csi_driver_and_its_topologies() {
    let mut index = index();
    index.apply(yaml::<StorageClass>("{metadata: {name: local}, provisioner: kubernetes.io/no-provisioner}"));
    index.apply(yaml::<StorageClass>(
        "{metadata: {name: gp2}, provisioner: kubernetes.io/aws-ebs, volumeBindingMode: WaitForFirstConsumer,
          allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a]}]}]}",
    ));
    let [local, gp2] = ["local", "gp2"].map(|name| &index.cluster().storage.classes[name]);
    assert_eq!((local.driver.as_deref(), local.waits_for_consumer), (None, false));
    assert_eq!((gp2.driver.as_deref(), gp2.waits_for_consumer), (Some("ebs.csi.aws.com"), true));
    assert_eq!([local, gp2].map(|class| class.nodes.matches(None, &zone("b"))), [true, false]);
}

#[test]
fn only_drivers_with_a_count_have_a_limit() {
    let mut index = index();
    index.apply(yaml::<CSINode>(
        "{metadata: {name: a}, spec: {drivers: [{name: efs}, {name: ebs, allocatable: {count: 25}}]}}",
    ));
    assert_eq!(index.cluster().storage.attach_limits["a"], [("ebs".into(), 25)].into());
}
