//! A testbed with the controller on it, and the checks that hold under Karpenter's CRDs as under ours.

mod accounts;
pub(crate) mod manifests;
pub(crate) mod scale_up;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) use accounts::Release;
use anyhow::{Context, Result};
use dovetail_testbed::{Options, PATIENCE, Program, ProgramBuilder, Testbed};
use serde_json::{Value, json};

pub(crate) const DOVETAIL: &str = env!("CARGO_BIN_EXE_dovetail");
pub(crate) const GATE: &str = "dovetail.dev/reserved";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// Objects are read as JSON, so that the tests share no types with the product.
pub(crate) struct Stage {
    testbed: Testbed,
    kubeconfigs: BTreeMap<Release, PathBuf>,
}

impl Deref for Stage {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.testbed
    }
}

impl Stage {
    pub(crate) async fn start(options: impl Into<Options>) -> Result<Self> {
        let crds = String::from_utf8(Command::new(DOVETAIL).arg("crds").output()?.stdout)?;
        Self::start_with_crds(options, &crds).await
    }

    pub(crate) async fn start_with_crds(options: impl Into<Options>, crds: &str) -> Result<Self> {
        let testbed = Testbed::start(options).await?;
        testbed.install_crds(crds).await?;
        Self::on(testbed).await
    }

    /// It installs no CRD.
    pub(crate) async fn on(testbed: Testbed) -> Result<Self> {
        Ok(Self { kubeconfigs: accounts::create(&testbed).await?, testbed })
    }

    pub(crate) fn controller(&self) -> ProgramBuilder {
        self.controller_of(Release::Kwok)
    }

    /// A controller with the rights that the chart gives it, and no more.
    pub(crate) fn controller_of(&self, release: Release) -> ProgramBuilder {
        let program = self.program(DOVETAIL).args(["run", "--provider", release.provider()]);
        let program = program.env("KUBECONFIG", self.kubeconfig_of(release));
        if release.steers() { program } else { program.env("STEERING", "off") }
    }

    pub(crate) fn kubeconfig_of(&self, release: Release) -> &Path {
        &self.kubeconfigs[&release]
    }

    pub(crate) async fn create(&self, objects: &[Value]) -> Result<()> {
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).await
    }

    /// `resource` is a plural, such as `pods`.
    pub(crate) async fn list(&self, resource: &str, selector: &str) -> Result<Vec<Value>> {
        let group = match resource {
            "nodeclaims" | "nodepools" => "apis/karpenter.sh/v1",
            "capacitybuffers" => "apis/autoscaling.x-k8s.io/v1beta1",
            "ec2nodeclasses" => "apis/karpenter.k8s.aws/v1",
            "kwoknodeclasses" => "apis/karpenter.kwok.sh/v1alpha1",
            "daemonsets" | "deployments" | "statefulsets" => "apis/apps/v1",
            _ => "api/v1",
        };
        let request = http::Request::get(format!("/{group}/{resource}?labelSelector={selector}")).body(Vec::new())?;
        let mut list: Value = self.client().request(request).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub(crate) async fn get(&self, resource: &str, name: &str) -> Result<Value> {
        let found = self.list(resource, "").await?.into_iter().find(|object| name_of(object) == name);
        found.with_context(|| format!("{resource} {name} does not exist"))
    }

    pub(crate) async fn until(&self, what: &str, condition: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
        self.wait_for(what, PATIENCE, condition).await
    }

    pub(crate) async fn until_running(&self, selector: &str, count: usize) -> Result<()> {
        let running = async || Ok(self.running_pods(selector).await?.len() == count);
        self.until(&format!("{count} pods of {selector} to run"), running).await
    }

    /// Every claim is Ready and has a Node that is open to all, and no Node lacks a claim. Returns how many there are.
    pub(crate) async fn until_settled(&self) -> Result<usize> {
        let mut count = 0;
        self.until("claims and nodes to settle in pairs", async || {
            let (claims, nodes) = (self.list("nodeclaims", "").await?, self.list("nodes", "").await?);
            let claimed: BTreeSet<_> = claims.iter().map(|claim| text(&claim["status"]["providerID"])).collect();
            let present: BTreeSet<_> = nodes.iter().map(|node| text(&node["spec"]["providerID"])).collect();
            let is_open = |node: &Value| !has_taint(node, GATE) && node["spec"]["unschedulable"] != true;
            count = claims.len();
            Ok(claimed == present
                && count == nodes.len()
                && claims.iter().all(|claim| condition(claim, "Ready")["status"] == "True")
                && nodes.iter().all(is_open))
        })
        .await?;
        Ok(count)
    }

    /// Waits for one of the controller's events about an object whose name starts so, and returns its message.
    pub(crate) async fn until_event(&self, reason: &str, name_prefix: &str) -> Result<String> {
        let mut message = None;
        self.until(&format!("the event {reason} on {name_prefix}"), async || {
            let found = self.list("events", "").await?.into_iter().find(|event| {
                event["source"]["component"] == "karpenter"
                    && event["reason"] == reason
                    && text(&event["involvedObject"]["name"]).starts_with(name_prefix)
            });
            message = found.map(|event| text(&event["message"]).to_owned());
            Ok(message.is_some())
        })
        .await?;
        Ok(message.unwrap_or_default())
    }

    /// The Node of each pod that matches.
    pub(crate) async fn hosts(&self, selector: &str) -> Result<Vec<Value>> {
        let nodes = self.list("nodes", "").await?;
        let host = |pod: &Value| nodes.iter().find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]).cloned();
        self.list("pods", selector).await?.iter().map(|pod| host(pod).context("a pod has no node")).collect()
    }

    pub(crate) async fn until_daemons_run_everywhere(&self, daemon_sets: usize) -> Result<()> {
        let nodes = self.until_settled().await?;
        self.until(&format!("{daemon_sets} daemons to run on each of {nodes} nodes"), async || {
            let sets = self.list("daemonsets", "").await?;
            Ok(sets.len() == daemon_sets && sets.iter().all(|set| set["status"]["numberReady"] == nodes))
        })
        .await
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

/// Null if the object lacks it.
pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|each| each["type"] == kind).unwrap_or(&Value::Null)
}

pub(crate) fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
}

/// The claims whose gates the pod may pass.
pub(crate) fn tickets(pod: &Value) -> Vec<&str> {
    let tolerations = items(&pod["spec"]["tolerations"]).iter();
    tolerations.filter(|each| each["key"] == GATE).map(|each| text(&each["value"])).collect()
}

pub(crate) fn tally<'a>(values: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts
}

/// The sum over the series of this name that have `label`, such as `nodepool="a"`. With no series it is 0.
pub(crate) async fn metric(controller: &Program, name: &str, label: &str) -> Result<f64> {
    let scrape = controller.metrics().await?;
    let samples = scrape.lines().filter_map(|line| line.rsplit_once(' '));
    let matching = samples.filter(|(series, _)| series.split('{').next() == Some(name) && series.contains(label));
    matching.map(|(_, value)| Ok(value.parse::<f64>()?)).sum()
}
