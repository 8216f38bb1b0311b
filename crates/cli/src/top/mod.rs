//! `dovetail top`

mod background;
mod dashboard;
mod screen;
mod view;

use std::io::{self, IsTerminal};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use background::Background;
use dashboard::Dashboard;
use dovetail_offline::input::Features;
use dovetail_planner::Savings;

use crate::cluster_access::ClusterAccess;
use crate::forecast_settings::ForecastSettings;
use crate::input;
use crate::output;

/// Watch nodes, their cost, pending pods and moves in the terminal. Changes nothing
///
/// It works whichever controller runs the cluster. Enter explains a row. With no terminal it prints one table.
#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.conflicts_with_all(["kubeconfig", "context"])))]
#[command(after_help = "Examples:
  dovetail top --context prod
  dovetail top -f snapshot.json
  dovetail top | grep spot")]
pub(crate) struct Args {
    #[command(flatten)]
    input: input::Args,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[command(flatten)]
    settings: ForecastSettings,
}

pub(crate) fn run(mut args: Args) -> Result<()> {
    args.settings.adopt_gates(&args.input);
    let (has_terminal, (sender, updates)) = (io::stdout().is_terminal(), mpsc::channel());
    let background = Background::new(sender, Arc::new(args.settings.clone()));
    if has_terminal && args.input.is_live() {
        background.follow(args.cluster, args.input.prices.pricing()?);
    } else {
        let features = Features { other_nodes: true, ..args.settings.for_input() };
        let mut input = args.input.read(&args.cluster, features)?.load()?;
        let priced = input.all_nodes()?.priced;
        let (cluster, now) = (input.cluster(), input.now());
        output::warn(input.warnings());
        if !has_terminal {
            let saving = Savings::of(cluster, &args.settings.forecast(cluster, now).plan()).open;
            return Ok(output::print(Dashboard::new(cluster.clone(), &priced, now).plain(saving))?);
        }
        background.show(cluster, &priced, now);
        background.search_savings(cluster.clone(), now);
    }
    view::run(&background, &updates)
}
