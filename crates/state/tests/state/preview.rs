use dovetail_api::ec2::HASH_KEYS;
use dovetail_api::{NodeClaim, NodePool};
use dovetail_model::{Class, HashKeys, Meta, differing_keys};
use dovetail_state::{Index, NodeClass};

use crate::{EC2, index, node_class, yaml};

const CLASS_REF: &str = "{group: karpenter.k8s.aws, kind: EC2NodeClass, name: c}";

fn annotations(keys: HashKeys, hash: &str) -> String {
    format!("annotations: {{{}: '{hash}', {}: {}}}", keys.hash, keys.version, keys.karpenters)
}

fn class(in_metadata: &str, alias: &str, role: &str) -> NodeClass {
    node_class(
        EC2,
        &format!(
            "{{metadata: {{name: c, {in_metadata}}}, spec: {{role: {role}, amiSelectorTerms: [{{alias: {alias}}}],
            subnetSelectorTerms: [{{id: s}}], securityGroupSelectorTerms: [{{id: g}}]}}}}"
        ),
    )
}

fn pool(in_metadata: &str, expire_after: &str) -> NodePool {
    yaml(&format!(
        "{{metadata: {{name: p, {in_metadata}}},
           spec: {{template: {{spec: {{nodeClassRef: {CLASS_REF}, requirements: [], expireAfter: {expire_after}}}}}}}}}"
    ))
}

/// With a claim that is current, one that has drifted and one that has no hash. No hash is one that we would compute.
fn cluster(keys: HashKeys) -> Index {
    let mut index = index();
    index.apply(class(&format!("uid: u, {}", annotations(keys, "11")), "al2023@v1", "old"));
    index.apply(pool(&annotations(keys, "11"), "1h"));
    for (name, stamp) in [("a", annotations(keys, "11")), ("b", annotations(keys, "10")), ("c", String::new())] {
        index.apply(yaml::<NodeClaim>(&format!(
            "{{metadata: {{name: {name}, labels: {{karpenter.sh/nodepool: p}}, {stamp}}},
               spec: {{nodeClassRef: {CLASS_REF}, requirements: []}}}}"
        )));
    }
    index
}

fn held(index: &Index) -> &Class {
    &index.cluster().classes[&EC2.named("c")]
}

fn drifts(index: &Index, keys: HashKeys, owner: &Meta) -> Vec<bool> {
    index.cluster().claims().values().map(|claim| keys.differ(&claim.meta, owner).unwrap()).collect()
}

#[test]
fn an_edit_of_a_class_drifts_its_claims_and_names_the_field() {
    let mut index = cluster(HASH_KEYS.shared);
    assert_eq!(index.preview(class("", "al2023@v1", "new")).unwrap().fields, ["spec.role"]);
    assert_eq!(drifts(&index, HASH_KEYS.shared, &held(&index).meta), [true; 3]);
    let [old, new] =
        [&index.cluster().claims()["a"].meta, &held(&index).meta].map(|meta| HASH_KEYS.read(meta).unwrap());
    assert_eq!(differing_keys(&old.fields, &new.fields).collect::<Vec<_>>(), ["role"]);
    assert_eq!(held(&index).meta.uid, "u");

    index.preview(class("", "al2023@v1", "old")).unwrap();
    assert_eq!(drifts(&index, HASH_KEYS.shared, &held(&index).meta), [false, true, false]);
}

#[test]
fn what_only_aws_can_tell_is_returned_and_drifts_nothing() {
    let mut index = cluster(HASH_KEYS.shared);
    assert_eq!(index.preview(class("", "al2023@v2", "old")).unwrap().unknown_effect, ["spec.amiSelectorTerms"]);
    assert_eq!(drifts(&index, HASH_KEYS.shared, &held(&index).meta), [false, true, false]);
}

#[test]
fn a_pool_drifts_only_if_its_template_is_edited() {
    for (expire_after, expected) in [("60m", [false, true, false]), ("2h", [true; 3])] {
        let mut index = cluster(HashKeys::POOL);
        assert_eq!(index.preview(pool("", expire_after)).unwrap().fields.len(), usize::from(expected[0]));
        assert_eq!(drifts(&index, HashKeys::POOL, &index.cluster().pools["p"].meta), expected);
    }
    let (field, _) = cluster(HashKeys::POOL).preview(pool("", "30d")).unwrap_err();
    assert_eq!(field, "spec.template.spec.expireAfter");
}
