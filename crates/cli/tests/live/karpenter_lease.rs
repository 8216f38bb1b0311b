//! The Lease of a Karpenter that leads.

use std::time::Duration;

use anyhow::Result;
use dovetail_model::Timestamp;
use dovetail_testbed::TestCluster;
use serde_json::json;

pub(crate) const LEASE: &str = "karpenter-leader-election";

pub(crate) async fn renew(cluster: &TestCluster, namespace: &str) -> Result<()> {
    let now = format!("{:.6}", Timestamp::now());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE, "namespace": namespace},
        "spec": {"holderIdentity": "karpenter-0_1", "leaseDurationSeconds": 15, "renewTime": now},
    });
    cluster.apply_all(&[lease]).await
}

/// Renews the Lease every second while `work` runs, so that it cannot expire during a slow start.
pub(crate) async fn while_renewed<T>(
    cluster: &TestCluster,
    namespace: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    renew(cluster, namespace).await?;
    let mut work = std::pin::pin!(work);
    loop {
        if let Ok(result) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
            return result;
        }
        renew(cluster, namespace).await?;
    }
}
