//! `--launch`, with no CRDs and no controller.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dovetail_testbed::aws::{Family, Fault, Image, Instance, Lags};
use dovetail_testbed::manifests::{app, with};
use serde_json::{Value, json};

use super::Report;
use crate::DOVETAIL;
use crate::aws::AwsCluster;
use crate::aws::manifests::{class, pool, requiring};
use crate::switching::assert_says;

pub(super) const KEY: &str = "dovetail.dev/doctor";
pub(super) const CLEANED_UP: [&str; 3] =
    ["passed launch terminate: i- .. is terminated", "passed launch delete", "passed launch release"];

fn plain() -> [Value; 2] {
    [class("main"), pool("main", &["spot"])]
}

impl AwsCluster {
    pub(super) fn trial_instances(&self) -> Result<Vec<Instance>> {
        Ok(self.aws.instances()?.into_iter().filter(|instance| instance.tags.contains_key(KEY)).collect())
    }

    /// `launched` is the number of instances that all trials so far should have launched.
    pub(super) async fn assert_no_trial_is_left(&self, launched: usize) -> Result<()> {
        let states: Vec<_> = self.trial_instances()?.into_iter().map(|instance| instance.state).collect();
        assert_eq!(states, vec!["terminated"; launched]);
        assert_eq!([self.list("nodes", KEY).await?, self.list("pods", KEY).await?], [[Value::Null; 0], []]);
        for action in ["ec2:DescribeLaunchTemplates", "iam:ListInstanceProfiles"] {
            let left = self.aws.call(action, json!({}))?.to_string();
            assert!(!left.contains("dovetail-doctor"), "{left}");
        }
        Ok(())
    }
}

pub(super) async fn an_unsafe_one_is_refused(cloud: &AwsCluster) -> Result<()> {
    let refused = async |objects: &[Value], flags: &str, cause: &str| {
        let report = Report::of(cloud.doctor_with(objects, &format!("--launch {flags}"))?).await?;
        assert_eq!(report.has(&[&format!("failed launch plan: nothing was launched .. {cause}")]).steps.len(), 1);
        anyhow::Ok(())
    };
    refused(&plain(), "--namespace absent", "the pod would be refused").await?;
    let image = cloud.aws.add_image(&Image::new("own", Family::Al2023))?;
    let custom =
        with(with(class("main"), "spec/amiSelectorTerms", json!([{"id": image}])), "spec/amiFamily", json!("Custom"));
    refused(&[custom, pool("main", &["spot"])], "", "other pods could land on it").await?;
    cloud.aws.set_on_demand_price("c5.large", 2.0)?;
    let dear = requiring(pool("main", &["spot"]), "node.kubernetes.io/instance-type", &["c5.large"]);
    refused(&[class("main"), dear], "", "costs $2.0000/h .. --pool").await?;

    let other = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
    let as_table = cloud.program(DOVETAIL).aws(&cloud.aws).args(["doctor", "--launch", "--cluster-name=testbed", "-f"]);
    let said = [
        "Warnings:\n",
        "EKS cluster testbed: its certificate authority differs",
        "ec2:DescribeImages, ec2:DescribeInstanceStatus, ",
        "Trial launch:\n  FAILED plan: nothing was launched: the node might join another cluster",
    ];
    assert_says(&as_table.args([cloud.write(&plain())?]).env("CLUSTER_CA_BUNDLE", other).run().await?, 2, &said);
    cloud.assert_only_read_since(0)
}

pub(super) async fn a_pod_runs_on_a_node_of_its_own(cloud: &AwsCluster) -> Result<()> {
    cloud
        .apply_all(&[with(app("waiting", "none", 1, "10m", "1Mi"), "spec/template/spec/nodeSelector", json!({}))])
        .await?;
    let waiting = async || cloud.list("pods", "app=waiting").await?.pop().context("the app has no pod");
    cloud.until("a pod that fits any node", async || waiting().await.map(|_| true)).await?;
    let uid = waiting().await?["metadata"]["uid"].take();
    cloud.kubectl(&["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"]).await?;
    let second = Duration::from_secs(1);
    cloud.aws.set_lags(Lags { unseen: 2 * second, pending: second, shutting_down: second })?;
    let report = Report::of(cloud.doctor_with(&plain(), "--launch")?).await?;
    cloud.aws.set_lags(Lags::default())?;
    let steps: Vec<_> =
        report.steps.iter().filter_map(|it| it.strip_prefix("passed launch ")?.split(':').next()).collect();
    let expected = ["plan", "class", "instance", "join", "ready", "pod", "terminate", "delete", "release"];
    assert_eq!(steps, expected, "{report}");
    cloud.assert_no_trial_is_left(1).await?;

    let instance = &cloud.trial_instances()?[0];
    assert_eq!((instance.lifecycle.as_str(), instance.vcpus <= 2), ("on-demand", true), "{instance:#?}");
    let pod = waiting().await?;
    assert_eq!((&pod["metadata"]["uid"], &pod["spec"]["nodeName"]), (&uid, &Value::Null));
    Ok(())
}

pub(super) async fn a_node_that_never_joins_is_terminated(cloud: &AwsCluster) -> Result<()> {
    let image = cloud.aws.add_image(&Image::new("no-kubelet", Family::Other))?;
    let class =
        with(with(class("main"), "spec/amiSelectorTerms", json!([{"id": image}])), "spec/amiFamily", json!("AL2023"));
    let report = Report::of(cloud.doctor_with(&[class, pool("main", &["spot"])], "--launch --timeout 12s")?).await?;
    report.has(&["failed launch join: not done within the --timeout of 12 s .. node role's access"]).has(&CLEANED_UP);
    cloud.assert_no_trial_is_left(2).await
}

pub(super) async fn an_instance_whose_reply_is_lost_is_found(cloud: &AwsCluster) -> Result<()> {
    cloud.aws.inject(Fault::lose_reply("ec2:CreateFleet").always())?;
    let report = Report::of(cloud.doctor_with(&plain(), "--launch")?).await?;
    report.has(&["failed launch instance: ec2:CreateFleet failed"]).has(&CLEANED_UP);
    cloud.aws.heal()?;
    cloud.assert_no_trial_is_left(3).await
}

pub(super) async fn one_that_cannot_be_terminated_is_reported(cloud: &AwsCluster) -> Result<()> {
    cloud.aws.deny("ec2:TerminateInstances")?;
    let report = Report::of(cloud.doctor_with(&plain(), "--launch")?).await?;
    let id = cloud.trial_instances()?.pop().context("nothing was launched")?.id;
    let command = format!("aws ec2 terminate-instances --region us-east-1 --instance-ids {id}");
    report
        .has(&[&format!("failed launch terminate: AN INSTANCE MAY STILL BE RUNNING .. {command}")])
        .has(&CLEANED_UP[1..]);

    // Now there is an instance for a dry run, so a second one is not risked.
    let report = Report::of(cloud.doctor_with(&plain(), "--launch")?).await?;
    report.has(&[
        &format!("warning aws instance {id} .. has not removed it .. {command}"),
        "failed launch plan .. cleaning up needs ec2:TerminateInstances",
    ]);
    assert_eq!(cloud.trial_instances()?.len(), 4);
    Ok(())
}
