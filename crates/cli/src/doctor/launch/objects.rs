//! The trial's Node and pod.

use dovetail_aws::doctor::TRIAL_KEY;
use dovetail_controller::Connection;
use dovetail_model::keys;
use serde_json::{Value, json};

use super::progress::Poll;
use crate::doctor::TrialArgs;

const NODES: &str = "/api/v1/nodes";

pub(super) struct Objects<'a> {
    /// Of the trial and of its pod, and the value of the Node's label.
    pub(super) name: &'a str,
    args: &'a TrialArgs,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn path_of(node: &Value) -> String {
    format!("{NODES}/{}", text(&node["metadata"]["name"]))
}

impl<'a> Objects<'a> {
    pub(super) fn new(name: &'a str, args: &'a TrialArgs) -> Self {
        Self { name, args }
    }

    pub(super) fn pods(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.args.namespace)
    }

    fn path_of_pod(&self) -> String {
        format!("{}/{}", self.pods(), self.name)
    }

    /// It meets the Pod Security Standard `restricted`. It is bound from the start, so no autoscaler sees it pending.
    pub(super) fn pod(&self, node: &str) -> Value {
        let size = json!({"cpu": "50m", "memory": "64Mi"});
        let container = json!({
            "name": "main", "image": self.args.image, "resources": {"requests": size, "limits": size},
            "securityContext": {
                "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true,
            },
        });
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": self.name, "labels": {TRIAL_KEY: self.name}},
            "spec": {
                "nodeName": node, "tolerations": [{"operator": "Exists"}], "containers": [container],
                "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false,
                "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
            },
        })
    }

    async fn node(&self, connection: &Connection) -> Result<Option<Value>, String> {
        let list = connection.get(&format!("{NODES}?labelSelector={TRIAL_KEY}%3D{}", self.name)).await?;
        Ok(list.and_then(|list| list["items"].get(0).cloned()))
    }

    /// Gives the Node's name.
    pub(super) async fn registered(&self, connection: &Connection) -> Poll<String> {
        let node = match self.node(connection).await {
            Ok(Some(node)) => node,
            Ok(None) => return Poll::Waiting("no Node has registered".into()),
            Err(cause) => return Poll::Waiting(cause),
        };
        if !items(&node["spec"]["taints"]).any(|taint| taint["key"] == TRIAL_KEY) {
            return Poll::Failed(format!("the Node registered without the taint {TRIAL_KEY}"));
        }
        // A load balancer would otherwise send it traffic. The user data cannot carry this label.
        let patch = json!({"metadata": {"labels": {keys::EXCLUDE_FROM_LOAD_BALANCERS: "true"}}});
        match connection.merge_patch(&path_of(&node), &patch).await {
            Ok(()) => Poll::Done(text(&node["metadata"]["name"]).into()),
            Err(cause) => Poll::Waiting(cause),
        }
    }

    pub(super) async fn node_is_ready(&self, connection: &Connection) -> Poll<()> {
        let node = match self.node(connection).await {
            Ok(Some(node)) => node,
            Ok(None) => return Poll::Failed("the Node has been deleted".into()),
            Err(cause) => return Poll::Waiting(cause),
        };
        let ready = items(&node["status"]["conditions"]).find(|it| it["type"] == "Ready").unwrap_or_default();
        match ready["status"] == "True" {
            true => Poll::Done(()),
            false => Poll::Waiting(format!("the node is not Ready. {}", text(&ready["message"])).trim().into()),
        }
    }

    /// Creates the pod if it does not exist.
    pub(super) async fn pod_runs(&self, connection: &Connection, node: &str) -> Poll<()> {
        let status = match connection.get(&self.path_of_pod()).await {
            Ok(Some(pod)) => pod["status"].clone(),
            Ok(None) => {
                let refusal = connection.create(&self.pods(), &self.pod(node)).await.err();
                return Poll::Waiting(refusal.unwrap_or("the pod is Pending".into()));
            }
            Err(cause) => return Poll::Waiting(cause),
        };
        let states = status["containerStatuses"][0]["state"].as_object();
        let cause = states.and_then(|states| states.values().next()).unwrap_or(&status);
        let [phase, reason, message] = [&status["phase"], &cause["reason"], &cause["message"]].map(text);
        let detail = format!("the pod is {phase}. {reason} {message}").trim().to_owned();
        match phase {
            "Running" | "Succeeded" => Poll::Done(()),
            "Failed" => Poll::Failed(detail),
            _ => Poll::Waiting(detail),
        }
    }

    /// No grace is given, since the kubelet that would confirm the deletion is gone.
    pub(super) async fn delete(&self, connection: &Connection) -> Result<(), String> {
        let pod = connection.delete(&format!("{}?gracePeriodSeconds=0", self.path_of_pod())).await;
        if let Some(node) = self.node(connection).await? {
            connection.delete(&path_of(&node)).await?;
        }
        pod
    }
}
