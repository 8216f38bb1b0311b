//! Messages on the interruption queue.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::Program;
use dovetail_testbed::aws::Lags;
use dovetail_testbed::manifests::{one_per_node, pdb};
use dovetail_testbed::objects::{has_taint, name_of};
use serde_json::json;

use super::AwsCluster;
use super::manifests::{class, pool};

pub(super) async fn a_spot_warning_replaces_the_node(cloud: &AwsCluster, controller: &Program) -> Result<()> {
    const NAME: &str = "warned";
    // The budget holds the drain, so a replacement that waited for the eviction would never come.
    cloud.apply_all(&[class(NAME), pool(NAME, &["spot"]), one_per_node(NAME, NAME, 2), pdb(NAME, 0)]).await?;
    let nodes = cloud.until_app_runs(NAME, 2).await?;
    let (removed, spared) = (cloud.instance_of(&nodes[0])?, cloud.instance_of(&nodes[1])?);
    assert_eq!(removed.lifecycle, "spot");
    cloud.until_nodes_ready().await?;

    cloud.aws.set_lags(Lags { shutting_down: Duration::from_secs(1), ..Lags::default() })?;
    cloud.aws.send_message("{\"detail-type\": \"EC2 Spot Instance Interr")?;
    cloud.aws.send_event("aws.ec2", "EC2 Spot Instance Interruption Warning", &[], json!({"instance-id": 7}))?;
    cloud.aws.send_event("aws.ec2", "EC2 Instance Rebalance Recommendation", &[], json!({"instance-id": spared.id}))?;
    cloud.aws.warn_of_spot_interruption(&removed)?;

    cloud.until("a replacement to launch", async || Ok(cloud.launched_for(NAME)?.len() == 3)).await?;
    let is_tainted = async || Ok(has_taint(&cloud.get("nodes", name_of(&nodes[0])).await?, "karpenter.sh/disrupted"));
    cloud.until("the warned node to be tainted", is_tainted).await?;
    assert!(cloud.instance_of(&nodes[0])?.is_live(), "the instance ended before its pod had left");
    let replacement = cloud.launched_for(NAME)?.remove(2);
    assert_ne!((&replacement.instance_type, &replacement.zone), (&removed.instance_type, &removed.zone));
    cloud.until_event("SpotInterrupted", NAME).await?;

    cloud.apply_all(&[pdb(NAME, 1)]).await?;
    cloud.until("the warned claim to go", async || Ok(cloud.in_pool("nodeclaims", NAME).await?.len() == 2)).await?;
    assert_eq!(cloud.instance_of(&nodes[0])?.state, "terminated");
    let mut hosts = Vec::new();
    for node in cloud.until_app_runs(NAME, 2).await? {
        hosts.push(cloud.instance_of(&node)?.id);
    }
    assert!(hosts.contains(&spared.id) && hosts.contains(&replacement.id), "{hosts:?}");
    assert_eq!(cloud.launched_for(NAME)?.len(), 3);

    // A message whose first delivery was not acknowledged in time is deleted only after it has come again.
    let deleted = async || controller.metric("karpenter_interruption_deleted_messages_total", "").await;
    cloud.until("the 4 messages to be deleted", async || Ok(deleted().await? == 4.0)).await?;
    let question = json!({"QueueUrl": cloud.aws.cluster().queue_url, "AttributeNames": ["All"]});
    let queue = &cloud.aws.call("sqs:GetQueueAttributes", question)?["Attributes"];
    assert_eq!([&queue["ApproximateNumberOfMessages"], &queue["ApproximateNumberOfMessagesNotVisible"]], ["0", "0"]);
    cloud.aws.set_lags(Lags::default())
}
