//! The checks of AWS, with pools and classes from a file and no CRDs in the cluster.

use anyhow::Result;
use dovetail_testbed::manifests::with;
use dovetail_testbed::objects::{items, text};
use serde_json::{Value, json};

use super::{NODE_ROLE, OWN_READS, QUEUE, REBOOTS, Report};
use crate::DOVETAIL;
use crate::aws::AwsCluster;
use crate::aws::manifests::{class, pool, requiring};
use crate::switching::assert_says;

const POLICY: &str = include_str!("../../../../../../deploy/controller-policy.json");
const ON_DEMAND_QUOTA: &str = "L-1216C47A";
const SPOT_QUOTA: &str = "L-34B43A08";

fn plain() -> [Value; 2] {
    [class("main"), pool("main", &["on-demand", "spot"])]
}

fn class_with(name: &str, field: &str, value: Value) -> Value {
    with(class(name), &format!("spec/{field}"), value)
}

fn class_with_profile(name: &str, profile: &str) -> Value {
    let mut class = class_with(name, "instanceProfile", json!(profile));
    class["spec"].as_object_mut().expect("a class has a spec").remove("role");
    class
}

fn pool_of_main(name: &str, capacity_type: &str) -> Value {
    with(pool("main", &[capacity_type]), "metadata/name", json!(name))
}

fn actions_of_policy() -> Result<Vec<String>> {
    let policy: Value = serde_json::from_str(POLICY)?;
    let actions = items(&policy["Statement"]).iter().map(|statement| &statement["Action"]);
    let actions = actions.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    Ok(actions.map(|action| text(action).to_owned()).collect())
}

impl AwsCluster {
    /// Returns its ARN.
    fn create_role(&self, name: &str, path: &str) -> Result<String> {
        let role = json!({"RoleName": name, "Path": path, "AssumeRolePolicyDocument": "{}"});
        Ok(text(&self.aws.call("iam:CreateRole", role)?["Role"]["Arn"]).into())
    }
}

pub(super) async fn a_sound_account_passes(cloud: &AwsCluster) -> Result<()> {
    cloud.create_role("AWSServiceRoleForEC2Spot", "/aws-service-role/spot.amazonaws.com/")?;
    let program = cloud.doctor_with(&plain(), "")?.env("ENABLE_ZONAL_SHIFT", "true").env("AWS_FEATURE_GATES", REBOOTS);
    let report = Report::of(program).await?;
    report.lacks(&["failed", "warning queue", "warning subnet", "warning quota", "warning aws"]).has(&[
        "passed version Kubernetes: it is 1.34",
        "warning kind nodepools.karpenter.sh: the CRD is not installed .. dovetail crds | kubectl create",
        "unknown setting Dovetail's Deployment",
        "unknown permission the service account",
        "passed aws AWS identity: it is arn:aws:",
        "unknown aws the controller's IAM role .. exec deploy/dovetail -- dovetail doctor",
        "passed aws EKS cluster testbed",
        "passed aws EC2NodeClass main",
        "passed aws AWSServiceRoleForEC2Spot",
        "passed iam ec2:RunInstances: for EC2NodeClass main",
        "passed iam ec2:CreateLaunchTemplate",
        "unknown iam ec2:CreateFleet .. needs a launch template",
        "unknown iam ec2:TerminateInstances .. needs an instance",
        "unknown iam sqs:ReceiveMessage",
        "passed queue queue testbed",
        "passed queue AWS Health Event: the rule testbed-HealthRule",
        "passed nodeAccess EC2NodeClass main .. EC2_LINUX",
        "passed subnet EC2NodeClass main .. us-east-1c has 4091 free",
        "unknown securityGroup EC2NodeClass main: no node on EC2",
        "passed quota NodePool main: 0 of 1152 on-demand Standard .. 0 of 1152 spot Standard",
    ]);
    for action in actions_of_policy()? {
        report.has(&[&format!(" .. iam {action}: ")]);
    }
    Ok(())
}

pub(super) async fn each_denied_action_is_named(cloud: &AwsCluster) -> Result<()> {
    let needs_no_class = |action: &String| [":Describe", ":Get", ":List"].iter().any(|verb| action.contains(verb));
    let reads: Vec<_> = actions_of_policy()?.into_iter().filter(needs_no_class).collect();
    let reads: Vec<_> = reads.iter().filter(|action| !action.starts_with("arc-")).collect();
    reads.iter().try_for_each(|action| cloud.aws.deny(action))?;
    let report = Report::of(cloud.doctor_with(&plain(), "")?).await?;
    for action in reads {
        let severity = if action == "pricing:GetProducts" { "warning" } else { "failed" };
        report.has(&[&format!("{severity} iam {action}: .. deploy/controller-policy.json")]);
    }
    report.has(&["unknown aws EC2NodeClass main: SubnetsReady: the caller may not call ec2:DescribeSubnets"]);
    report.lacks(&["passed iam", "passed subnet", "passed nodeAccess", "passed queue", "passed quota"]);
    cloud.aws.heal()?;

    let writes =
        ["ec2:CreateLaunchTemplate", "ec2:CreateFleet", "ec2:RunInstances", "arc-zonal-shift:GetManagedResource"];
    writes.iter().try_for_each(|action| cloud.aws.deny(action))?;
    let report = Report::of(cloud.doctor_with(&plain(), "")?.env("ENABLE_ZONAL_SHIFT", "true")).await?;
    writes.iter().for_each(|action| _ = report.has(&[&format!("failed iam {action}: .. perform: {action}")]));
    cloud.aws.heal()
}

/// IAM weighs a policy's conditions on a launch template even if that does not exist.
pub(super) async fn a_denial_that_proves_nothing_does_not_fail(cloud: &AwsCluster) -> Result<()> {
    cloud.aws.deny("ec2:CreateFleet on launch-template/*")?;
    let report = Report::of(cloud.doctor_with(&plain(), "")?).await?;
    report.lacks(&["failed"]).has(&["unknown iam ec2:CreateFleet .. needs a launch template"]);
    cloud.aws.heal()
}

pub(super) async fn without_its_reads_a_check_is_unknown(cloud: &AwsCluster) -> Result<()> {
    cloud.aws.allow(&["iam:GetRole", "sqs:GetQueueAttributes"])?;
    let no_policy = json!({"QueueUrl": cloud.aws.cluster().queue_url, "Attributes": {"Policy": ""}});
    cloud.aws.call("sqs:SetQueueAttributes", no_policy)?;
    let report = Report::of(cloud.doctor_with(&plain(), "")?).await?;
    report.lacks(&["failed", "passed nodeAccess", "passed quota", "passed queue EC2"]).has(&[
        "unknown nodeAccess .. -> This check needs eks:DescribeAccessEntry",
        "unknown queue the rules of queue testbed .. -> This check needs events:ListRuleNamesByTarget",
        "warning queue queue testbed: its policy does not let EventBridge send",
        "unknown quota NodePool main .. -> This check needs servicequotas:GetServiceQuota",
    ]);
    cloud.aws.allow(&OWN_READS)
}

pub(super) async fn faults_do_not_hide_each_other(cloud: &AwsCluster) -> Result<()> {
    let (aws, subnets) = (&cloud.aws, &cloud.aws.cluster().subnets);
    aws.call("iam:DeleteRole", json!({"RoleName": "AWSServiceRoleForEC2Spot"}))?;
    aws.call("events:DisableRule", json!({"Name": "testbed-SpotRule"}))?;
    aws.call("events:RemoveTargets", json!({"Rule": "testbed-HealthRule", "Ids": ["queue"]}))?;
    let target = json!({"Id": "queue", "Arn": QUEUE, "InputPath": "$.detail"});
    aws.call("events:PutTargets", json!({"Rule": "testbed-StateRule", "Targets": [target]}))?;
    let of_account = json!({"detail-type": ["EC2 Instance Rebalance Recommendation"], "account": ["123456789012"]});
    cloud.put_rule("testbed-RebalanceRule", &of_account)?;
    let with_role = json!({"Id": "queue", "Arn": QUEUE, "RoleArn": NODE_ROLE});
    aws.call("events:PutTargets", json!({"Rule": "testbed-RebalanceRule", "Targets": [with_role]}))?;
    cloud.set_queue("testbed-S*", "alias/aws/sqs")?;
    aws.set_access_entries(&[(&cloud.create_role("standard", "/")?, "STANDARD")])?;
    aws.set_free_addresses(&subnets[0].id, 0)?;
    aws.set_free_addresses(&subnets[1].id, 20)?;
    aws.set_quota(ON_DEMAND_QUOTA, 0)?;
    let owned = json!([{"Key": "kubernetes.io/cluster/testbed", "Value": "owned"}]);
    aws.call("ec2:CreateTags", json!({"Resources": aws.cluster().security_groups, "Tags": owned}))?;
    let filter = json!({"Filters": [{"Name": "availability-zone", "Values": ["us-east-1d"]}]});
    let of_default_vpc = aws.call("ec2:DescribeSubnets", filter)?["Subnets"][0]["SubnetId"].take();

    let nothing = json!([{"tags": {"no": "such"}}]);
    let objects = [
        class("main"),
        pool("main", &["on-demand", "spot"]),
        pool_of_main("steady", "on-demand"),
        requiring(pool_of_main("gpu", "spot"), "karpenter.k8s.aws/instance-category", &["g"]),
        requiring(pool_of_main("narrow", "spot"), "node.kubernetes.io/instance-type", &["z9.none"]),
        // It fits until the cluster's certificate is added.
        class_with("wordy", "userData", json!(format!("#!/bin/sh\n# {}", "a".repeat(15_400)))),
        pool("orphan", &["spot"]),
        with(class_with("bare", "securityGroupSelectorTerms", nothing.clone()), "spec/role", json!("standard")),
        with(class_with("full", "subnetSelectorTerms", json!([{"id": subnets[0].id}])), "spec/role", json!("absent")),
        class_with("astray", "subnetSelectorTerms", json!([{"id": of_default_vpc}])),
        with(class_with_profile("lost", "absent"), "spec/subnetSelectorTerms", nothing),
        class_with("old", "amiSelectorTerms", json!([{"alias": "al2023@v20010101"}])),
    ];
    Report::of(cloud.doctor_with(&objects, "")?).await?.has(&[
        "warning aws AWSServiceRoleForEC2Spot .. create-service-linked-role",
        "failed queue EC2 Spot Instance Interruption Warning .. disabled .. enable-rule --name testbed-SpotRule --region",
        "warning queue AWS Health Event: no rule sends it",
        "warning queue EC2 Instance State-change Notification .. changes the event",
        "unknown queue EC2 Instance Rebalance Recommendation .. test-event-pattern",
        "failed queue queue testbed: its policy does not let these rules send to it: testbed-ReservedRule ->",
"unknown queue queue testbed .. as a role whose policy was not read: testbed-RebalanceRule",
        "failed queue queue testbed .. alias/aws/sqs",
        &format!("failed nodeAccess EC2NodeClass main .. no access entry .. --region us-east-1 --cluster-name testbed --principal-arn {NODE_ROLE} --type EC2_LINUX"),
        "failed nodeAccess EC2NodeClass bare .. of type STANDARD",
        "failed nodeAccess EC2NodeClass full: IAM has no role absent",
        "failed nodeAccess EC2NodeClass lost: IAM has no instance profile absent",
        "warning subnet EC2NodeClass main: no node fits in us-east-1a",
        "warning subnet EC2NodeClass bare: us-east-1b is short of addresses .. has 20 free",
        "failed subnet EC2NodeClass full: no node fits in us-east-1a",
        "failed subnet EC2NodeClass astray .. several VPCs",
        "warning securityGroup EC2NodeClass main .. Load Balancer Controller",
        "failed aws EC2NodeClass bare: SecurityGroupsReady .. spec.securityGroupSelectorTerms",
        "failed aws EC2NodeClass lost: SubnetsReady .. spec.subnetSelectorTerms",
        "failed aws EC2NodeClass old: AMIsReady .. spec.amiSelectorTerms",
        "unknown quota EC2NodeClass old",
        "failed aws EC2NodeClass wordy: ValidationSucceeded .. 16",
        "failed aws NodePool narrow: no instance type",
        "failed object NodePool orphan .. does not exist",
        "warning quota NodePool main: it can launch no on-demand node",
        &format!("failed quota NodePool steady .. --quota-code {ON_DEMAND_QUOTA}"),
        "failed quota NodePool gpu .. spot G and VT .. --region us-east-1 --service-code ec2 --quota-code L-3819A6DF",
    ]);
    let without_spot = Report::of(cloud.doctor_with(&[class("main"), pool("main", &["on-demand"])], "")?).await?;
    without_spot.has(&["warning queue EC2 Spot Instance Interruption Warning .. disabled"]);
    subnets.iter().try_for_each(|subnet| aws.set_free_addresses(&subnet.id, 4000))
}

pub(super) async fn lesser_faults_are_told_apart(cloud: &AwsCluster) -> Result<()> {
    let aws = &cloud.aws;
    // The last of these is on the second page.
    (0..12).try_for_each(|n| cloud.put_rule(&format!("testbed-filler-{n}"), &json!({"source": ["aws.s3"]})))?;
    cloud.put_rule("testbed-wide", &json!({"source": [{"prefix": "aws."}]}))?;
    cloud.set_queue("testbed-*", "alias/own")?;
    aws.set_quota(ON_DEMAND_QUOTA, 100)?;
    aws.set_quota(SPOT_QUOTA, 5)?;
    aws.set_access_entries(&[(NODE_ROLE, "EC2_LINUX")])?;
    aws.call("iam:CreateInstanceProfile", json!({"InstanceProfileName": "own"}))?;
    aws.call("iam:AddRoleToInstanceProfile", json!({"InstanceProfileName": "own", "RoleName": "standard"}))?;
    let of_default_vpc = |action, list: &str, id: &str| -> Result<Value> {
        let found = aws.call(action, json!({}))?;
        let other = items(&found[list]).iter().find(|each| each["VpcId"] != aws.cluster().vpc.as_str());
        Ok(json!([{"id": other.unwrap_or_default()[id]}]))
    };
    let peered = with(
        class_with("peered", "subnetSelectorTerms", of_default_vpc("ec2:DescribeSubnets", "Subnets", "SubnetId")?),
        "spec/securityGroupSelectorTerms",
        of_default_vpc("ec2:DescribeSecurityGroups", "SecurityGroups", "GroupId")?,
    );
    let objects = [
        class("main"),
        with(pool("main", &["on-demand"]), "spec/limits", json!({"cpu": 500})),
        pool_of_main("cheap", "spot"),
        class_with_profile("foreign", "own"),
        class_with("windows", "amiSelectorTerms", json!([{"alias": "windows2022@latest"}])),
        peered,
    ];
    Report::of(cloud.doctor_with(&objects, "")?).await?.lacks(&["failed queue", "warning queue"]).has(&[
        "passed queue EC2 Spot Instance Interruption Warning: the rule testbed-wide",
        "unknown queue queue testbed .. alias/own",
        "warning quota NodePool main: quotas allow only 100 more vCPUs, and its limit allows 500",
        &format!("warning quota NodePool cheap: quotas allow only 5 more .. {SPOT_QUOTA}"),
        "failed iam iam:PassRole: for EC2NodeClass foreign",
        "failed nodeAccess EC2NodeClass windows .. its nodes need EC2_WINDOWS",
        "warning subnet EC2NodeClass peered .. and the cluster is in",
    ]);
    Ok(())
}

pub(super) async fn aws_auth_is_read(cloud: &AwsCluster) -> Result<()> {
    let roles = [("pathless", "/team/"), ("pathed", "/team/"), ("admin", "/"), ("unmapped", "/")];
    let mut objects = Vec::new();
    for (name, path) in roles {
        cloud.create_role(name, path)?;
        objects.push(class_with(name, "role", json!(name)));
    }
    let mapping = |role: &str, groups: &str| {
        let arn = format!("arn:aws:iam::123456789012:role/{role}");
        format!("- rolearn: {arn}\n  username: system:node:{{{{EC2PrivateDNSName}}}}\n  groups: [{groups}]\n")
    };
    let of_nodes = "system:bootstrappers, system:nodes";
    let mapped = [mapping("pathless", of_nodes), mapping("team/pathed", of_nodes), mapping("admin", "system:masters")];
    let metadata = json!({"name": "aws-auth", "namespace": "kube-system"});
    let data = json!({"mapRoles": mapped.concat()});
    cloud.apply_all(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})]).await?;
    objects.push(class("main"));
    let path = cloud.write(&objects)?;
    for (mode, of_main, remedy) in
        [("API_AND_CONFIG_MAP", "passed", "create-access-entry"), ("CONFIG_MAP", "failed", "mapRoles")]
    {
        cloud.aws.set_authentication_mode(mode)?;
        Report::of(cloud.doctor("--cluster-name testbed -f").args([&path])).await?.has(&[
            "passed nodeAccess EC2NodeClass pathless: aws-auth maps",
            "failed nodeAccess EC2NodeClass pathed .. with its path",
            "failed nodeAccess EC2NodeClass admin .. not to a node's username and groups",
            &format!("failed nodeAccess EC2NodeClass unmapped .. is not in aws-auth .. {remedy}"),
            &format!("{of_main} nodeAccess EC2NodeClass main"),
            "warning queue the interruption queue: none is set",
            "warning object NodePools: there are none .. dovetail init",
        ]);
    }
    Ok(())
}

pub(super) async fn wrong_settings_fail(cloud: &AwsCluster) -> Result<()> {
    Report::of(cloud.doctor("")).await?.has(&["failed aws AWS .. -> Pass --cluster-name", "passed version"]);
    // Without a mock, the testbed gives the program an endpoint on loopback that nothing serves.
    let cut_off = cloud.program(DOVETAIL).args("doctor --cluster-name testbed --region us-east-1".split(' '));
    let said =
        ["Passed:\n", "Failed:\n  AWS: nothing was checked there", "    -> Check your AWS credentials", "1 failed."];
    assert_says(&cut_off.run().await?, 2, &said);

    cloud.aws.allow(&["eks:DescribeCluster", "sqs:GetQueueUrl"])?;
    Report::of(cloud.doctor("--cluster-name other --interruption-queue other"))
        .await?
        .has(&["failed aws EKS cluster other: this account has none", "failed queue queue other: it does not exist"]);
    Ok(())
}
