//! `dovetail top`

mod board;
mod feed;
mod screen;
mod view;

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use board::Board;
use dovetail_planner::Savings;
use feed::Feed;

use crate::cluster_access::ClusterAccess;
use crate::input;
use crate::output;
use crate::solver_settings::SolverSettings;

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
    solver: SolverSettings,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (has_terminal, (sender, news)) = (io::stdout().is_terminal(), mpsc::channel());
    let feed = Feed::new(sender, Arc::new(args.solver.clone()));
    if has_terminal && args.input.is_live() {
        feed.follow(args.cluster, args.input.prices.pricing()?);
    } else {
        let input = args.input.read(&args.cluster, args.solver.feature_gates)?.load()?;
        let (cluster, now) = (input.cluster(), input.now());
        output::warn(input.warnings());
        if !has_terminal {
            let saving = Savings::of(cluster, &args.solver.outlook(cluster, now).plan()).open;
            return Ok(write!(io::stdout(), "{}", Board::new(cluster.clone(), now).plain(saving))?);
        }
        feed.show(cluster, now);
        feed.appraise(cluster.clone(), now);
    }
    view::run(&feed, &news)
}
