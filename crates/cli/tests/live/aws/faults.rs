//! Calls that fail, and a controller that dies. Each pod needs a node of its own, so one instance more would show.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::Program;
use dovetail_testbed::aws::{Fault, Lags};
use dovetail_testbed::manifests::one_per_node;
use dovetail_testbed::objects::{INSTANCE_TYPE, ZONE, label, name_of};

use super::manifests::{class, pool};
use super::{AwsCluster, CLAIM_TAG};

const FLEET: &str = "ec2:CreateFleet";

pub(super) async fn failed_calls_are_repeated_safely(cloud: &AwsCluster) -> Result<()> {
    const NAME: &str = "flaky";
    const REPLICAS: usize = 6;
    let lag = Duration::from_secs(2);
    cloud.aws.set_lags(Lags { unseen: lag, pending: lag, shutting_down: lag })?;
    let faults = [
        Fault::hold_reply(FLEET),
        Fault::hang(FLEET),
        Fault::lose_reply(FLEET).times(3),
        Fault::throttle(FLEET).times(3),
        Fault::error(FLEET, 500, "InternalError"),
        Fault::error(FLEET, 503, "Unavailable"),
        Fault::lose_reply("ec2:CreateLaunchTemplate"),
        Fault::lose_reply("iam:CreateInstanceProfile").containing(NAME),
        Fault::throttle("ec2:DescribeInstances").times(2),
        Fault::error("ec2:CreateTags", 500, "InternalError"),
    ];
    for fault in faults {
        cloud.aws.inject(fault)?;
    }
    cloud.apply_all(&[class(NAME), pool(NAME, &["on-demand"]), one_per_node(NAME, NAME, REPLICAS)]).await?;

    cloud.until_app_runs(NAME, REPLICAS).await?;
    assert_eq!(cloud.until_nodes_ready().await?, REPLICAS);
    assert_eq!(cloud.launched_for(NAME)?.len(), REPLICAS);
    assert_eq!(cloud.aws.requests_for(FLEET)?.iter().filter(|request| request.fault.is_some()).count(), 10);
    let profiles = cloud.aws.requests_for("iam:CreateInstanceProfile")?;
    assert!(profiles.iter().any(|request| request.fault.is_some()));
    cloud.aws.heal()?;
    cloud.aws.set_lags(Lags::default())
}

pub(super) async fn a_crash_after_the_launch_finds_the_instance(
    cloud: &AwsCluster,
    controller: &mut Program,
) -> Result<()> {
    const NAME: &str = "crashed";
    cloud.aws.inject(Fault::hold_reply(FLEET).always())?;
    cloud.apply_all(&[class(NAME), pool(NAME, &["spot"]), one_per_node(NAME, NAME, 2)]).await?;
    cloud.until("both launches", async || Ok(cloud.launched_for(NAME)?.len() == 2)).await?;
    controller.kill();
    let (claims, instances) = (cloud.in_pool("nodeclaims", NAME).await?, cloud.launched_for(NAME)?);
    assert!(claims.iter().all(|claim| claim["status"]["providerID"].is_null()), "{claims:#?}");

    // A request made afresh would now differ from the first, and choose another type.
    cloud.aws.heal()?;
    for subnet in &cloud.aws.cluster().subnets {
        cloud.aws.set_spot_price(&instances[0].instance_type, &subnet.zone, 0.9)?;
    }
    controller.restart().await?;

    cloud.until_app_runs(NAME, 2).await?;
    cloud.until_nodes_ready().await?;
    assert_eq!(cloud.launched_for(NAME)?.len(), 2);
    for instance in instances {
        let claim = cloud.get("nodeclaims", &instance.tags[CLAIM_TAG]).await?;
        assert!(claims.iter().any(|before| name_of(before) == name_of(&claim)));
        assert_eq!(claim["status"]["providerID"], instance.provider_id());
        assert_eq!((label(&claim, INSTANCE_TYPE), label(&claim, ZONE)), (&*instance.instance_type, &*instance.zone));
    }
    Ok(())
}
