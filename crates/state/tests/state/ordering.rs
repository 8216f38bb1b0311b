//! News that is late, repeated or unreadable.

use dovetail_model::{Change, DoNotDisrupt, Kind, Labels, ObjectRef};
use dovetail_state::Index;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::{KWOK, id, index, namespaced, yaml};

fn pod(uid: &str, version: u64, node: &str) -> Pod {
    yaml(&format!("{{metadata: {{name: web, uid: {uid}, resourceVersion: '{version}'}}, spec: {{nodeName: {node}}}}}"))
}

fn node_of_web(index: &Index) -> Option<&str> {
    index.cluster().pods().get(&id("web"))?.node.as_deref()
}

#[test]
fn reports_only_what_decisions_can_see() {
    let mut index = index();
    assert_eq!(index.apply(pod("a", 1, "one")), [Change::Pod { id: id("web"), previous: None }]);
    assert_eq!(index.apply(pod("a", 2, "one")), []);
    let previous = index.cluster().pods().get(&id("web")).cloned();
    assert_eq!(index.apply(pod("a", 3, "two")), [Change::Pod { id: id("web"), previous }]);
}

#[test]
fn ignores_an_older_version() {
    let mut index = index();
    index.apply(pod("a", 10, "new"));
    assert_eq!(index.apply(pod("a", 9, "old")), []);
    assert_eq!(node_of_web(&index), Some("new"));
}

#[test]
fn nothing_brings_a_removed_object_back() {
    let mut index = index();
    index.apply(pod("a", 1, "one"));
    assert_eq!(index.remove(&namespaced(Kind::Pod, "web"), None).len(), 1);
    assert_eq!(index.apply(pod("a", 2, "one")), []);
    // Its removal can even be the first that is heard of it.
    index.remove(&namespaced(Kind::Pod, "web"), Some("b"));
    assert_eq!(index.apply(pod("b", 3, "one")), []);
    assert!(index.cluster().pods().is_empty());
}

#[test]
fn late_news_of_an_object_spares_its_successor() {
    let mut index = index();
    index.apply(pod("a", 1, "old"));
    index.apply(pod("b", 5, "new"));
    assert_eq!(index.apply(pod("a", 2, "old")), []);
    assert_eq!(index.remove(&namespaced(Kind::Pod, "web"), Some("a")), []);
    assert_eq!(node_of_web(&index), Some("new"));
    index.begin_list(Kind::Pod);
    assert_eq!(index.end_list(Kind::Pod).collect::<Vec<_>>(), [(namespaced(Kind::Pod, "web"), "b".into())]);
}

#[test]
fn an_unreadable_pod_keeps_its_node_until_it_is_readable() {
    let mut index = index();
    let metadata = json!({"name": "web", "uid": "a", "annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    index.apply_unreadable(
        Kind::Pod,
        KWOK,
        &json!({"metadata": metadata, "spec": {"nodeName": "one", "containers": 7}}),
        "spec: odd",
    );
    let held = index.cluster().pods_on("one").next().unwrap();
    assert_eq!((held.problem.as_deref(), held.do_not_disrupt), (Some("spec: odd"), DoNotDisrupt::Always));
    assert_eq!(index.cluster().problems[&namespaced(Kind::Pod, "web")], "spec: odd");

    index.apply(pod("a", 2, "one"));
    assert!(index.cluster().problems.is_empty());
}

#[test]
fn an_unreadable_budget_blocks_its_namespace() {
    let mut index = index();
    let json = json!({"metadata": {"name": "web"}, "spec": 1, "status": {"disruptionsAllowed": 3}});
    let changes = index.apply_unreadable(Kind::PodDisruptionBudget, KWOK, &json, "spec: odd");
    assert_eq!(changes, [Change::Other(namespaced(Kind::PodDisruptionBudget, "web"))]);
    let budget = &index.cluster().pod_budgets[&id("web")];
    assert!(budget.selector.matches(&Labels::new()));
    assert_eq!(budget.disruptions_allowed, 0);
}

#[test]
fn an_unreadable_claim_still_answers_for_its_instance() {
    let mut index = index();
    let json = json!({"metadata": {"name": "a"}, "spec": [], "status": {"providerID": "kwok://a"}});
    index.apply_unreadable(Kind::NodeClaim, KWOK, &json, "spec: odd");
    assert_eq!(index.cluster().claim_with_provider_id("kwok://a").unwrap().problem.as_deref(), Some("spec: odd"));

    index.remove(&ObjectRef::cluster_scoped(Kind::NodeClaim, "a"), None);
    assert!(index.cluster().claims().is_empty() && index.cluster().problems.is_empty());
}
