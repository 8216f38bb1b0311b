//! `dovetail takeover check`

mod report;

use std::process::ExitCode;

use anyhow::Result;
use dovetail_model::ObjectId;
use dovetail_offline::checks::{Findings, Installation, Topic};
use dovetail_offline::takeover;
use report::Report;

use crate::cluster_access::{ClusterAccess, block_on};
use crate::input;
use crate::installed_settings::{self, namespaced};
use crate::output::{self, Format, Qualified};

/// Errors exit with 1, so a script can tell this verdict from a failure.
const NOT_READY: u8 = 2;

/// Switch from Karpenter
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Check(Args),
}

/// List all that would differ if Dovetail took over from Karpenter. Changes nothing
///
/// It takes its settings from Karpenter's Deployment, and asks AWS with your credentials, if you have some.
///
/// Exits with 0 if nothing stands in the way, with 2 if something does, and with 1 on an error.
#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.conflicts_with_all(["kubeconfig", "context", "deployment", "service_account"])))]
#[command(after_help = "Examples:
  dovetail takeover check --context prod
  dovetail takeover check --deployment karpenter/karpenter -- --saving-per-eviction 200%")]
pub(crate) struct Args {
    /// Karpenter's Deployment [default: the one labelled app.kubernetes.io/name=karpenter]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespaced)]
    deployment: Option<ObjectId>,

    /// The account whose rights to check [default: that of the Deployment]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = namespaced)]
    service_account: Option<ObjectId>,

    #[command(flatten)]
    input: input::Args,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,

    /// Flags of `dovetail run`, which win over the Deployment's settings
    #[arg(last = true, value_name = "SETTINGS")]
    settings: Vec<String>,
}

pub(crate) fn run(Command::Check(args): Command) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let installation = if args.input.is_live() {
        block_on(async {
            Installation::find(&args.cluster.connect().await?, "Karpenter", args.deployment.as_ref(), &mut findings)
                .await
        })?
    } else {
        findings.unknown(
            Topic::Setting,
            "the files",
            "Karpenter's settings, the rights and AWS need a live cluster",
            "",
        );
        Installation::default()
    };
    let flags = installed_settings::read(&installation, &args.settings, &mut findings)?;
    let input = args.input.read(&args.cluster, flags.solver.for_input())?.load()?;
    let settings = takeover::Settings {
        controller: flags.controller_settings(),
        aws: flags.aws.settings(flags.solver.feature_gates.reserved_capacity),
        region: installed_settings::region(&installation, &mut findings),
    };
    let mut ca_bundle = flags.aws.ca_bundle();
    if args.input.is_live() {
        let account = args.service_account.as_ref().or(installation.account.as_ref());
        let facts = block_on(async {
            takeover::check_cluster(&args.cluster.connect().await?, &input, account, &settings, &mut findings).await
        })?;
        ca_bundle = ca_bundle.or(facts.ca_bundle);
    }
    let now = input.now();
    takeover::check_objects(&input, ca_bundle.as_deref(), now, &mut findings);
    let shadow = settings.controller.reconciler.shadow(input.cluster(), now);
    let report = Report::new(findings, &shadow);
    let code = if report.ready { ExitCode::SUCCESS } else { ExitCode::from(NOT_READY) };

    output::warn(input.warnings());
    args.output.print_verdict(&Qualified::new(&input, report))?;
    Ok(code)
}
