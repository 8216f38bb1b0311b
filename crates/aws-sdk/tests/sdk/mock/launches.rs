//! Launches and terminations while things go wrong.

use std::time::Duration;

use dovetail_aws::api::{Aws, FleetError, FleetInstance, InstanceState};
use dovetail_testbed::aws::{Fault, Shortage};
use futures::future::join_all;

use super::Account;
use crate::instance_id;

async fn ready_to_launch() -> Account {
    let account = Account::start();
    account.create_profile().await;
    account.mock.inject(Fault::lose_reply("ec2:CreateLaunchTemplate")).unwrap();
    // Only with the same token does the second attempt not find the name taken.
    account.aws.create_launch_template(&account.template("nodes")).await.unwrap();
    account
}

#[tokio::test]
async fn throttling_a_server_error_and_a_lost_reply_launch_one_instance() {
    let account = ready_to_launch().await;
    let (mock, action) = (&account.mock, "ec2:CreateFleet");
    for fault in [Fault::throttle(action), Fault::lose_reply(action), Fault::error(action, 500, "InternalError")] {
        mock.inject(fault).unwrap();
    }

    let fleet = account.aws.create_fleet(&account.fleet("nodes", "token")).await.unwrap();

    assert_eq!(mock.requests_for(action).unwrap().len(), 4);
    let launched: Vec<_> = mock
        .instances()
        .unwrap()
        .into_iter()
        .map(|it| FleetInstance {
            id: it.id,
            instance_type: it.instance_type,
            subnet_id: Some(it.subnet),
            zone: Some(it.zone),
        })
        .collect();
    assert_eq!((launched.len(), launched), (1, fleet.instances));

    mock.run_short(Shortage::default()).unwrap();
    let fleet = account.aws.create_fleet(&account.fleet("nodes", "another")).await.unwrap();

    let subnet = &mock.cluster().subnets[0];
    let expected = FleetError {
        code: "InsufficientInstanceCapacity".into(),
        message: fleet.errors[0].message.clone(),
        instance_type: Some("m5.large".into()),
        subnet_id: Some(subnet.id.clone()),
        zone: Some(subnet.zone.clone()),
    };
    assert_eq!((fleet.instances, fleet.errors), (vec![], vec![expected]));
}

#[tokio::test]
async fn every_service_has_its_throttling_retried() {
    let Account { mock, aws, image } = Account::start();
    let cluster = mock.cluster();
    mock.set_public_parameter("/aws/service/test", &image).unwrap();
    let actions = [
        "arc-zonal-shift:GetManagedResource",
        "eks:DescribeCluster",
        "iam:ListInstanceProfiles",
        "pricing:GetProducts",
        "sqs:ReceiveMessage",
        "ssm:GetParameter",
    ];
    for action in actions {
        mock.inject(Fault::throttle(action)).unwrap();
    }

    tokio::try_join!(
        aws.get_managed_resource(&cluster.arn),
        aws.describe_cluster(&cluster.name),
        aws.list_instance_profiles("/"),
        aws.get_products(&[("instanceType", "none")]),
        aws.receive_message(&cluster.queue_url, Duration::ZERO, Duration::ZERO),
        aws.get_parameter("/aws/service/test"),
    )
    .unwrap();

    assert_eq!(actions.map(|action| mock.requests_for(action).unwrap().len()), [2; 6]);
}

#[tokio::test]
async fn an_unknown_id_in_a_batch_fails_no_other() {
    let account = ready_to_launch().await;
    let Account { mock, aws, .. } = &account;
    let mut ids = vec![instance_id(1)];
    for number in 0..8 {
        let fleet = aws.create_fleet(&account.fleet("nodes", &number.to_string())).await.unwrap();
        ids.push(fleet.instances[0].id.clone());
    }
    assert_eq!(aws.describe_instances(&[]).await.unwrap().len(), 8);
    let pages = mock.requests_for("ec2:DescribeInstances").unwrap().len();

    let described = join_all(ids.iter().map(async |id| aws.describe_instance(id).await.unwrap().map(|it| it.id))).await;
    let terminated = join_all(ids.iter().map(async |id| aws.terminate_instance(id).await.unwrap())).await;

    assert_eq!((&described[0], terminated[0]), (&None, None));
    assert_eq!(described.into_iter().flatten().collect::<Vec<_>>(), ids[1..]);
    assert_eq!(terminated[1..], [Some(InstanceState::ShuttingDown); 8]);
    assert!(mock.instances().unwrap().iter().all(|instance| !instance.is_live()));
    let described_in = mock.requests_for("ec2:DescribeInstances").unwrap().split_off(pages);
    assert_eq!(described_in.iter().filter(|request| request.params["NextToken"].is_null()).count(), 1);
    // All nine, the eight, and the one that EC2 named.
    assert_eq!(mock.requests_for("ec2:TerminateInstances").unwrap().len(), 3);
}
