//! `dovetail takeover check`

#[cfg(feature = "aws")]
mod aws;
mod findings;
mod installation;
mod objects;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use dovetail_cloud::Provider;
use dovetail_controller::Connection;
use dovetail_kwok::Kwok;
use dovetail_model::ObjectId;
use dovetail_planner::Shadow;
use dovetail_state::ClassKind;
use findings::{Findings, Report, Topic};
use installation::Installation;

use crate::cluster_access::{ClusterAccess, block_on};
use crate::input::{self, Input};
use crate::output::{self, Format};

/// No error exits with it.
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

fn namespaced(text: &str) -> Result<ObjectId, &'static str> {
    let is_name = |name: &str| crate::run::name(name).is_ok();
    ObjectId::parse(text).filter(|id| is_name(&id.namespace) && is_name(&id.name)).ok_or("write NAMESPACE/NAME")
}

pub(crate) fn run(Command::Check(args): Command) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let installation = if args.input.is_live() {
        block_on(async {
            Installation::find(&args.cluster.connect().await?, args.deployment.as_ref(), &mut findings).await
        })?
    } else {
        findings.unchecked(Topic::Setting, "the files", "Karpenter's settings, the rights and AWS need a live cluster");
        Installation::default()
    };
    let settings = installation.settings(&args.settings)?;
    let input = args.input.read(&args.cluster, settings.solver.feature_gates)?.load()?;
    let mut ca_bundle = settings.aws.ca_bundle();
    if input.is_live() {
        block_on(async {
            let connection = args.cluster.connect().await?;
            let account = args.service_account.as_ref().or(installation.account.as_ref());
            inspect(&connection, &input, account, &settings, &mut findings).await;
            let facts = connection.facts().await?;
            #[cfg(feature = "aws")]
            aws::check(&input, &settings, &facts, &mut findings).await;
            #[cfg(not(feature = "aws"))]
            if input.definitions(ClassKind::EC2.kind).next().is_some() {
                findings.unchecked(Topic::Aws, "AWS", "this binary was built without the feature `aws`");
            }
            ca_bundle = ca_bundle.take().or(facts.ca_bundle);
            Ok(())
        })?;
    }
    let now = input.now();
    objects::check(&input, ca_bundle.as_deref(), now, &mut findings);
    let shadow = Shadow::of(input.cluster(), &settings.controller_settings().planner, now);
    let report = Report::new(findings, &shadow);
    let code = if report.ready { ExitCode::SUCCESS } else { ExitCode::from(NOT_READY) };

    output::warn(&input.warnings);
    match args.output.print(&input.qualify(report)) {
        // The exit code is the verdict, even if `head` has stopped reading.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

async fn inspect(
    connection: &Connection,
    input: &Input,
    account: Option<&ObjectId>,
    settings: &crate::run::Args,
    findings: &mut Findings,
) {
    match connection.unknown_kinds().await {
        Ok(kinds) => kinds.iter().for_each(|kind| findings.differs(Topic::Kind, kind, "Dovetail ignores this kind")),
        Err(error) => findings.unchecked(Topic::Kind, "the API", error),
    }
    let Some(account) = account else {
        return findings.unchecked(Topic::Permission, "the service account", "name it with --service-account");
    };
    let is_simulated = input.cluster().classes.keys().any(|class| ClassKind::KWOK.includes(class));
    let (class, settings) =
        (if is_simulated { Kwok::CLASS_KIND } else { ClassKind::EC2 }, settings.controller_settings());
    let subject = format!("ServiceAccount {account}");
    match connection.missing_rights(account, (class, settings.gated), settings.planner.steering).await {
        Ok(missing) if missing.is_empty() => {}
        Ok(missing) => {
            let detail = format!("it may not {}. Dovetail's chart grants that", missing.join(", "));
            findings.differs(Topic::Permission, subject, detail);
        }
        Err(error) => findings.unchecked(Topic::Permission, subject, error),
    }
}
