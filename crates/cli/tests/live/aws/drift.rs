//! What marks a claim as drifted. The pool's budget is no nodes, so none is replaced.

use anyhow::{Result, ensure};
use dovetail_testbed::Program;
use dovetail_testbed::manifests::{one_per_node, with};
use dovetail_testbed::objects::{condition, items, text};
use serde_json::{Value, json};

use super::AwsCluster;
use super::manifests::{class, pool, requiring};

const NAME: &str = "drifting";
const HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";

pub(super) async fn only_real_changes_mark_a_claim(cloud: &AwsCluster, controller: &mut Program) -> Result<()> {
    let pool = requiring(pool(NAME, &["on-demand"]), "kubernetes.io/arch", &["amd64"]);
    let pool = with(pool, "spec/disruption/budgets", json!([{"nodes": "0"}]));
    cloud.apply_all(&[class(NAME), pool, one_per_node(NAME, NAME, 1)]).await?;
    cloud.until_app_runs(NAME, 1).await?;
    cloud.until_nodes_ready().await?;
    let (claim, class) = (the_claim(cloud).await?, cloud.get("ec2nodeclasses", NAME).await?);
    assert!(class["metadata"]["annotations"][HASH].is_string(), "{class:#}");
    assert_eq!(claim["metadata"]["annotations"][HASH], class["metadata"]["annotations"][HASH]);

    controller.kill();
    cloud.aws.deny("ec2:DescribeSecurityGroups")?;
    controller.restart().await?;
    cloud.until_class(NAME, "SecurityGroupsReady", "False").await?;
    cloud.aws.heal()?;
    cloud.kubectl(&["annotate", "ec2nodeclass", NAME, "example.com/look-again=now"]).await?;
    cloud.until_class(NAME, "Ready", "True").await?;
    assert_eq!(the_claim(cloud).await?["status"]["conditions"], claim["status"]["conditions"]);

    // In Karpenter's order of drift reasons, each change takes precedence over the one before it.
    let request = json!({"GroupName": "other", "Description": "other", "VpcId": cloud.aws.cluster().vpc});
    let group = cloud.aws.call("ec2:CreateSecurityGroup", request)?["GroupId"].clone();
    edit(cloud, json!({"securityGroupSelectorTerms": [{"id": group}]})).await?;
    until_marked(cloud, "SecurityGroupDrift", text(&group)).await?;

    let is_other = |image: &&Value| text(&image["name"]).contains("x86_64-nvidia");
    let image = &items(&class["status"]["amis"]).iter().find(is_other).expect("the alias has one")["id"];
    edit(cloud, json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": image}]})).await?;
    until_marked(cloud, "AMIDrift", text(image)).await?;

    edit(cloud, json!({"detailedMonitoring": true})).await?;
    until_marked(cloud, "NodeClassDrift", "changed spec.detailedMonitoring").await?;

    edit(cloud, with(class["spec"].clone(), "detailedMonitoring", Value::Null)).await?;
    cloud.until("the mark to go", async || Ok(condition(&the_claim(cloud).await?, "Drifted").is_null())).await?;
    assert_eq!(cloud.launched_for(NAME)?.len(), 1);
    Ok(())
}

async fn the_claim(cloud: &AwsCluster) -> Result<Value> {
    Ok(cloud.in_pool("nodeclaims", NAME).await?.remove(0))
}

async fn edit(cloud: &AwsCluster, spec: Value) -> Result<()> {
    let patch = json!({"spec": spec}).to_string();
    cloud.kubectl(&["patch", "ec2nodeclass", NAME, "--type=merge", "--patch", &patch]).await.map(drop)
}

async fn until_marked(cloud: &AwsCluster, reason: &str, cause: &str) -> Result<()> {
    let is_marked = async || {
        let claim = the_claim(cloud).await?;
        let mark = condition(&claim, "Drifted");
        ensure!(mark["reason"] == reason && text(&mark["message"]).contains(cause), "the condition is {mark:#}");
        Ok(true)
    };
    cloud.until(reason, is_marked).await
}
