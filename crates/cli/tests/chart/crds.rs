use anyhow::{Context, Result};
use dovetail_testbed::crds_of;
use dovetail_testbed::helm::{self, CHART, Helm, NAMESPACE, Version};
use dovetail_testbed::manifests::with;
use dovetail_testbed::objects::name_of;
use serde_json::{Value, json};

use crate::DOVETAIL;
use crate::helm_cluster::HelmCluster;

const POOLS: &str = "crd/nodepools.karpenter.sh";
/// The path of a field that [`older`] changes.
const COLUMN: &str = "--output=jsonpath={.spec.versions[0].additionalPrinterColumns[0].name}";

/// The CRDs as another release might have them.
pub(crate) fn older() -> Result<String> {
    Ok(crds_of(DOVETAIL)?.replace("name: NodeClass\n", "name: Older\n"))
}

pub(crate) async fn are_older(cluster: &HelmCluster) -> Result<bool> {
    Ok(cluster.kubectl(&["get", POOLS, COLUMN]).await? == "Older")
}

#[tokio::test]
async fn the_charts_crds_are_the_binarys() -> Result<()> {
    let printed = crds_of(DOVETAIL)?;
    let is_current = std::fs::read_to_string(format!("{CHART}/files/crds.yaml"))? == printed;
    assert!(is_current, "run `dovetail crds > charts/dovetail/files/crds.yaml`");

    let helm = Helm::offline(Version::Four).await?;
    let rendered = async |values: Value| {
        let objects = helm.render("dovetail", &values).await?.into_iter();
        anyhow::Ok(objects.filter(|object| object["kind"] == "CustomResourceDefinition").collect::<Vec<_>>())
    };
    let kept = |crd| with(crd, "metadata/annotations", json!({"helm.sh/resource-policy": "keep"}));
    let mut expected: Vec<_> = helm::objects(&printed)?.into_iter().map(kept).collect();
    assert!(rendered(json!({"settings": {"provider": "kwok"}})).await? == expected);
    expected.retain(|crd| !name_of(crd).starts_with("kwok"));
    assert!(rendered(json!({"settings": {"clusterName": "shop"}})).await? == expected);
    assert!(rendered(json!({"settings": {"clusterName": "shop"}, "crds": {"install": false}})).await?.is_empty());
    Ok(())
}

pub(crate) async fn others_crds_are_left_until_they_are_handed_over(cluster: &HelmCluster) -> Result<()> {
    let pools = helm::objects(&older()?)?.into_iter().next().context("there is no CRD")?;
    let owner = json!({"meta.helm.sh/release-name": "karpenter-crd", "meta.helm.sh/release-namespace": NAMESPACE});
    cluster.apply_all(&[with(pools, "metadata/annotations", owner)]).await?;

    let notes = cluster.upgrade(&[], json!({"webhook": {"enabled": true}})).await?;
    assert!(
        notes.contains("nodepools.karpenter.sh is not this release's") && notes.contains("karpenter-crd"),
        "{notes}"
    );
    assert_eq!(helm::unknown_keys(&notes), ["webhook"]);
    assert!(are_older(cluster).await?);

    // As in docs/reference/helm.md.
    cluster.kubectl(&["label", "--overwrite", POOLS, "app.kubernetes.io/managed-by=Helm"]).await?;
    let owner = ["meta.helm.sh/release-name=dovetail", "meta.helm.sh/release-namespace=kube-system"];
    cluster.kubectl(&[&["annotate", "--overwrite", POOLS], &owner[..]].concat()).await?;
    let notes = cluster.upgrade(&["--force-conflicts"], json!({})).await?;
    assert!(!notes.contains("CRD"), "{notes}");
    assert!(!are_older(cluster).await?);

    cluster.upgrade(&[], json!({"crds": {"install": false}})).await?;
    assert_eq!(cluster.kubectl(&["get", "crds", "--output=name"]).await?.lines().count(), 7);
    Ok(())
}
