//! Karpenter's settings, as its Deployment has them.

use anyhow::{Result, anyhow, bail};
use clap::{Args, FromArgMatches};
use dovetail_controller::Connection;
use dovetail_model::ObjectId;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;

use super::findings::{Findings, Topic};
use crate::run;
use crate::solver_settings::FeatureGates;

/// They are for the AWS SDK or a proxy's client, and mean the same here.
const SHARED_PREFIXES: [&str; 4] = ["AWS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// Karpenter's chart sets these, whatever its values.
const ALWAYS_SET: [&str; 7] = [
    "KARPENTER_SERVICE",
    "KUBERNETES_MIN_VERSION",
    "LOG_ERROR_OUTPUT_PATHS",
    "MEMORY_LIMIT",
    "CPU_REQUESTS",
    "SYSTEM_NAMESPACE",
    "DISABLE_CONTROLLER_WARMUP",
];

#[derive(Debug, Default)]
pub(super) struct Installation {
    pub(super) account: Option<ObjectId>,
    /// The settings that `run` accepts.
    flags: Vec<String>,
}

impl Installation {
    pub(super) async fn find(
        connection: &Connection,
        named: Option<&ObjectId>,
        findings: &mut Findings,
    ) -> Result<Self> {
        let cause = match connection.karpenters(named).await {
            Ok(found) if found.len() > 1 => {
                bail!("{} Deployments are Karpenter's; name one with --deployment", found.len())
            }
            Ok(found) if !found.is_empty() => return Ok(Self::read(&found[0], findings)),
            Ok(_) => "none has the label app.kubernetes.io/name=karpenter; name it with --deployment".into(),
            Err(error) if named.is_some() => return Err(error.into()),
            Err(error) => error.to_string(),
        };
        findings.unchecked(Topic::Setting, "Karpenter's Deployment", cause);
        Ok(Self::default())
    }

    fn read(deployment: &Deployment, findings: &mut Findings) -> Self {
        let Some(pod) = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()) else {
            return Self::default();
        };
        let namespace = deployment.metadata.namespace.as_deref().unwrap_or_default();
        let account = ObjectId::new(namespace, pod.service_account_name.as_deref().unwrap_or("default"));
        let mut installation = Self { account: Some(account), flags: Vec::new() };
        if let Some(container) = pod.containers.iter().find(|each| each.name == "controller").or(pod.containers.first())
        {
            if container.env_from.as_ref().is_some_and(|sources| !sources.is_empty()) {
                findings.unchecked(
                    Topic::Setting,
                    "envFrom",
                    "its variables were not read; pass them as flags after --",
                );
            }
            settings_of(container).for_each(|(variable, value)| installation.take(&variable, value, findings));
        }
        installation
    }

    /// `value` is `None` if it comes from a Secret or the like.
    fn take(&mut self, variable: &str, value: Option<&str>, findings: &mut Findings) {
        if ALWAYS_SET.contains(&variable) || SHARED_PREFIXES.iter().any(|it| variable.to_uppercase().starts_with(it)) {
            return;
        }
        let command = command();
        let known = command.get_arguments().find(|each| each.get_env().is_some_and(|name| name == variable));
        let Some(flag) = known.and_then(clap::Arg::get_long) else {
            return findings.differs(
                Topic::Setting,
                variable,
                "Dovetail has no such setting, and ignores the variable",
            );
        };
        let Some(value) = value else {
            return findings.unchecked(
                Topic::Setting,
                variable,
                format!("it is not written out; pass -- --{flag}=VALUE"),
            );
        };
        let flag = format!("--{flag}={value}");
        let settings = match parse([&flag]) {
            Ok(settings) => settings,
            Err(cause) => {
                return findings.blocks(Topic::Setting, variable, format!("Dovetail would not start: {cause}"));
            }
        };
        self.flags.push(flag);
        // These values switch off what Dovetail does not have.
        let is_moot = matches!((variable, value), ("IGNORE_DRA_REQUESTS", "true") | ("ENABLE_PROFILING", "false"));
        for (_, why) in settings.inert.in_use().filter(|(name, _)| *name == variable && !is_moot) {
            findings.differs(Topic::Setting, variable, format!("it has no effect: {why}"));
        }
        if variable == "FEATURE_GATES" {
            for gate in FeatureGates::unknown_in(value) {
                findings.differs(Topic::Setting, format!("feature gate {gate}"), "it is on, and Dovetail lacks it");
            }
        }
    }

    pub(super) fn settings(&self, overrides: &[String]) -> Result<run::Args> {
        parse(self.flags.iter().chain(overrides)).map_err(|cause| anyhow!(cause))
    }
}

/// As variables, those that were flags last. A flag with no value is a switch.
fn settings_of(container: &Container) -> impl Iterator<Item = (String, Option<&str>)> {
    let variables =
        container.env.iter().flatten().map(|each| {
            (each.name.clone(), each.value_from.is_none().then(|| each.value.as_deref().unwrap_or_default()))
        });
    let words = container.args.as_deref().unwrap_or_default();
    let flags = words.iter().enumerate().filter(|(_, word)| word.starts_with('-')).map(|(index, word)| {
        let next = words.get(index + 1).filter(|next| !next.starts_with('-')).map_or("true", String::as_str);
        let (name, value) = word.split_once('=').unwrap_or((word, next));
        (name.trim_start_matches('-').replace('-', "_").to_uppercase(), Some(value))
    });
    variables.chain(flags)
}

fn command() -> clap::Command {
    run::Args::augment_args(clap::Command::new("run")).no_binary_name(true).args_override_self(true)
}

fn parse<'a>(flags: impl IntoIterator<Item = &'a String>) -> Result<run::Args, String> {
    let parsed = command().try_get_matches_from(flags).and_then(|matches| run::Args::from_arg_matches(&matches));
    parsed.map_err(|error| error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into())
}
