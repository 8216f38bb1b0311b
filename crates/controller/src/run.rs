//! Starts the controller's parts and joins them up.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;

use dovetail_cloud::Provider;
use dovetail_model::SignedDuration;
use dovetail_planner::CloudTraits;
use dovetail_state::ClassKind;
use governor::Quota;
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot};

use crate::api::{Connection, Resource, watch};
use crate::classes::Classes;
use crate::decider::Decider;
use crate::mirror::Mirror;
use crate::report::{CloudMetrics, Events, Metrics, Reporter};
use crate::writes::Writer;
use crate::{Error, duties, server};

/// When this many inputs wait, the watches wait too, so a burst costs no memory.
const BACKLOG: usize = 1024;

#[derive(Debug, Clone)]
pub struct Settings {
    /// Its `cloud` is replaced by what the provider says.
    pub planner: dovetail_planner::Settings,
    /// The feature gate `NodeOverlay`.
    pub overlays: bool,
    pub metrics_port: u16,
    pub health_probe_port: u16,
    pub writes_per_second: NonZeroU32,
    pub write_burst: NonZeroU32,
}

/// Runs until the process ends. There is nothing to wind down: all intent is on the cluster's objects.
pub async fn run<P: Provider>(connection: Connection, provider: P, settings: Settings) -> Result<Infallible, Error> {
    let (client, provider) = (&connection.client, Arc::new(provider));
    let mut registry = Registry::default();
    let (metrics, cloud_metrics) = (Metrics::new(&mut registry), CloudMetrics::new(&mut registry));
    provider.register_metrics(&mut registry);
    let (started, mut has_started) = tokio::sync::watch::channel(false);
    server::serve_probes(settings.health_probe_port, has_started.clone()).await?;
    server::serve_metrics(settings.metrics_port, registry).await?;

    let watched = Resource::all(P::CLASS_KIND, settings.overlays);
    watch::check_access(client, &watched).await?;
    let (inputs, received) = mpsc::channel(BACKLOG);
    let classes = Classes::new(provider.clone(), connection.follow_facts().await?, inputs.clone());
    for &resource in &watched {
        tokio::spawn(watch::follow(client.clone(), resource, inputs.clone()));
    }
    let duties = duties::perform(provider.clone(), inputs.clone());
    let duties = tokio::spawn(async move {
        if has_started.wait_for(|started| *started).await.is_ok() {
            duties.await;
        }
    });

    let quota = Quota::per_second(settings.writes_per_second).allow_burst(settings.write_burst);
    let writer = Writer::start(client.clone(), quota, provider.clone(), cloud_metrics, inputs);
    let reporter = Reporter::new(metrics, Events::start(client.clone()), P::CLASS_KIND);
    let mirror = Mirror::new(class_kind::<P>(), settings.overlays, connection.minor_version);
    let planner = dovetail_planner::Settings { cloud: cloud_traits::<P>(), ..settings.planner };
    let decider = Decider::new(classes, mirror, planner, &watched, writer, reporter, started);

    let stopped = |cause: std::io::Error| Error::Stopped(cause.to_string());
    let timers = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(stopped)?;
    let (alive, ended) = oneshot::channel::<Infallible>();
    let decide = move || {
        let _alive = alive;
        timers.block_on(decider.run(received));
    };
    std::thread::Builder::new().name("decider".into()).spawn(decide).map_err(stopped)?;
    tokio::select! {
        _ = ended => Err(Error::Stopped("its decision thread has ended".into())),
        // Running on would leave interruptions unheard.
        Err(cause) = duties => Err(Error::Stopped(cause.to_string())),
    }
}

fn class_kind<P: Provider>() -> ClassKind {
    ClassKind { group: P::CLASS_KIND.group, kind: P::CLASS_KIND.kind }
}

fn cloud_traits<P: Provider>() -> CloudTraits {
    CloudTraits {
        class_finalizer: P::CLASS_FINALIZER,
        tagged_annotations: P::TAGGED_ANNOTATIONS,
        visibility_lag: P::VISIBILITY_LAG.try_into().unwrap_or(SignedDuration::MAX),
    }
}
