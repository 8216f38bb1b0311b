//! `dovetail doctor`

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "aws")]
mod launch;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use dovetail_cloud::ClusterFacts;
use dovetail_controller::Connection;
use dovetail_model::{ObjectId, parse_duration};
use dovetail_offline::checks::{Findings, Installation, Topic};
use dovetail_offline::doctor;
use dovetail_offline::input::{Features, Input, PriceOptions, Pricing, RawInput};
use report::Report;

use crate::cluster_access::{ClusterAccess, block_on};
use crate::installed_settings::{self, namespaced};
use crate::output::Format;
use crate::providers::{self, Ec2Prices, Ec2Sizing, aws_names};
use crate::run;

/// Errors exit with 1, so a script can tell this verdict from a failure.
const SOME_CHECK_FAILED: u8 = 2;

/// Check that Dovetail can work in this cluster and AWS account. Changes nothing without --launch
///
/// It checks the cluster's version and CRDs, the controller's replicas, rights and IAM actions, the interruption queue and its rules, the node role's access, subnets, security groups, quotas and DaemonSets. Each finding has its remedy, and a check that could not be made is reported as unknown.
///
/// It works before Dovetail is installed. Afterwards it takes its settings from Dovetail's Deployment. It asks AWS with your credentials, which may not be the controller's.
///
/// Exits with 0 if no check failed, with 2 if one did, and with 1 on an error.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dovetail doctor --cluster-name shop -f pool.yaml
  dovetail doctor --cluster-name shop -f pool.yaml --launch
  dovetail doctor --context prod -o json
  kubectl -n kube-system exec deploy/dovetail -- dovetail doctor")]
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
pub(crate) struct Args {
    /// Pools and classes to check as if they were applied: files or folders of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// The EKS cluster that nodes join [default: the Deployment's, or $CLUSTER_NAME]
    #[arg(long, value_name = "NAME", value_parser = aws_names::cluster)]
    cluster_name: Option<String>,

    /// The SQS queue for interruption events [default: the Deployment's, or $INTERRUPTION_QUEUE]
    #[arg(long, value_name = "NAME", value_parser = aws_names::queue)]
    interruption_queue: Option<String>,

    /// The cluster's AWS region [default: the Deployment's, or that of the AWS settings]
    #[arg(long, value_parser = aws_names::region)]
    region: Option<String>,

    /// Dovetail's Deployment [default: the one labelled app.kubernetes.io/name=dovetail]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespaced)]
    deployment: Option<ObjectId>,

    /// The account whose rights to check [default: that of the Deployment]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespaced)]
    service_account: Option<ObjectId>,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    /// Flags of `dovetail run`, which win over the Deployment's settings
    #[arg(last = true, value_name = "SETTINGS")]
    settings: Vec<String>,

    #[command(flatten)]
    trial: TrialArgs,

    #[command(flatten)]
    cluster: ClusterAccess,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Trial launch")]
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
struct TrialArgs {
    /// Also launch one small on-demand node, run a pod on it, and remove both. It cleans up after Ctrl-C too
    #[arg(long)]
    launch: bool,

    /// The NodePool whose requirements and class the node has [default: the one with the cheapest node]
    #[arg(long, value_name = "NAME", requires = "launch", value_parser = run::name)]
    pool: Option<String>,

    /// The pod's namespace
    #[arg(short, long, default_value = "default", requires = "launch", value_parser = run::name)]
    namespace: String,

    /// The pod's image. It must keep running, as a user other than root
    #[arg(long, default_value = "registry.k8s.io/pause:3.10", requires = "launch")]
    image: String,

    /// How long the node and its pod may take to start. Cleaning up has 5 minutes more
    #[arg(long, value_name = "DURATION", default_value = "10m", requires = "launch", value_parser = timeout)]
    timeout: Duration,
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = parse_duration(text).ok().and_then(|timeout| Duration::try_from(timeout).ok());
    let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
    timeout.filter(|timeout| allowed.contains(timeout)).ok_or("write a duration from 1s to 1h, such as 10m")
}

/// What the checks of the cluster have read, for those of AWS.
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
struct Examined {
    connection: Connection,
    installation: Installation,
    flags: run::Args,
    /// `None` leaves it to the AWS settings.
    region: Option<String>,
    input: Option<Input>,
    facts: ClusterFacts,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let report = block_on(async {
        let mut findings = Findings::default();
        let examined = check_cluster(&args, &mut findings).await?;
        if examined.input.as_ref().is_some_and(doctor::is_for_another_provider) {
            return Ok(without_aws(&args, "the cluster has no EC2NodeClass", "Pass one with -f", findings));
        }
        #[cfg(feature = "aws")]
        return aws::check(&args, &examined, findings).await;
        #[cfg(not(feature = "aws"))]
        Ok(without_aws(&args, "this binary was built without the feature `aws`", "Use a default build", findings))
    })?;
    args.output.print_verdict(&report)?;
    Ok(if report.has_failed() { ExitCode::from(SOME_CHECK_FAILED) } else { ExitCode::SUCCESS })
}

fn without_aws(args: &Args, cause: &str, remedy: &str, mut findings: Findings) -> Report {
    findings.unknown(Topic::Aws, "AWS", cause, remedy);
    if args.trial.launch {
        findings.fail(Topic::Launch, "--launch", cause, remedy);
    }
    Report::new(findings, None, Vec::new())
}

async fn check_cluster(args: &Args, findings: &mut Findings) -> Result<Examined> {
    let connection = args.cluster.connect().await?;
    let installation = Installation::find(&connection, "Dovetail", args.deployment.as_ref(), findings).await?;
    let own = [("cluster-name", &args.cluster_name), ("interruption-queue", &args.interruption_queue)];
    let own = own.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
    let overrides: Vec<_> = own.chain(args.settings.iter().cloned()).collect();
    let flags = installed_settings::read(&installation, &overrides, findings)?;
    let settings = flags.controller_settings();
    let region = args.region.clone().or(installed_settings::region(&installation, findings));

    // `other_nodes` lets the cluster lack the CRDs.
    let features = Features { other_nodes: true, ..flags.solver.for_input() };
    let live = RawInput::from_cluster(&connection, built_in_prices()?, features.clone()).await.and_then(RawInput::load);
    let checks_daemons = live.is_ok() && settings.reconciler.steering;
    let input = match live {
        Ok(input) if args.files.is_empty() => Some(input),
        Ok(input) => Some(input.with_applied(&args.files)?.0),
        Err(error) => {
            let remedy = "The checks of pools, classes, nodes and DaemonSets need `list` on that kind";
            findings.unknown(Topic::Object, "the cluster's objects", format!("{error:#}"), remedy);
            match args.files.is_empty() {
                true => None,
                false => Some(RawInput::from_files(&args.files, built_in_prices()?, features).await?.load()?),
            }
        }
    };
    let account = args.service_account.as_ref().or(installation.account.as_ref());
    let facts = doctor::check_api(&connection, input.as_ref(), &installation, account, &settings, findings).await;
    if let Some(input) = &input {
        doctor::check_objects(input, checks_daemons, findings);
    }
    Ok(Examined { connection, installation, flags, region, input, facts })
}

/// Reading a cluster needs some prices. No check uses them.
fn built_in_prices() -> Result<Pricing> {
    let sources = providers::all(&Ec2Sizing::default(), Ec2Prices::default());
    Pricing::new(&PriceOptions { sources, instance_types: None, current_prices: false })
}
