use std::process::Command;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class, one_per_node, pool, with};
use dovetail_testbed::objects::{condition, text};
use dovetail_testbed::{Components, Options, TestCluster, Testbed};
use serde_json::json;

use crate::DOVETAIL;

#[tokio::test]
async fn bad_objects_are_reported_while_the_rest_is_served() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let foreign = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let objects = [
        pool("classless"),
        one_per_node("classless", "classless", 1),
        class("endless", 0),
        with(pool("endless"), "spec/template/spec/expireAfter", json!("99999999999999999999h")),
        one_per_node("endless", "endless", 1),
        with(pool("foreign"), "spec/template/spec/nodeClassRef", foreign),
        class("good", 0),
        pool("good"),
        app("giant", "good", 1, "9000", "1Gi"),
        one_per_node("good", "good", 2),
    ];
    cluster.apply_all(&objects).await?;
    let mut controller = cluster.controller().env("MEMORY_LIMIT", "1000000").start().await?;
    cluster.until_running("app=good", 2).await?;

    for (name, kind, words) in [
        ("classless", "NodeClassReady", r#"spec.template.spec.nodeClassRef: KWOKNodeClass "classless" does not exist"#),
        ("endless", "ValidationSucceeded", "spec.template.spec.expireAfter"),
    ] {
        let is_reported = async || {
            let pool = cluster.get("nodepools", name).await?;
            anyhow::ensure!(text(&condition(&pool, kind)["message"]).contains(words), "{}", pool["status"]);
            Ok(condition(&pool, "Ready")["status"] == "False")
        };
        cluster.until(&format!("pool {name} to say {words}"), is_reported).await?;
    }
    for (pod, words) in [("classless-", "does not exist"), ("giant-", "cpu")] {
        let message = cluster.until_event("FailedScheduling", pod).await?;
        assert!(message.to_lowercase().contains(words), "{message}");
    }
    assert_eq!(cluster.until_nodes_ready().await?, 2);
    assert!(cluster.get("nodepools", "foreign").await?["status"].is_null(), "another controller's pool was touched");

    cluster.apply_all(&[class("classless", 0)]).await?;
    cluster.until_running("app=classless", 1).await?;
    controller.ensure_running()?;
    assert!(controller.log()?.lines().any(|line| line.contains("MEMORY_LIMIT") && line.contains("no effect")));
    Ok(())
}

/// What a run that must fail says. Unless the test names one, there is no cluster for it to find.
fn refusal(args: &[&str], variables: &[(&str, &str)]) -> Result<String> {
    let mut command = Command::new(DOVETAIL);
    command.env_clear().env("KUBECONFIG", "/nonexistent/kubeconfig");
    let output = command.envs(variables.iter().copied()).arg("run").args(args).output()?;
    assert!(!output.status.success());
    Ok(String::from_utf8(output.stderr)?)
}

#[test]
fn a_wrong_setting_names_itself() -> Result<()> {
    let kwok = ["--provider", "kwok"];
    for (variable, value) in [
        ("DISABLE_LEADER_ELECTION", "maybe"),
        ("LEADER_ELECTION_NAME", "kube-system/leader"),
        ("LEADER_ELECTION_NAMESPACE", "Kube System"),
        ("METRICS_PORT", "80000"),
        ("KUBE_CLIENT_QPS", "0"),
        ("BATCH_IDLE_DURATION", "5"),
        ("BATCH_MAX_DURATION", "-1s"),
        ("LOG_LEVEL", "loud"),
        ("LOG_OUTPUT_PATHS", "stdout,/nonexistent/log"),
        ("MEMORY_LIMIT", "1Gi"),
        ("STEERING", "left"),
        ("CLUSTER_NAME", "arn:aws:eks:us-west-2:111122223333:cluster/shop"),
        ("CLUSTER_ENDPOINT", "example.eks.amazonaws.com"),
        ("CLUSTER_CA_BUNDLE", "/etc/ca.crt"),
        ("INTERRUPTION_QUEUE", "https://sqs.example.com/111122223333/shop"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "7.5"),
        ("RESERVED_ENIS", "-1"),
        ("ISOLATED_VPC", "yes please"),
        ("AMI_REFRESH_INTERVAL", "30s"),
        ("SUBNET_REFRESH_INTERVAL", "5"),
        ("INSTANCE_TYPES_FILE_PATH", "/nonexistent/types.json"),
    ] {
        let message = refusal(&kwok, &[(variable, value)])?;
        assert!(message.contains(variable), "{variable}={value}: {message}");
    }
    let lacking = if cfg!(feature = "aws") { "CLUSTER_NAME" } else { "without the feature `aws`" };
    assert!(refusal(&[], &[("CLUSTER_NAME", ""), ("CLUSTER_ENDPOINT", "")])?.contains(lacking));
    assert!(refusal(&kwok, &[])?.contains("/nonexistent/kubeconfig"));
    // The flag wins over the variable, so this run gets as far as looking for its cluster.
    let flags = ["--provider=kwok", "--disable-leader-election", "--kubeconfig=/nonexistent/other"];
    assert!(refusal(&flags, &[("DISABLE_LEADER_ELECTION", "maybe")])?.contains("/nonexistent/other"));
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_is_not_set_up_gets_a_clear_message() -> Result<()> {
    let cluster = TestCluster::on(DOVETAIL, Testbed::start(Components::ApiServer).await?).await?;
    let failure = async |builder: dovetail_testbed::ProgramBuilder| {
        let mut program = builder.spawn()?;
        cluster.until("the controller to exit", async || Ok(program.ensure_running().is_err())).await?;
        program.log()
    };
    let log = failure(cluster.controller()).await?;
    assert!(log.contains("nodepools.karpenter.sh, nodeclaims.karpenter.sh") && log.contains("dovetail crds"), "{log}");

    let log = failure(cluster.controller().args(["--context", "elsewhere"])).await?;
    assert!(log.contains("elsewhere"), "{log}");

    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let log = failure(cluster.controller().env("METRICS_PORT", taken.local_addr()?.port().to_string())).await?;
    assert!(log.contains("METRICS_PORT: cannot listen"), "{log}");

    cluster.kubectl(&["create", "serviceaccount", "powerless"]).await?;
    let log =
        failure(cluster.controller().env("KUBECONFIG", cluster.kubeconfig_for("default", "powerless").await?)).await?;
    assert!(log.contains("cannot list kwoknodeclasses.karpenter.kwok.sh") && log.contains("forbidden"), "{log}");
    Ok(())
}
