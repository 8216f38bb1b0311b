//! Starts the controller's parts and joins them up.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::Arc;

use dovetail_cloud::{ClusterFacts, Lookup, Provider};
use dovetail_model::{Kind, Name};
use dovetail_state::ClassKind;
use governor::Quota;
use prometheus_client::registry::Registry;
use tokio::sync::{mpsc, oneshot};

use crate::api::watch::{self, Update};
use crate::api::{Connection, Resource};
use crate::decider::{Decider, Input};
use crate::mirror::{Header, Mirror};
use crate::report::{CloudMetrics, Events, Metrics, Reporter};
use crate::writes::Writer;
use crate::{Error, server};

/// When this many inputs wait, the watches wait too, so a burst costs no memory.
const BACKLOG: usize = 1024;

#[derive(Debug, Clone)]
pub struct Settings {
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
    let started = Arc::default();
    server::serve_probes(settings.health_probe_port, Arc::clone(&started)).await?;
    server::serve_metrics(settings.metrics_port, registry).await?;

    let watched = Resource::all(P::CLASS_KIND, settings.overlays);
    watch::check_access(client, &watched).await?;
    let (inputs, received) = mpsc::channel(BACKLOG);
    for &resource in &watched {
        if resource.kind == Kind::NodeClass {
            let (classes, unresolved) = mpsc::channel(1);
            tokio::spawn(watch::follow(client.clone(), resource, classes));
            tokio::spawn(resolve_classes(provider.clone(), unresolved, inputs.clone()));
        } else {
            tokio::spawn(watch::follow(client.clone(), resource, inputs.clone()));
        }
    }

    let quota = Quota::per_second(settings.writes_per_second).allow_burst(settings.write_burst);
    let writer = Writer::start(client.clone(), quota, provider.clone(), cloud_metrics, inputs);
    let reporter = Reporter::new(metrics, Events::start(client.clone()), P::CLASS_KIND);
    let mirror = Mirror::new(class_kind::<P>(), settings.overlays, connection.minor_version);
    let decider = Decider::new(provider, mirror, settings.planner, &watched, writer, reporter, started);

    let stopped = |cause: std::io::Error| Error::Stopped(cause.to_string());
    let timers = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(stopped)?;
    let (alive, ended) = oneshot::channel::<Infallible>();
    let decide = move || {
        let _alive = alive;
        timers.block_on(decider.run(received));
    };
    std::thread::Builder::new().name("decider".into()).spawn(decide).map_err(stopped)?;
    ended.await.map_err(|_| Error::Stopped("its decision thread has ended".into()))
}

pub(crate) fn class_kind<P: Provider>() -> ClassKind {
    ClassKind { group: P::CLASS_KIND.group, kind: P::CLASS_KIND.kind }
}

/// Passes the watch of classes on in its order, each version after the provider's reading of it.
async fn resolve_classes<P: Provider>(
    provider: Arc<P>,
    mut updates: mpsc::Receiver<(Resource, Update)>,
    inputs: mpsc::Sender<Input<P::Class>>,
) {
    while let Some((resource, update)) = updates.recv().await {
        if let Update::Applied(json) = &update {
            let (name, class) = resolve(&*provider, json.get()).await;
            inputs.send(Input::Resolved(name, class)).await.ok();
        }
        inputs.send(Input::Watch(resource, update)).await.ok();
    }
}

pub(crate) async fn resolve<P: Provider>(provider: &P, json: &str) -> (Name, Result<Arc<P::Class>, String>) {
    let name = Header::of(json).id().name;
    let lookup = Lookup { json, previous: None, cluster: &ClusterFacts::default(), read_only: true };
    let reading = provider.resolve(lookup).await.map_err(|error| error.to_string());
    let class = reading.and_then(|reading| reading.class.map(Arc::new).ok_or_else(|| "it is not ready".into()));
    if let Err(error) = &class {
        tracing::warn!(kind = P::CLASS_KIND.kind, object = %name, error, "the class cannot be used");
    }
    (name, class)
}
