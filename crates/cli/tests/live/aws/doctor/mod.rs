//! `dovetail doctor`, on a cluster and an account that are broken in many ways at once.

mod account;
mod installed;
mod launch;

use std::path::PathBuf;

use anyhow::{Context, Result};
use dovetail_testbed::aws::ACCOUNT_ID;
use dovetail_testbed::objects::{items, text};
use dovetail_testbed::{Options, ProgramBuilder, TestCluster, Testbed};
use serde_json::{Value, json};

use super::AwsCluster;
use crate::DOVETAIL;

const TEMPLATE: &str = include_str!("../../../../../../deploy/cloudformation/dovetail.yaml");
const GUIDE: &str = include_str!("../../../../../../docs/guides/doctor.md");
/// The caller has the controller's policy and these.
const OWN_READS: [&str; 7] = [
    "eks:DescribeAccessEntry",
    "events:DescribeRule",
    "events:ListRuleNamesByTarget",
    "events:ListTargetsByRule",
    "iam:GetRole",
    "servicequotas:GetServiceQuota",
    "sqs:GetQueueAttributes",
];
const NODE_ROLE: &str = "arn:aws:iam::123456789012:role/KarpenterNodeRole-testbed";
const REBOOTS: &str = "RebootForRepair=true";
const QUEUE: &str = "arn:aws:sqs:us-east-1:123456789012:testbed";

#[test]
fn the_guide_lists_the_actions_that_the_tests_allow() {
    OWN_READS.iter().for_each(|action| assert!(GUIDE.contains(action), "{action}"));
}

#[tokio::test]
async fn each_fault_of_the_account_is_found_before_the_installation() -> Result<()> {
    let cloud = AwsCluster::for_doctor(false).await?;
    account::a_sound_account_passes(&cloud).await?;
    account::each_denied_action_is_named(&cloud).await?;
    account::a_denial_that_proves_nothing_does_not_fail(&cloud).await?;
    account::without_its_reads_a_check_is_unknown(&cloud).await?;
    account::faults_do_not_hide_each_other(&cloud).await?;
    account::lesser_faults_are_told_apart(&cloud).await?;
    account::aws_auth_is_read(&cloud).await?;
    account::wrong_settings_fail(&cloud).await?;
    cloud.assert_only_read_since(0)
}

#[tokio::test]
async fn a_trial_launch_leaves_nothing_behind() -> Result<()> {
    let cloud = AwsCluster::for_doctor(false).await?;
    launch::an_unsafe_one_is_refused(&cloud).await?;
    launch::a_pod_runs_on_a_node_of_its_own(&cloud).await?;
    launch::a_node_that_never_joins_is_terminated(&cloud).await?;
    launch::an_instance_whose_reply_is_lost_is_found(&cloud).await?;
    launch::one_that_cannot_be_terminated_is_reported(&cloud).await
}

#[tokio::test]
async fn an_installation_is_checked_and_left_alone() -> Result<()> {
    let cloud = AwsCluster::for_doctor(true).await?;
    installed::ctrl_c_cleans_up_beside_a_controller(&cloud).await?;
    installed::it_passes_and_nothing_is_written(&cloud).await?;
    installed::it_runs_with_the_controllers_own_rights(&cloud).await?;
    installed::each_fault_of_the_cluster_is_found(&cloud).await
}

impl AwsCluster {
    /// An account with the rules of the CloudFormation template.
    async fn for_doctor(has_crds: bool) -> Result<Self> {
        let cloud = Self::on(match has_crds {
            true => TestCluster::start(DOVETAIL, Options { audit: true, ..Options::default() }).await?,
            false => TestCluster::on(DOVETAIL, Testbed::start(Options::default()).await?).await?,
        })
        .await?;
        cloud.aws.allow(&OWN_READS)?;
        cloud.aws.set_access_entries(&[(NODE_ROLE, "EC2_LINUX")])?;
        let template: Value = serde_saphyr::from_str(TEMPLATE)?;
        for (name, resource) in template["Resources"].as_object().context("a template has resources")? {
            if resource["Type"] == "AWS::Events::Rule" {
                cloud.put_rule(&format!("testbed-{name}"), &resource["Properties"]["EventPattern"])?;
            }
        }
        cloud.set_queue("testbed-*", "")?;
        Ok(cloud)
    }

    fn put_rule(&self, name: &str, pattern: &Value) -> Result<()> {
        self.aws.call("events:PutRule", json!({"Name": name, "EventPattern": pattern.to_string()}))?;
        self.aws.call("events:PutTargets", json!({"Rule": name, "Targets": [{"Id": "queue", "Arn": QUEUE}]})).map(drop)
    }

    /// Lets the rules with these names send to the queue. An empty key is none.
    fn set_queue(&self, names: &str, kms_key: &str) -> Result<()> {
        let rules = format!("arn:aws:events:us-east-1:{ACCOUNT_ID}:rule/{names}");
        let grant = json!({
            "Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage",
            "Resource": QUEUE, "Condition": {"ArnLike": {"aws:SourceArn": rules}},
        });
        let policy = json!({"Version": "2012-10-17", "Statement": [grant]}).to_string();
        let attributes = json!({"Policy": policy, "KmsMasterKeyId": kms_key});
        let request = json!({"QueueUrl": self.aws.cluster().queue_url, "Attributes": attributes});
        self.aws.call("sqs:SetQueueAttributes", request).map(drop)
    }

    fn doctor(&self, flags: &str) -> ProgramBuilder {
        let program = self.program(DOVETAIL).aws(&self.aws).env("DISABLE_LEADER_ELECTION", "false");
        program.args(["doctor", "-o", "json"]).args(flags.split_whitespace())
    }

    /// As before the installation: the settings are flags, and the objects are in a file.
    fn doctor_with(&self, objects: &[Value], flags: &str) -> Result<ProgramBuilder> {
        let program = self.doctor(&format!("--cluster-name testbed --interruption-queue testbed {flags}"));
        Ok(program.args([PathBuf::from("-f"), self.write(objects)?]))
    }

    fn write(&self, objects: &[Value]) -> Result<PathBuf> {
        let path = self.directory().join("doctor.json");
        std::fs::write(&path, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
        Ok(path)
    }

    /// `start` is a number of requests.
    fn assert_only_read_since(&self, start: usize) -> Result<()> {
        for request in &self.aws.requests()?[start..] {
            let (_, name) = request.action.split_once(':').context("an action has a service")?;
            let is_read = ["Describe", "Get", "List"].iter().any(|verb| name.starts_with(verb));
            assert!(is_read || request.is_dry_run(), "{request:#?}");
            assert!(!request.failed_with("MockFailure"), "{request:#?}");
        }
        Ok(())
    }
}

/// Each finding is one line: `SEVERITY TOPIC SUBJECT: DETAIL -> REMEDY`.
struct Report {
    findings: Vec<String>,
    steps: Vec<String>,
}

impl Report {
    async fn of(program: ProgramBuilder) -> Result<Self> {
        let (code, said) = program.run().await?;
        Self::parse(code, &said)
    }

    /// Also checks that each finding has its remedy, and that the exit code follows from them.
    fn parse(code: i32, said: &str) -> Result<Self> {
        let start = said.find("{\n").with_context(|| format!("there is no report in:\n{said}"))?;
        let report: Value = serde_json::from_str(&said[start..])?;
        let line = |finding: &Value| {
            let [severity, topic, subject, detail, remedy] =
                ["severity", "topic", "subject", "detail", "remedy"].map(|field| text(&finding[field]));
            assert_eq!(remedy.is_empty(), severity == "passed", "{finding}");
            format!("{severity} {topic} {subject}: {detail} -> {remedy}")
        };
        let [findings, steps] =
            ["findings", "launch"].map(|list| items(&report[list]).iter().map(line).collect::<Vec<_>>());
        let has_failed = findings.iter().chain(&steps).any(|line| line.starts_with("failed"));
        assert_eq!(code, if has_failed { 2 } else { 0 }, "{said}");
        Ok(Self { findings, steps })
    }

    /// In a pattern, ` .. ` stands for any text.
    #[track_caller]
    fn has(&self, patterns: &[&str]) -> &Self {
        for pattern in patterns {
            assert!(self.lines().any(|line| fits(line, pattern)), "{pattern:?} is not in:\n{self}");
        }
        self
    }

    #[track_caller]
    fn lacks(&self, patterns: &[&str]) -> &Self {
        for pattern in patterns {
            assert!(!self.lines().any(|line| fits(line, pattern)), "{pattern:?} is in:\n{self}");
        }
        self
    }

    fn lines(&self) -> impl Iterator<Item = &String> {
        self.findings.iter().chain(&self.steps)
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.lines().try_for_each(|line| writeln!(f, "{line}"))
    }
}

fn fits(line: &str, pattern: &str) -> bool {
    let mut parts = pattern.split(" .. ");
    let rest = parts.next().and_then(|first| line.strip_prefix(first));
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}
