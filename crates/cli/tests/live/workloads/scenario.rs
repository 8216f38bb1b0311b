//! A pool whose nodes are far too large for their pods, and the ways to make Dovetail replace them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dovetail_testbed::manifests::{app, class, one_per_node, pool, with};
use dovetail_testbed::objects::{REPARENTED, annotation, controller_kind, is_serving, name_of, text};
use dovetail_testbed::{History, Recorder, TestCluster};
use serde_json::{Value, json};

/// A Deployment of small pods, in the pool of its name.
pub(super) fn small_app(name: &str, replicas: usize) -> Value {
    app(name, name, replicas, "50m", "32Mi")
}

pub(super) struct Scenario<'a> {
    cluster: &'a TestCluster,
    pub(super) name: &'static str,
    /// The names of the large nodes.
    pub(super) sources: Vec<String>,
    /// The names of the app's first pods.
    pub(super) first_pods: Vec<String>,
    recorder: Recorder<'a>,
}

impl<'a> Scenario<'a> {
    /// One replica of a default Deployment, on one node.
    pub(super) async fn of_one_pod(cluster: &'a TestCluster, name: &'static str) -> Result<Self> {
        Self::start(cluster, name, 1, &[small_app(name, 1)]).await
    }

    /// Runs the objects on large nodes. The last of them is the app, whose pods are recorded once all are Ready.
    pub(super) async fn start(
        cluster: &'a TestCluster,
        name: &'static str,
        nodes: usize,
        objects: &[Value],
    ) -> Result<Self> {
        let ballast = format!("{name}-ballast");
        let mut large = one_per_node(&ballast, name, nodes);
        large["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("14");
        cluster.apply_all(&[class(name, 0), pool(name), large]).await?;
        cluster.until_running(&format!("app={ballast}"), nodes).await?;
        cluster.until_claims_ready(name).await?;
        cluster.kubectl(&["delete", "deployment", &ballast]).await?;
        let is_empty = async || Ok(cluster.pods(&format!("app={ballast}")).await?.is_empty());
        cluster.until("the large pods to go", is_empty).await?;

        cluster.apply_all(objects).await?;
        let replicas = objects.last().and_then(|app| app["spec"]["replicas"].as_u64()).context("there is no app")?;
        let selector = format!("app={name}");
        let is_ready = async || {
            Ok(cluster.list("pods", &selector).await?.into_iter().filter(is_serving).count() as u64 == replicas)
        };
        cluster.until(&format!("the pods of {name} to be Ready"), is_ready).await?;
        let names = |objects: Vec<Value>| objects.iter().map(|object| name_of(object).to_owned()).collect();
        Ok(Self {
            cluster,
            name,
            sources: names(cluster.in_pool("nodes", name).await?),
            first_pods: names(cluster.list("pods", &selector).await?),
            recorder: Recorder::start(cluster, name).await?,
        })
    }

    /// The app's new pods run for this long before they are Ready.
    pub(super) fn delay_readiness(&self, delay: Duration) {
        self.cluster.kubelets().delay_readiness(self.name, delay);
    }

    pub(super) async fn consolidate(&self) -> Result<()> {
        let disruption = json!({"consolidateAfter": "1s", "budgets": [{"nodes": "100%"}]});
        self.cluster.patch("nodepool", self.name, json!({"spec": {"disruption": disruption}})).await
    }

    pub(super) async fn drift(&self) -> Result<()> {
        self.apply_policy(json!({"rollout": {"bakeTime": "2s"}})).await?;
        let edit = json!({"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}});
        self.cluster.patch("nodepool", self.name, edit).await
    }

    /// Applies a DisruptionPolicy that selects only this pool.
    pub(super) async fn apply_policy(&self, spec: Value) -> Result<()> {
        self.cluster.patch("nodepool", self.name, json!({"metadata": {"labels": {"scenario": self.name}}})).await?;
        let spec = with(spec, "nodePoolSelector/matchLabels/scenario", json!(self.name));
        let policy = json!({
            "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": self.name}, "spec": spec,
        });
        self.cluster.apply_all(&[policy]).await
    }

    pub(super) async fn pods(&self) -> Result<Vec<Value>> {
        self.cluster.list("pods", &format!("app={}", self.name)).await
    }

    pub(super) async fn history(&self) -> Result<History> {
        self.recorder.history().await
    }

    /// Starts a move whose successor is not Ready until the test says so, and waits for that successor to run.
    pub(super) async fn until_doubled(&self) -> Result<()> {
        self.delay_readiness(Duration::MAX);
        self.consolidate().await?;
        self.cluster.until_running(&format!("app={}", self.name), 2).await?;
        let first = self.cluster.get("pods", &self.first_pods[0]).await?;
        ensure!(controller_kind(&first) == "Deployment" && is_serving(&first), "{first:#}");
        Ok(())
    }

    /// Waits until the app has just this many pods, each Ready and its ReplicaSet's, and returns them.
    pub(super) async fn until_settled(&self, replicas: usize) -> Result<Vec<Value>> {
        let mut pods = Vec::new();
        let is_normal = |pod: &Value| {
            is_serving(pod) && controller_kind(pod) == "ReplicaSet" && annotation(pod, REPARENTED).is_empty()
        };
        let has_settled = async || {
            pods = self.pods().await?;
            Ok(pods.len() == replicas && pods.iter().all(is_normal))
        };
        self.cluster.until(&format!("the pods of {} to settle", self.name), has_settled).await?;
        Ok(pods)
    }

    /// Waits for the large nodes to go and for the app to settle.
    pub(super) async fn until_moved(&self) -> Result<History> {
        for source in &self.sources {
            self.cluster.until_gone("nodes", source).await?;
        }
        self.until_settled(self.first_pods.len()).await?;
        self.history().await
    }

    /// Waits for the one pod to move, and checks that it had one successor, which was Ready before it stopped.
    pub(super) async fn until_moved_without_downtime(&self) -> Result<()> {
        let history = self.until_moved().await?;
        assert_eq!((history.fewest_serving, history.pods.len()), (1, 2), "{history:?}");
        assert_eq!(Vec::from_iter(history.reparented), self.first_pods);
        assert_eq!(self.cluster.get("deployments", self.name).await?["metadata"]["generation"], 1);
        Ok(())
    }

    /// Waits for an event that says why consolidation leaves a node of the pool, and has these words.
    pub(super) async fn until_kept(&self, words: &str) -> Result<()> {
        let is_reported = async || {
            let mut events = self.cluster.list("events", "").await?;
            events.retain(|event| {
                ["DisruptionBlocked", "Unconsolidatable"].contains(&text(&event["reason"]))
                    && text(&event["involvedObject"]["name"]).contains(self.name)
            });
            let messages: Vec<_> = events.iter().map(|event| text(&event["message"])).collect();
            ensure!(messages.iter().any(|message| message.contains(words)), "the events say {messages:?}");
            Ok(true)
        };
        self.cluster.until(&format!("a node of {} to stay for {words:?}", self.name), is_reported).await
    }
}
