//! `dovetail run` and `dovetail sweep`. Scenarios that share a control plane each have a pool of their own.

mod bad_input;
mod buffers;
mod crashes;
mod daemons;
mod failures;
mod optional_kinds;
mod provisioning;
mod removal;
mod replicas;
mod steering;

use anyhow::Result;
use serde_json::{Value, json};

use crate::stage::Stage;
use crate::stage::manifests::{app, with};

impl Stage {
    async fn in_pool(&self, resource: &str, pool: &str) -> Result<Vec<Value>> {
        self.list(resource, &format!("karpenter.sh/nodepool={pool}")).await
    }

    /// Waits for the pool to have exactly this many claims and nodes.
    async fn until_machines(&self, pool: &str, count: usize) -> Result<()> {
        self.until(&format!("pool {pool} to have {count} machines"), async || {
            Ok(self.in_pool("nodeclaims", pool).await?.len() == count
                && self.in_pool("nodes", pool).await?.len() == count)
        })
        .await
    }

    async fn patch(&self, resource: &str, name: &str, patch: Value) -> Result<()> {
        self.kubectl(&["patch", resource, name, "--type=merge", "--patch", &patch.to_string()]).await.map(drop)
    }
}

/// It runs on every node of the pool, with no tolerations and no priority.
fn daemon_set(name: &str, pool: &str, cpu: &str, memory: &str) -> Value {
    let template = with(app(name, pool, 0, cpu, memory), "spec/template/metadata/labels", json!({"app": name}));
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": template["metadata"],
        "spec": {"selector": template["spec"]["selector"], "template": template["spec"]["template"]},
    })
}
