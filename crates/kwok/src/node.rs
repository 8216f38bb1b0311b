//! The Node of a simulated machine, as its kubelet would register it.

use std::collections::BTreeMap;

use dovetail_model::{Claim, Instance, InstanceType, Labels, Name, Offering, Resources};
use dovetail_model::{format_quantity, keys, parse_quantity};
use k8s_openapi::api::core::v1::{Node, NodeSpec, NodeStatus, Taint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ObjectMeta;

use crate::offline::LABELS;

const SCHEME: &str = "kwok://";
/// The KWOK controller plays the kubelet of nodes that have this, as an annotation or a label.
const FAKE: (&str, &str) = ("kwok.x-k8s.io/node", "fake");
const CLAIM_ANNOTATION: &str = "dovetail.dev/nodeclaim";
const CLASS_LABEL: &str = "karpenter.kwok.sh/kwoknodeclass";
const LONGEST_LABEL_VALUE: usize = 63;

/// The ID follows from the claim alone, so a second launch can only name the first one's Node.
pub(crate) fn provider_id(claim: &str, uid: &str) -> Name {
    format!("{SCHEME}kwok-{}-{}", tail(claim, 200), uid.split('-').next().unwrap_or(uid)).into()
}

/// The name of the instance's Node, unless the ID is another cloud's.
pub(crate) fn name(provider_id: &str) -> Option<&str> {
    provider_id.strip_prefix(SCHEME)
}

/// The end of a name, which is its random part, cut so that it is still a name.
fn tail(name: &str, most: usize) -> &str {
    name[name.ceil_char_boundary(name.len().saturating_sub(most))..].trim_start_matches(['-', '.'])
}

pub(crate) fn labels(instance_type: &InstanceType, offering: &Offering) -> Labels {
    let price = format!("{:.6}", offering.price.per_hour());
    let own = [FAKE, ("kwok-partition", "a"), ("eks-node-viewer/instance-price", &price)];
    let own = own.map(|(key, value)| (key.into(), value.into()));
    own.into_iter().chain(instance_type.labels.clone()).chain(Labels::clone(&offering.labels)).collect()
}

pub(crate) fn of_instance(instance: &Instance, claim: &Claim) -> Node {
    let mut labels = claim.known_labels();
    labels.extend(instance.labels.clone());
    labels.insert(keys::HOSTNAME.into(), tail(&instance.claim, LONGEST_LABEL_VALUE).into());
    for (alias, stable) in LABELS.all_aliases() {
        labels.extend(labels.get(stable).cloned().map(|value| (alias.into(), value)));
    }
    let annotations = [FAKE, (CLAIM_ANNOTATION, &instance.claim)].map(|(key, value)| (key.into(), value.into()));
    let unregistered = Taint { key: keys::UNREGISTERED_TAINT.into(), effect: "NoExecute".into(), ..Taint::default() };
    Node {
        metadata: ObjectMeta {
            name: name(&instance.provider_id).map(Into::into),
            labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
            annotations: Some(annotations.into()),
            ..ObjectMeta::default()
        },
        spec: Some(NodeSpec {
            provider_id: Some(instance.provider_id.to_string()),
            taints: Some(vec![unregistered]),
            ..NodeSpec::default()
        }),
        status: Some(NodeStatus {
            capacity: Some(quantities(&instance.capacity)),
            allocatable: Some(quantities(&instance.allocatable)),
            phase: Some("Pending".into()),
            ..NodeStatus::default()
        }),
    }
}

/// `None` for a Node that was not launched for a claim, such as a KWOK node made by hand.
pub(crate) fn to_instance(node: Node) -> Option<Instance> {
    let provider_id = node.spec?.provider_id.filter(|id| name(id) == node.metadata.name.as_deref())?;
    let mut labels: Labels = node.metadata.labels?.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    // Karpenter's nodes name their claim only as their host. A pool's label proves nothing: people add it by hand.
    let is_launched = labels.contains_key(keys::NODE_POOL) && labels.contains_key(CLASS_LABEL);
    let host = labels.remove(keys::HOSTNAME).filter(|_| is_launched);
    let claim = node.metadata.annotations.unwrap_or_default().remove(CLAIM_ANNOTATION).map(Name::from).or(host)?;
    labels.retain(|key, _| LABELS.stable(key) == key);
    let status = node.status.unwrap_or_default();
    Some(Instance {
        provider_id: provider_id.into(),
        claim,
        labels,
        capacity: resources(status.capacity),
        allocatable: resources(status.allocatable),
        image: None,
        launched: node.metadata.creation_timestamp?.0,
        network: None,
    })
}

fn quantities(resources: &Resources) -> BTreeMap<String, Quantity> {
    resources.iter().map(|(name, amount)| (name.to_owned(), Quantity(format_quantity(name, amount)))).collect()
}

fn resources(quantities: Option<BTreeMap<String, Quantity>>) -> Resources {
    quantities.iter().flatten().filter_map(|(name, text)| Some((name, parse_quantity(name, &text.0).ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use dovetail_model::Timestamp;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::{CLASS_KIND, Class, catalog, launch};

    fn launched(name: &str) -> (Instance, Node) {
        let mut claim = Claim::default();
        (claim.meta.name, claim.meta.uid) = (name.into(), "0a1b2c3d-4e5f".into());
        let instance = launch::choose(&catalog::built_in(), &claim, &Class::default(), Timestamp::UNIX_EPOCH).unwrap();
        let mut node = of_instance(&instance, &claim);
        node.metadata.creation_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        (instance, node)
    }

    #[test]
    fn a_node_gives_back_its_instance() {
        let (instance, node) = launched("default-abcde");
        assert_eq!(instance.provider_id, "kwok://kwok-default-abcde-0a1b2c3d");
        assert_eq!(node.metadata.labels.as_ref().unwrap()["beta.kubernetes.io/os"], "linux");
        assert_eq!(to_instance(node), Some(instance));
    }

    #[test]
    fn the_longest_claim_name_gives_a_valid_node() {
        let (instance, node) = launched(&format!("{}-{}", "a".repeat(190), "b".repeat(62)));
        assert_eq!(node.metadata.labels.as_ref().unwrap()[keys::HOSTNAME], "b".repeat(62));
        assert!(node.metadata.name.as_ref().unwrap().len() <= 253);
        assert_eq!(to_instance(node), Some(instance));
    }

    #[test]
    fn a_node_made_by_hand_is_no_instance() {
        let (_, mut node) = launched("by-hand");
        node.metadata.annotations = None;
        assert_eq!(to_instance(node.clone()), None);
        node.metadata.labels.as_mut().unwrap().insert(keys::NODE_POOL.into(), "default".into());
        assert_eq!(to_instance(node), None);
    }

    #[test]
    fn a_node_that_karpenter_launched_names_its_claim_as_its_host() {
        let (_, mut node) = launched("default-abcde");
        node.metadata.annotations = None;
        let class = CLASS_KIND.named("default");
        let labels = [keys::NODE_POOL.into(), class.label_key().into()].map(|key: String| (key, "default".into()));
        node.metadata.labels.as_mut().unwrap().extend(labels);
        assert_eq!(to_instance(node).unwrap().claim, "default-abcde");
    }
}
