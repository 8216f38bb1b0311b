//! The chart's service accounts, so that no test gives the controller a right that a release would lack.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::Testbed;
use crate::helm::{Helm, NAMESPACE, Version};

/// The values of the chart that decide the controller's rights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    Aws,
    Kwok,
    KwokUnsteered,
    KwokDryRun,
}

impl Release {
    const ALL: [Self; 4] = [Self::Aws, Self::Kwok, Self::KwokUnsteered, Self::KwokDryRun];

    pub(super) fn provider(self) -> &'static str {
        if self == Self::Aws { "aws" } else { "kwok" }
    }

    pub(super) fn steers(self) -> bool {
        self != Self::KwokUnsteered
    }

    /// The name of the release, and of its service account.
    pub fn name(self) -> String {
        format!("dovetail-{self:?}").to_lowercase()
    }
}

/// Applies the account, roles and admission policy of each release, and returns a kubeconfig for each.
pub(super) async fn create(testbed: &Testbed) -> Result<BTreeMap<Release, PathBuf>> {
    static MANIFESTS: OnceCell<String> = OnceCell::const_new();
    testbed.apply(MANIFESTS.get_or_try_init(render).await?).await?;
    let sign_in =
        async |release: Release| anyhow::Ok((release, testbed.kubeconfig_for(NAMESPACE, &release.name()).await?));
    let kubeconfigs = try_join_all(Release::ALL.map(sign_in)).await?;
    // The API server learns of roles in the order in which they were applied, so the last release stands for all.
    let [.., last] = Release::ALL;
    testbed.wait_for_right(NAMESPACE, &last.name(), "list", "nodes").await?;
    Ok(kubeconfigs.into_iter().collect())
}

async fn render() -> Result<String> {
    let helm = Helm::offline(Version::Four).await?;
    let mut objects = Vec::new();
    for release in Release::ALL {
        let settings = json!({"clusterName": "testbed", "provider": release.provider(), "steering": release.steers()});
        objects.extend(
            helm.render(
                &release.name(),
                &json!({"settings": settings, "crds": {"install": false}, "dryRun": release == Release::KwokDryRun}),
            )
            .await?,
        );
    }
    objects.retain(is_about_rights);
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
}

fn is_about_rights(object: &Value) -> bool {
    let groups = ["rbac.authorization.k8s.io/v1", "admissionregistration.k8s.io/v1"];
    let is_hook = object["metadata"]["annotations"]["helm.sh/hook"].is_string();
    !is_hook && (object["kind"] == "ServiceAccount" || groups.iter().any(|group| object["apiVersion"] == *group))
}
