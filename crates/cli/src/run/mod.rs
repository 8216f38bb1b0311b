//! `dovetail run`

mod aws;
mod logs;
mod settings;

use std::path::Path;
use std::pin::pin;

use anyhow::{Context, Result, bail};
use dovetail_controller::{Connection, Error, Settings};
use dovetail_kwok::{Kwok, catalog};
use dovetail_model::Catalog;
use settings::Provider;
pub(crate) use settings::{Args, Pacing, boolean, name};

use crate::cluster_access::block_on;

/// The provider's own settings, checked before anything is started.
enum Source {
    #[cfg(feature = "aws")]
    Aws(dovetail_aws::Settings),
    Kwok(Catalog),
}

impl Source {
    fn of(args: &Args) -> Result<Self> {
        let types = args.instance_types_file_path.as_deref().filter(|path| !path.is_empty());
        match (args.provider, types) {
            (Provider::Aws, None) => Self::aws(args),
            (Provider::Aws, Some(_)) => {
                bail!("INSTANCE_TYPES_FILE_PATH: it is for --provider kwok. EC2 lists its own types")
            }
            (Provider::Kwok, None) => Ok(Self::Kwok(catalog::built_in())),
            (Provider::Kwok, Some(path)) => {
                read_catalog(path.as_ref()).map(Self::Kwok).with_context(|| format!("INSTANCE_TYPES_FILE_PATH: {path}"))
            }
        }
    }

    fn aws(args: &Args) -> Result<Self> {
        let settings = args.aws.settings(args.controller_settings().reconciler.solver.use_reservations);
        #[cfg(feature = "aws")]
        return settings.map(Self::Aws);
        #[cfg(not(feature = "aws"))]
        {
            drop(settings);
            bail!(
                "this binary was built without the feature `aws`. Build it with its default features, or use --provider kwok"
            )
        }
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let source = Source::of(&args)?;
    logs::start(args.log_level, &args.log_output_paths).context("LOG_OUTPUT_PATHS")?;
    for (setting, why) in args.inert.in_use() {
        tracing::info!(setting, "the setting has no effect: {why}");
    }
    block_on(async { control(&args, source, told_to_stop()?).await })
}

#[cfg(not(unix))]
fn told_to_stop() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

#[cfg(unix)]
fn told_to_stop() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

async fn control(args: &Args, source: Source, stop: impl Future<Output = ()>) -> Result<()> {
    let settings = args.controller_settings();
    let gates = [
        ("ReservedCapacity", settings.reconciler.solver.use_reservations),
        ("NodeOverlay", settings.gated.overlays),
        ("SpotToSpotConsolidation", settings.reconciler.consolidation.spot_to_spot),
        ("NodeRepair", settings.reconciler.gates.node_repair),
        ("StaticCapacity", settings.reconciler.gates.static_capacity),
        ("CapacityBuffer", settings.gated.buffers),
    ];
    let gates = gates.map(|(name, is_on)| format!("{name}={is_on}")).join(",");
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    tracing::info!(gates, "feature gates other than these have no effect");
    let mut stop = pin!(stop);
    let connection = tokio::select! {
        connection = args.cluster.connect() => connection?,
        () = &mut stop => return Ok(()),
    };
    Ok(match source {
        #[cfg(feature = "aws")]
        Source::Aws(aws) => {
            let provider = dovetail_aws::Ec2::new(dovetail_aws_sdk::Client::from_env().await?, aws);
            serve(connection, provider, settings, args.dry_run, stop).await
        }
        Source::Kwok(catalog) => {
            let provider = Kwok::new(connection.client.clone(), catalog);
            serve(connection, provider, settings, args.dry_run, stop).await
        }
    }?)
}

async fn serve(
    connection: Connection,
    provider: impl dovetail_cloud::Provider,
    settings: Settings,
    is_dry: bool,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    if !is_dry {
        return dovetail_controller::run(connection, provider, settings, stop).await;
    }
    tokio::select! {
        Err(error) = dovetail_controller::dry_run(connection, provider, settings) => Err(error),
        () = stop => Ok(()),
    }
}

fn read_catalog(path: &Path) -> Result<Catalog> {
    Ok(catalog::parse(&std::fs::read_to_string(path)?)?)
}
