//! Instances that no claim owns.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::Program;
use dovetail_testbed::aws::{Family, Image};
use dovetail_testbed::objects::text;
use serde_json::json;

use super::{AwsCluster, CLAIM_TAG, POOL_TAG};

pub(super) async fn only_this_clusters_orphans_go(cloud: &AwsCluster, controller: &mut Program) -> Result<()> {
    let aws = &cloud.aws;
    let image = aws.add_image(&Image::new("appliance", Family::Other))?;
    let launch = |tags: &[(&str, &str)]| -> Result<String> {
        let tags: Vec<_> = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
        let request = json!({
            "ImageId": image, "InstanceType": "m5.large", "SubnetId": aws.cluster().subnets[0].id,
            "MinCount": 1, "MaxCount": 1, "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}],
        });
        Ok(text(&aws.call("ec2:RunInstances", request)?["Instances"][0]["InstanceId"]).to_owned())
    };
    let ours = [("kubernetes.io/cluster/testbed", "owned"), ("eks:eks-cluster-name", "testbed")];
    let theirs = [("kubernetes.io/cluster/testbed-2", "owned"), ("eks:eks-cluster-name", "testbed-2")];
    let pooled = [(POOL_TAG, "gone"), ("karpenter.k8s.aws/ec2nodeclass", "gone"), (CLAIM_TAG, "gone-abcde")];
    let orphan = launch(&[&ours[..], &pooled].concat())?;
    let foreign = [
        launch(&[("Name", "bastion")])?,
        launch(&[&ours[..], &[("eks:nodegroup-name", "system")]].concat())?,
        launch(&[&theirs[..], &pooled].concat())?,
    ];
    // Garbage collection skips new instances, so all are made old, the claimed ones too.
    for instance in aws.instances()? {
        aws.backdate(&instance.id, Duration::from_secs(3600))?;
    }
    // Instances are listed at the start.
    controller.restart().await?;

    let ended = || -> Result<Vec<String>> {
        Ok(aws.instances()?.into_iter().filter(|instance| !instance.is_live()).map(|instance| instance.id).collect())
    };
    cloud.until("the orphan to be terminated", async || Ok(ended()?.contains(&orphan))).await?;
    cloud.until_nodes_ready().await?;
    assert_eq!(ended()?, [orphan]);
    // The policy would have refused these, so it is the attempt that counts.
    for request in aws.requests_for("ec2:TerminateInstances")? {
        assert!(foreign.iter().all(|id| !request.params.to_string().contains(id)), "{request:#?}");
    }
    aws.call("ec2:TerminateInstances", json!({"InstanceIds": foreign})).map(drop)
}
