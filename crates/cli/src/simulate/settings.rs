//! The controller's settings, as a scenario gives them: by the names of their flags.

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use dovetail_api::field;
use dovetail_api::manifest::Document;
use serde_json::{Map, Value};

use crate::run::Pacing;
use crate::solver_settings::SolverSettings;

#[derive(clap::Parser)]
#[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
pub(super) struct Settings {
    #[command(flatten)]
    pub(super) pacing: Pacing,

    #[command(flatten)]
    pub(super) solver: SolverSettings,
}

impl Settings {
    /// Each layer comes with its field, and overrides those before it.
    pub(super) fn read(document: &Document<'_>, layers: &[(&str, &Map<String, Value>)]) -> Result<Self> {
        let (command, mut flags) = (Self::command().mut_args(|flag| flag.env(None)), Vec::new());
        for (at, name, value) in layers.iter().flat_map(|(at, all)| all.iter().map(move |it| (at, it.0, it.1))) {
            let fault = |cause: String| document.error(&field::child(at, name), cause);
            let known: Vec<_> = command.get_arguments().filter_map(|flag| flag.get_long()).collect();
            if !known.contains(&name.as_str()) {
                return Err(fault(format!("unknown setting; those that bear on a run are {}", known.join(", "))).into());
            }
            flags.push(match value {
                Value::String(text) => format!("--{name}={text}"),
                // YAML reads these two words as booleans.
                Value::Bool(is_on) => format!("--{name}={}", if *is_on { "on" } else { "off" }),
                other => format!("--{name}={other}"),
            });
            if let Err(error) = command.clone().try_get_matches_from(&flags) {
                let lines = error.to_string();
                let lines: Vec<_> = lines.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
                return Err(fault(lines.join(" ").trim_start_matches("error: ").into()).into());
            }
        }
        Ok(Self::from_arg_matches(&command.try_get_matches_from(flags)?)?)
    }
}
