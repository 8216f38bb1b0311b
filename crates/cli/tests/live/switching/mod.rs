//! From Karpenter to Dovetail and back.

mod beside;
mod karpenter;
mod recorded;
mod release;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use dovetail_testbed::Program;
use serde_json::{Value, json};

use crate::stage::manifests::{pool, with};
use crate::stage::{DOVETAIL, Stage, condition, name_of, text};

const POOL: &str = "main";

/// Consolidation is off, and drift is not.
fn main_pool() -> Value {
    let mut pool = with(pool(POOL), "spec/template/metadata/labels", json!({"team": "shop"}));
    let small =
        json!({"key": "karpenter.kwok.sh/instance-cpu", "operator": "In", "values": ["2", "4", "8", "16", "32"]});
    let custom = json!({"key": "tier", "operator": "In", "values": ["front", "back"]});
    pool["spec"]["template"]["spec"]["requirements"].as_array_mut().expect("it has some").extend([small, custom]);
    pool
}

/// The UIDs of what a switch must leave alone.
#[derive(Debug)]
struct Census(BTreeSet<String>);

impl Stage {
    /// It leaves out what is on its way out already.
    async fn census(&self) -> Result<Census> {
        let mut objects = [self.list("nodeclaims", "").await?, self.list("nodes", "").await?].concat();
        objects.retain(|object| object["metadata"]["deletionTimestamp"].is_null());
        let pods = self.list("pods", "app!=held").await?;
        let named = |object: &Value| format!("{} {}", name_of(object), text(&object["metadata"]["uid"]));
        Ok(Census(objects.iter().chain(&pods).map(named).collect()))
    }

    /// No node was replaced, no pod evicted, and nothing has drifted.
    async fn assert_untouched(&self, Census(before): &Census) -> Result<()> {
        let lost: Vec<_> = before.difference(&self.census().await?.0).cloned().collect();
        ensure!(lost.is_empty(), "these are gone: {lost:?}");
        for claim in self.list("nodeclaims", "").await? {
            ensure!(condition(&claim, "Drifted").is_null(), "{claim:#}");
        }
        Ok(())
    }

    /// Under a budget of no nodes, an edit marks every claim, and undoing it unmarks them.
    async fn an_edit_drifts_every_claim(&self) -> Result<()> {
        let edit = async |spec: Value| {
            self.kubectl(&["patch", "nodepool", POOL, "--type=merge", "--patch", &json!({"spec": spec}).to_string()])
                .await
        };
        edit(json!({"disruption": {"budgets": [{"nodes": "0"}]}})).await?;
        for (team, reason) in [("other", json!("NodePoolDrifted")), ("shop", Value::Null)] {
            edit(json!({"template": {"metadata": {"labels": {"team": team}}}})).await?;
            let are_marked = async || {
                Ok(self
                    .list("nodeclaims", "")
                    .await?
                    .iter()
                    .all(|claim| condition(claim, "Drifted")["reason"] == reason))
            };
            self.until(&format!("every claim's drift to be {reason}"), are_marked).await?;
        }
        edit(json!({"disruption": {"budgets": [{"nodes": "10%"}]}})).await.map(drop)
    }

    /// Runs a command as an administrator, and gives its exit code and all that it printed.
    pub(crate) async fn command(&self, arguments: &str) -> Result<(i32, String)> {
        finish(self.program(DOVETAIL).args(arguments.split(' ')).spawn()?).await
    }

    /// It stands for a Lease in the chart's namespace.
    async fn elected_dovetail(&self) -> Result<Program> {
        let program = self.controller().env("DISABLE_LEADER_ELECTION", "false");
        program.env("LEADER_ELECTION_NAMESPACE", "kube-system").start().await
    }

    pub(crate) async fn until_logged(&self, program: &Program, words: &str) -> Result<()> {
        self.until(&format!("the log to say {words:?}"), async || Ok(program.log()?.contains(words))).await
    }
}

pub(crate) async fn finish(mut program: Program) -> Result<(i32, String)> {
    Ok((program.wait_for_exit().await?.code().unwrap_or(-1), program.log()?))
}

#[track_caller]
pub(crate) fn assert_says((code, said): &(i32, String), expected: i32, parts: &[&str]) {
    assert_eq!(*code, expected, "{said}");
    parts.iter().for_each(|part| assert!(said.contains(part), "{part:?} is not in:\n{said}"));
}

/// It keeps the pods of the app `held` from being evicted.
fn strict_budget() -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "held", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "held"}}},
    })
}
