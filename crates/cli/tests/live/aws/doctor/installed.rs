//! A cluster with the CRDs, the chart's service account, a Deployment, and a node that the controller launched.

use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_testbed::Release;
use dovetail_testbed::manifests::{app, daemon_set, with};
use dovetail_testbed::objects::{items, text};
use serde_json::{Value, json};

use super::launch::{CLEANED_UP, KEY};
use super::{OWN_READS, REBOOTS, Report};
use crate::aws::AwsCluster;
use crate::aws::manifests::{class, pool};

/// As the chart's, with no replicas.
fn deployment(account: &str, more: &[(&str, &str)]) -> Value {
    let metadata =
        json!({"name": "main", "namespace": "kube-system", "labels": {"app.kubernetes.io/name": "dovetail"}});
    let mut deployment = with(app("dovetail", "none", 0, "1", "1Gi"), "metadata", metadata);
    let variables = [
        ("CLUSTER_NAME", "testbed"),
        ("INTERRUPTION_QUEUE", "testbed"),
        ("AWS_REGION", "us-east-1"),
        ("SSL_CERT_FILE", "/ca.pem"),
    ];
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["serviceAccountName"] = account.into();
    pod["containers"][0]["args"] = json!(["run", "--provider", "aws"]);
    pod["containers"][0]["env"] =
        variables.iter().chain(more).map(|(name, value)| json!({"name": name, "value": value})).collect();
    deployment
}

pub(super) async fn ctrl_c_cleans_up_beside_a_controller(cloud: &AwsCluster) -> Result<()> {
    cloud.apply_all(&[deployment(&Release::Aws.name(), &[]), class("main"), pool("main", &["on-demand"])]).await?;
    cloud.kubelets().keep_nodes_unready(|node| node.metadata.labels.as_ref().is_some_and(|it| it.contains_key(KEY)));
    let mut doctor = cloud.doctor("--launch").spawn()?;
    cloud.until_logged(&doctor, "join: the Node").await?;
    let node = cloud.list("nodes", KEY).await?.pop().context("the trial has no Node")?;
    assert_eq!(node["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"], "true");

    // A controller collects old instances with no claim as soon as it starts.
    cloud.aws.backdate(&cloud.instance_of(&node)?.id, Duration::from_secs(3600))?;
    let mut controller = cloud.dovetail().start().await?;
    cloud.apply_all(&[app("web", "main", 1, "1", "1Gi")]).await?;
    cloud.until_app_runs("web", 1).await?;
    controller.terminate().await?;
    assert!(cloud.instance_of(&node)?.is_live() && cloud.list("nodes", KEY).await?.len() == 1);

    doctor.signal("INT")?;
    cloud.until_logged(&doctor, "Interrupted").await?;
    doctor.signal("INT")?;
    let code = doctor.wait_for_exit().await?.code().context("the signal ended it")?;
    Report::parse(code, &doctor.log()?)?.has(&["failed launch ready: interrupted"]).has(&CLEANED_UP);
    cloud.assert_no_trial_is_left(1).await?;
    assert!(cloud.launched_for("main")?.iter().any(|instance| instance.is_live()));
    Ok(())
}

pub(super) async fn it_passes_and_nothing_is_written(cloud: &AwsCluster) -> Result<()> {
    // The audit log has only service accounts.
    cloud.kubectl(&["create", "serviceaccount", "admin"]).await?;
    let binding =
        ["create", "clusterrolebinding", "admin", "--clusterrole=cluster-admin", "--serviceaccount=default:admin"];
    cloud.kubectl(&binding).await?;
    cloud.wait_for_right("default", "admin", "list", "nodes").await?;
    let program = cloud.doctor("").env("KUBECONFIG", cloud.kubeconfig_for("default", "admin").await?);
    let (of_aws, of_api) = (cloud.aws.requests()?.len(), cloud.audit_log()?.len());
    let vcpus = cloud.launched_for("main")?.iter().filter(|it| it.is_live()).map(|it| it.vcpus).sum::<u64>();
    // The Deployment's region wins over the caller's.
    let report = Report::of(program.env("AWS_FEATURE_GATES", REBOOTS).env("AWS_REGION", "eu-west-1")).await?;
    assert_eq!(report.lines().filter(|line| line.starts_with("warning")).count(), 1, "{report}");
    report.lacks(&["failed", "unknown setting"]).has(&[
        "warning object Deployment kube-system/main: it is scaled to 0",
        "passed aws AWS identity .. in us-east-1",
        "passed kind ec2nodeclasses.karpenter.k8s.aws",
        "passed permission ServiceAccount kube-system/dovetail-aws",
        "passed object pools and classes",
        "passed object DaemonSets",
        "unknown aws the controller's IAM role .. kubectl -n kube-system exec deploy/main",
        "passed iam ec2:CreateFleet",
        "passed iam ec2:CreateTags",
        "passed iam ec2:DeleteLaunchTemplate",
        "passed iam ec2:RebootInstances",
        "passed iam ec2:TerminateInstances",
        "passed iam iam:PassRole",
        "passed securityGroup EC2NodeClass main .. those of 1 existing node",
        &format!("passed quota NodePool main: {vcpus} of 1152"),
    ]);
    cloud.assert_only_read_since(of_aws)?;
    let audit = cloud.audit_log()?;
    let own: Vec<_> =
        audit[of_api..].iter().filter(|event| text(&event["userAgent"]).starts_with("dovetail/")).collect();
    assert!(!own.is_empty());
    for event in own {
        let is_review = text(&event["objectRef"]["resource"]).ends_with("reviews");
        assert!(is_review || ["get", "list"].contains(&text(&event["verb"])), "{event:#}");
    }

    // A trial uses the class's profile, and leaves it and the controller's templates as they are.
    let state = async || {
        let templates = cloud.aws.call("ec2:DescribeLaunchTemplates", json!({}))?;
        let profiles = cloud.aws.call("iam:ListInstanceProfiles", json!({}))?;
        assert!(!items(&templates["LaunchTemplates"]).is_empty() && items(&profiles["InstanceProfiles"]).len() == 1);
        let objects = [cloud.list("ec2nodeclasses", "").await?, cloud.list("nodepools", "").await?];
        anyhow::Ok((templates, profiles, objects, cloud.list("nodeclaims", "").await?))
    };
    let before = state().await?;
    cloud.kubelets().keep_nodes_unready(|_| false);
    Report::of(cloud.doctor("--launch --pool main")).await?.lacks(&["failed"]).has(&["passed launch pod"]);
    assert_eq!(state().await?, before);
    cloud.assert_no_trial_is_left(2).await
}

/// As under `kubectl exec`.
pub(super) async fn it_runs_with_the_controllers_own_rights(cloud: &AwsCluster) -> Result<()> {
    cloud.aws.allow(&[])?;
    let report = Report::of(cloud.doctor("--launch").env("KUBECONFIG", cloud.kubeconfig_of(Release::Aws))).await?;
    report.lacks(&["failed iam", "failed permission"]).has(&[
        "passed permission ServiceAccount kube-system/dovetail-aws",
        "passed iam ec2:CreateFleet",
        "unknown nodeAccess .. -> This check needs iam:GetRole",
        "unknown queue .. -> This check needs sqs:GetQueueAttributes",
        "failed launch plan .. you may not create pods in default",
    ]);
    cloud.aws.allow(&OWN_READS)?;

    cloud.kubectl(&["create", "serviceaccount", "nobody"]).await?;
    let program = cloud.doctor_with(&[class("main")], "--service-account kube-system/dovetail-aws")?;
    cloud.aws.set_authentication_mode("CONFIG_MAP")?;
    let report = Report::of(program.env("KUBECONFIG", cloud.kubeconfig_for("default", "nobody").await?)).await?;
    report.lacks(&["failed", "passed object DaemonSets", "passed securityGroup"]).has(&[
        "unknown setting .. `list` on deployments",
        "unknown object the cluster's objects: cannot list",
        "unknown permission .. `create` on subjectaccessreviews",
        "unknown nodeAccess .. `get` on the ConfigMap kube-system/aws-auth",
        "passed subnet EC2NodeClass main",
    ]);
    cloud.aws.set_authentication_mode("API")
}

pub(super) async fn each_fault_of_the_cluster_is_found(cloud: &AwsCluster) -> Result<()> {
    let groups = &cloud.aws.cluster().security_groups;
    let with_groups = |name, term| with(class(name), "spec/securityGroupSelectorTerms", json!([term]));
    let tolerations = json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]);
    let variables =
        [("BATCH_IDLE_DURATION", "soon"), ("FEATURE_GATES", "NodeOverlay=false"), ("AWS_CA_BUNDLE", "/ca.pem")];
    cloud
        .apply_all(&[
            with(deployment("default", &variables), "spec/replicas", json!(1)),
            with(daemon_set("cni", "main", "10m", "1Mi"), "spec/template/spec/tolerations", tolerations),
            with_groups("apart", json!({"name": "another"})),
            with_groups("half", json!({"id": groups[0]})),
            with(
                class("garbled"),
                "spec/userData",
                json!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: ["),
            ),
        ])
        .await?;
    let condition = json!({"type": "SubnetsReady", "status": "False", "reason": "Unauthorized", "message": "denied",
        "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let patch = json!({"status": {"conditions": [condition]}}).to_string();
    cloud
        .kubectl(&["patch", "ec2nodeclass", "half", "--subresource=status", "--type=merge", "--patch", &patch])
        .await?;
    cloud.kubectl(&["delete", "crd", "disruptionpolicies.dovetail.dev", "nodeoverlays.karpenter.sh"]).await?;
    let actions = ["ec2:DeleteLaunchTemplate", "ec2:RebootInstances", "ec2:TerminateInstances"];
    actions.iter().try_for_each(|action| cloud.aws.deny(action))?;
    let report = Report::of(cloud.doctor("").env("AWS_FEATURE_GATES", REBOOTS)).await?;
    actions.iter().for_each(|action| _ = report.has(&[&format!("failed iam {action}")]));
    report.lacks(&[" .. nodeoverlays"]).has(&[
        "failed object Deployment kube-system/main: replicas available: 0 of 1",
        "warning setting AWS_CA_BUNDLE .. SSL_CERT_FILE",
        "failed setting BATCH_IDLE_DURATION: Dovetail would not start",
        "failed permission ServiceAccount kube-system/default: it may not list .. update leases in kube-system",
        "warning kind disruptionpolicies.dovetail.dev",
        "warning object DaemonSet default/cni .. dovetail.dev/reserved .. -> Add that toleration",
        &format!("warning securityGroup EC2NodeClass apart: it shares no group with 1 existing node .. {}", groups[0]),
        &format!("warning securityGroup EC2NodeClass half: it lacks {}", groups[1]),
        "failed object EC2NodeClass half: its controller reports SubnetsReady: denied",
        "failed userData EC2NodeClass garbled",
    ]);
    let report = Report::of(cloud.doctor("-- --feature-gates NodeOverlay=true")).await?;
    report.has(&["failed kind nodeoverlays.karpenter.sh: the CRD is not installed"]);
    // Karpenter's policy had no such action before 1.15.
    report.lacks(&[" .. ec2:RebootInstances"]);
    Ok(())
}
