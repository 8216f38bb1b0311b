//! `dovetail run`

mod logs;
mod settings;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use dovetail_kwok::{Kwok, catalog};
use dovetail_model::Catalog;
pub(crate) use settings::Args;
use settings::Provider;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster_access::block_on;

pub(crate) fn run(args: Args) -> Result<()> {
    ensure!(
        args.disable_leader_election,
        "DISABLE_LEADER_ELECTION: Dovetail cannot elect a leader yet, and two controllers would both launch nodes. \
         Run one replica, with no Karpenter beside it, and say so with DISABLE_LEADER_ELECTION=true or \
         --disable-leader-election"
    );
    let catalog = match args.instance_types_file_path.as_deref().filter(|path| !path.is_empty()) {
        Some(path) => read_catalog(path.as_ref()).with_context(|| format!("INSTANCE_TYPES_FILE_PATH: {path}"))?,
        None => catalog::built_in(),
    };
    logs::start(args.log_level, &args.log_output_paths).context("LOG_OUTPUT_PATHS")?;
    for (setting, why) in args.inert.in_use() {
        tracing::info!(setting, "the setting has no effect: {why}");
    }
    block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            result = control(&args, catalog) => return result,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        Ok(())
    })
}

async fn control(args: &Args, catalog: Catalog) -> Result<()> {
    let settings = args.controller_settings();
    let gates =
        format!("ReservedCapacity={},NodeOverlay={}", settings.planner.solver.use_reservations, settings.overlays);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "instance-types" = catalog.types().len(), "starting");
    tracing::info!(gates, "feature gates other than these have no effect");
    let connection = args.cluster.connect().await?;
    let provider = match args.provider {
        Provider::Kwok => Kwok::new(connection.client.clone(), catalog),
    };
    match dovetail_controller::run(connection, provider, settings).await? {}
}

fn read_catalog(path: &Path) -> Result<Catalog> {
    Ok(catalog::parse(&std::fs::read_to_string(path)?)?)
}
