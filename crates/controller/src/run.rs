//! Starts the controller's parts and joins them up.

use std::convert::Infallible;
use std::future::pending;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::Provider;
use dovetail_model::SignedDuration;
use dovetail_reconciler::CloudTraits;
use governor::Quota;
use prometheus_client::registry::Registry;
use tokio::sync::watch::Receiver;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use crate::api::list::check_access;
use crate::api::watch::Watches;
use crate::api::{Connection, Resource};
use crate::cache::Cache;
use crate::classes::Classes;
use crate::event_loop::{EventLoop, Message, Phase};
use crate::leadership::{ForeignLeaseWatcher, LeaderElector, LeaderGuard, LeaseName};
use crate::report::{CloudMetrics, Events, Metrics, Reporter};
use crate::writes::{CallPermits, Writer};
use crate::{Error, provider_tasks, server};

/// When this many messages are queued, the watches wait, which bounds the memory that a burst takes.
const BACKLOG: usize = 1024;
/// How long a stopping leader waits for its writes to finish. If they take longer, it lets the Lease expire instead of
/// releasing it.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Settings {
    /// The reconciler's settings. Their `cloud` is replaced by the provider's values.
    pub reconciler: dovetail_reconciler::Settings,
    pub gated: dovetail_state::GatedKinds,
    pub scheduler: dovetail_state::SchedulerConfig,
    pub lease: LeaseName,
    /// Whether to run leader election. Without it, the Lease is only watched.
    pub has_election: bool,
    /// Whether there are metrics for individual nodes, pods and conditions.
    pub observes_objects: bool,
    pub metrics_port: u16,
    pub health_probe_port: u16,
    pub writes_per_second: NonZeroU32,
    pub write_burst: NonZeroU32,
}

/// Runs the controller until `stop` completes. All intent is stored on the cluster's objects, so stopping only has to
/// release the Lease.
pub async fn run<P: Provider>(
    connection: Connection,
    provider: P,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut registry = Registry::default();
    let client = &connection.client;
    let mut elector = settings.has_election.then(|| LeaderElector::new(client, settings.lease.clone(), &mut registry));
    let mut foreign_leases = ForeignLeaseWatcher::new(client, &settings.lease, settings.has_election);
    foreign_leases.register(&mut registry);
    let mut stop = pin!(stop);
    let guard = elector.as_ref().map_or_else(LeaderGuard::new, LeaderElector::guard);
    let begin = async {
        if elector.is_none() && matches!(foreign_leases.check().await, Ok(None)) {
            guard.begin_unlimited();
        }
        start(connection, Arc::new(provider), settings, registry, guard.clone()).await
    };
    let Tasks { messages, mut phase, kubernetes_permits, mut watches, event_loop, provider_tasks } = tokio::select! {
        tasks = begin => tasks?,
        () = &mut stop => return Ok(()),
    };
    let lead = async {
        let mut first_end = None;
        if !guard.has_begun() {
            // A replica that cannot read the cluster must not keep the Lease from one that can.
            phase.wait_for(|phase| *phase != Phase::Syncing).await.ok();
            first_end = wait_to_lead(elector.as_mut(), &mut foreign_leases).await?;
            messages.send(Message::Elected).await.ok();
        }
        let hold = async {
            let Some((elector, end)) = elector.as_mut().zip(first_end) else {
                guard.begin_unlimited();
                return pending().await;
            };
            elector.hold(end).await
        };
        let error = tokio::select! {
            lost = hold => lost,
            other = foreign_leases.until_active() => {
                Error::ForeignLease { lease: other.lease.to_string(), holder: other.holder.into() }
            }
        };
        guard.end();
        Err(error)
    };
    tokio::select! {
        lost = lead => return lost,
        error = watches.failure() => {
            // Queued writes were decided on a cache that can no longer be trusted.
            guard.end();
            return Err(error);
        }
        _ = event_loop => return Err(Error::Stopped("its decision thread has ended".into())),
        // Without the provider's tasks, interruptions would go unnoticed.
        Err(cause) = provider_tasks => return Err(Error::Stopped(cause.to_string())),
        () = stop => {}
    }
    // Wait for Kubernetes writes before releasing the Lease, since one that landed later could buy a node twice.
    // Launches are idempotent, so they need not finish.
    if let Some(elector) = elector
        && timeout(SHUTDOWN_GRACE, kubernetes_permits.take_all()).await.is_ok()
    {
        elector.release().await;
    }
    Ok(())
}

/// Waits until no other controller runs and this replica has the Lease. Returns the end of the first term, if there is
/// an election.
async fn wait_to_lead(
    mut elector: Option<&mut LeaderElector>,
    foreign_leases: &mut ForeignLeaseWatcher,
) -> Result<Option<Instant>, Error> {
    loop {
        foreign_leases.until_clear().await;
        let Some(elector) = &mut elector else { return Ok(None) };
        tokio::select! {
            end = elector.win() => return end.map(Some),
            _ = foreign_leases.until_active() => {}
        }
    }
}

struct Tasks<C> {
    messages: mpsc::Sender<Message<C>>,
    phase: Receiver<Phase>,
    kubernetes_permits: CallPermits,
    watches: Watches,
    /// Closes when the event loop's thread ends.
    event_loop: oneshot::Receiver<Infallible>,
    provider_tasks: JoinHandle<()>,
}

async fn start<P: Provider>(
    connection: Connection,
    provider: Arc<P>,
    settings: Settings,
    mut registry: Registry,
    guard: LeaderGuard,
) -> Result<Tasks<P::Class>, Error> {
    let (client, stands_by) = (&connection.client, !guard.has_begun());
    let metrics = Metrics::new(&mut registry, P::CLASS_KIND, settings.observes_objects);
    let cloud_metrics = CloudMetrics::new(&mut registry);
    provider.register_metrics(&mut registry);
    let (phase_sender, phase) = tokio::sync::watch::channel(Phase::Syncing);
    server::serve_probes(settings.health_probe_port, phase.clone()).await?;
    server::serve_metrics(settings.metrics_port, registry, metrics.summaries(), metrics.of_objects()).await?;

    let watched = Resource::all(P::CLASS_KIND, settings.gated);
    check_access(client, &watched).await?;
    let (messages, received) = mpsc::channel(BACKLOG);
    let classes = Classes::new(provider.clone(), connection.follow_facts().await?, messages.clone(), guard.clone());
    let mut watches = Watches::default();
    for &resource in &watched {
        let guard = guard.clone();
        let elected = async move { if stands_by { guard.begun().await } else { pending().await } };
        watches.start(client.clone(), resource, messages.clone(), elected);
    }
    let (provider_tasks, mut progress) = (provider_tasks::run(provider.clone(), messages.clone()), phase.clone());
    let provider_tasks = tokio::spawn(guard.clone().run(async move {
        if progress.wait_for(|phase| *phase == Phase::Running).await.is_ok() {
            provider_tasks.await;
        }
    }));

    let quota = Quota::per_second(settings.writes_per_second).allow_burst(settings.write_burst);
    let writer = Writer::start(client.clone(), quota, provider, cloud_metrics, messages.clone(), &guard);
    let kubernetes_permits = writer.kubernetes_permits();
    let reporter = Reporter::new(metrics, Events::start(client.clone(), guard), P::CLASS_KIND);
    let cache = Cache::new(P::CLASS_KIND, settings.gated, settings.scheduler, connection.minor_version);
    let reconciler = dovetail_reconciler::Settings { cloud: cloud_traits::<P>(), ..settings.reconciler };
    let mut event_loop = EventLoop::new(classes, cache, reconciler, &watched, writer, reporter, phase_sender);
    if stands_by {
        event_loop.stand_by();
    }

    let stopped = |cause: std::io::Error| Error::Stopped(cause.to_string());
    let timers = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(stopped)?;
    let (alive, ended) = oneshot::channel();
    let decide = move || {
        let _alive = alive;
        timers.block_on(event_loop.run(received));
    };
    std::thread::Builder::new().name("event-loop".into()).spawn(decide).map_err(stopped)?;
    Ok(Tasks { messages, phase, kubernetes_permits, watches, event_loop: ended, provider_tasks })
}

fn cloud_traits<P: Provider>() -> CloudTraits {
    CloudTraits {
        repair_policies: P::CLASS_KIND.provider.repair_policies(),
        class_finalizer: P::CLASS_FINALIZER,
        tagged_annotations: P::TAGGED_ANNOTATIONS,
        visibility_lag: P::VISIBILITY_LAG.try_into().unwrap_or(SignedDuration::MAX),
    }
}
