//! Read-only questions about an installation, for `takeover check` and `doctor`.

use dovetail_cloud::ClassKind;
use dovetail_model::{Kind, ObjectId};
use dovetail_state::GatedKinds;
use http::Method;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::api::{Connection, Resource, send, within_timeout};
use crate::error::{Error, explain};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const OWN_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// The writes that the controller needs, as API group, resource and verbs. The reads follow from the watched kinds.
const WRITES: [(&str, &str, &[&str]); 8] = [
    ("karpenter.sh", "nodeclaims", &["create", "delete", "patch"]),
    ("karpenter.sh", "nodeclaims/status", &["patch"]),
    ("karpenter.sh", "nodepools", &["patch"]),
    ("karpenter.sh", "nodepools/status", &["patch"]),
    ("", "nodes", &["delete", "patch"]),
    ("", "pods", &["delete"]),
    ("", "pods/eviction", &["create"]),
    ("", "events", &["create", "patch"]),
];

impl Connection {
    /// Finds a controller's Deployment by name or, with no name, by its labels.
    pub async fn deployments(&self, named: Option<&ObjectId>, selector: &str) -> Result<Vec<Deployment>, Error> {
        let found = match named {
            Some(id) => within_timeout(Api::namespaced(self.client.clone(), &id.namespace).get(&id.name))
                .await
                .map(|it| vec![it]),
            None => {
                let params = ListParams::default().labels(selector);
                within_timeout(Api::all(self.client.clone()).list(&params)).await.map(|list| list.items)
            }
        };
        found.map_err(|error| Error::Read { what: "the controller's Deployment", cause: explain(&error) })
    }

    /// The API version and name of each kind that the server has in the groups.
    pub async fn served_kinds(&self, groups: &[&str]) -> Result<Vec<(String, String)>, Error> {
        let failed = |error| Error::Read { what: "the API's kinds", cause: explain(&error) };
        let mut served = Vec::new();
        let all = within_timeout(self.client.list_api_groups()).await.map_err(failed)?.groups;
        for group in all.iter().filter(|group| groups.contains(&group.name.as_str())) {
            for version in group.versions.iter().map(|each| &each.group_version) {
                let listed = within_timeout(self.client.list_api_group_resources(version)).await.map_err(failed)?;
                let kinds = listed.resources.into_iter().filter(|each| !each.name.contains('/'));
                served.extend(kinds.map(|each| (version.clone(), each.kind)));
            }
        }
        Ok(served)
    }

    /// The permissions that the controller needs and the service account lacks, such as `patch pods`. Those on
    /// its Lease are checked if that is given.
    pub async fn missing_rights(
        &self,
        account: &ObjectId,
        (class, gated): (ClassKind, GatedKinds),
        steers: bool,
        lease: Option<&ObjectId>,
    ) -> Result<Vec<String>, Error> {
        let mut needed = Vec::new();
        for resource in Resource::all(class, gated).into_iter().filter(|it| !it.is_often_absent()) {
            needed.extend(["list", "watch"].map(|verb| (resource.group, resource.plural.to_owned(), verb)));
            if matches!(resource.kind, Kind::NodeClass | Kind::CapacityBuffer) {
                needed.push((resource.group, format!("{}/status", resource.plural), "patch"));
            }
        }
        needed.push((class.group, class.plural.into(), "patch"));
        if steers {
            needed.extend(["get", "patch"].map(|verb| ("", "pods".into(), verb)));
        }
        for (group, resource, verbs) in WRITES {
            needed.extend(verbs.iter().map(|verb| (group, resource.into(), *verb)));
        }
        let mut needed: Vec<_> = needed.iter().map(|(group, resource, verb)| right(group, resource, verb)).collect();
        if let Some(ObjectId { namespace, name }) = lease {
            // RBAC cannot limit a create by name.
            for (verb, name) in [("create", ""), ("get", name), ("update", name)] {
                let (_, mut attributes) = right("coordination.k8s.io", "leases", verb);
                (attributes["namespace"], attributes["name"]) = (json!(namespace), json!(name));
                needed.push((format!("{verb} leases in {namespace}"), attributes));
            }
        }
        let ObjectId { namespace, name } = account;
        let user = format!("system:serviceaccount:{namespace}:{name}");
        // The controller's own account may review only itself.
        if self.review(WHO_AM_I, json!({})).await.is_ok_and(|status| status["userInfo"]["username"] == user) {
            return self.refused(OWN_REVIEWS, json!({}), needed).await;
        }
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        self.refused(REVIEWS, json!({"user": user, "groups": groups}), needed).await
    }

    /// Which of these verbs on nodes, and on the namespace's pods, the caller may not use.
    pub async fn own_missing_rights(
        &self,
        on_nodes: &[&str],
        (namespace, on_pods): (&str, &[&str]),
    ) -> Result<Vec<String>, Error> {
        let on_pods = on_pods.iter().map(|verb| {
            let (text, mut attributes) = right("", "pods", verb);
            attributes["namespace"] = json!(namespace);
            (format!("{text} in {namespace}"), attributes)
        });
        let needed = on_nodes.iter().map(|verb| right("", "nodes", verb)).chain(on_pods);
        self.refused(OWN_REVIEWS, json!({}), needed.collect()).await
    }

    async fn refused(&self, path: &str, mut spec: Value, needed: Vec<(String, Value)>) -> Result<Vec<String>, Error> {
        let mut missing = Vec::new();
        for (text, attributes) in needed {
            spec["resourceAttributes"] = attributes;
            if self.review(path, json!({"spec": spec})).await?["allowed"] != true {
                missing.push(text);
            }
        }
        Ok(missing)
    }

    /// Returns the review's status. The API server stores no review.
    async fn review(&self, path: &str, review: Value) -> Result<Value, Error> {
        let answer = send(&self.client, Method::POST, path, "json", &review).await;
        let answer = answer.map_err(|error| Error::Read { what: "an account's rights", cause: explain(&error) })?;
        Ok(serde_json::from_str::<Value>(&answer).unwrap_or_default().get("status").cloned().unwrap_or_default())
    }
}

/// How a permission is written, and the attributes with which it is reviewed.
fn right(group: &str, resource: &str, verb: &str) -> (String, Value) {
    let text = format!("{verb} {resource}");
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    (text, json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb}))
}
