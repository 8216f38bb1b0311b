//! The settings of an installed controller, read as the flags of `dovetail run`.

use anyhow::{Result, anyhow};
use clap::{Args, FromArgMatches};
use dovetail_model::ObjectId;
use dovetail_offline::checks::{Findings, Installation, Topic};

use crate::providers::{AwsFeatureGates, aws_names};
use crate::run;
use crate::solver_settings::FeatureGates;

const UNNEEDED: &str = "Leave it out of Dovetail's settings";

/// Parses the flag that names a Deployment or a service account.
pub(crate) fn namespaced(text: &str) -> Result<ObjectId, &'static str> {
    let is_name = |name: &str| run::name(name).is_ok();
    ObjectId::parse(text).filter(|id| is_name(&id.namespace) && is_name(&id.name)).ok_or("write NAMESPACE/NAME")
}

/// Adds a finding for each setting that Dovetail would treat differently. `overrides` are flags, and win.
pub(crate) fn read(installation: &Installation, overrides: &[String], findings: &mut Findings) -> Result<run::Args> {
    let mut flags = Vec::new();
    for (variable, value) in &installation.settings {
        add_flag(&mut flags, variable, value.as_deref(), findings);
    }
    parse(flags.iter().chain(overrides)).map_err(|cause| anyhow!(cause))
}

/// The region that the Deployment names, in which its controller works whatever the caller's is.
pub(crate) fn region(installation: &Installation, findings: &mut Findings) -> Option<String> {
    let region = installation.region.as_deref()?;
    let fail = |remedy| findings.fail(Topic::Setting, "AWS_REGION", format!("{region:?} is not a region"), remedy);
    aws_names::region(region).map_err(|_| "Write a region's name, such as us-west-2").map_err(fail).ok()
}

fn add_flag(flags: &mut Vec<String>, variable: &str, value: Option<&str>, findings: &mut Findings) {
    let command = command();
    // `--provider` has no variable.
    let is_named = |flag: &&clap::Arg| {
        flag.get_env().map_or(flag.get_id() == "provider" && variable == "PROVIDER", |it| it == variable)
    };
    let known = command.get_arguments().find(is_named);
    let Some(flag) = known.and_then(clap::Arg::get_long) else {
        let remedy = if variable == "AWS_CA_BUNDLE" { "Name the file in SSL_CERT_FILE instead" } else { UNNEEDED };
        return findings.warn(
            Topic::Setting,
            variable,
            "Dovetail has no such setting, and ignores the variable",
            remedy,
        );
    };
    let Some(value) = value else {
        return findings.unknown(Topic::Setting, variable, "it is not written out", format!("Pass -- --{flag}=VALUE"));
    };
    let flag = format!("--{flag}={value}");
    let settings = match parse([&flag]) {
        Ok(settings) => settings,
        Err(cause) => {
            return findings.fail(
                Topic::Setting,
                variable,
                format!("Dovetail would not start: {cause}"),
                "Correct its value",
            );
        }
    };
    flags.push(flag);
    // These values ask for what Dovetail does anyway.
    let is_off = matches!((variable, value), ("IGNORE_DRA_REQUESTS", "false") | ("ENABLE_PROFILING", "false"));
    for (_, why) in settings.inert.in_use().filter(|(name, _)| *name == variable && !is_off) {
        findings.warn(Topic::Setting, variable, format!("it has no effect: {why}"), UNNEEDED);
    }
    let unknown: Vec<_> = match variable {
        "FEATURE_GATES" => FeatureGates::unknown_in(value).collect(),
        "AWS_FEATURE_GATES" => AwsFeatureGates::unknown_in(value).collect(),
        _ => Vec::new(),
    };
    for gate in unknown {
        findings.warn(Topic::Setting, format!("feature gate {gate}"), "it is on, and Dovetail lacks it", UNNEEDED);
    }
}

fn command() -> clap::Command {
    run::Args::augment_args(clap::Command::new("run")).no_binary_name(true).args_override_self(true)
}

fn parse<'a>(flags: impl IntoIterator<Item = &'a String>) -> Result<run::Args, String> {
    let parsed = command().try_get_matches_from(flags).and_then(|matches| run::Args::from_arg_matches(&matches));
    parsed.map_err(|error| error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into())
}
