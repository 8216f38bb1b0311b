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

use crate::api::{Connection, Resource, watch};
use crate::classes::Classes;
use crate::decider::{Decider, Message, Phase};
use crate::leadership::{Campaign, LeaseName, Lookout, Tenure};
use crate::mirror::Mirror;
use crate::report::{CloudMetrics, Events, Metrics, Reporter};
use crate::writes::{Slots, Writer};
use crate::{Error, duties, server};

/// When this many inputs wait, the watches wait too, so a burst costs no memory.
const BACKLOG: usize = 1024;
/// How long a leader that is told to stop waits for its writes. If they take longer, its Lease is left to run out.
const LAST_WRITES: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Settings {
    /// Its `cloud` is replaced by what the provider says.
    pub planner: dovetail_reconciler::Settings,
    pub gated: dovetail_state::GatedKinds,
    pub lease: LeaseName,
    /// Without one, the Lease is only watched.
    pub has_election: bool,
    /// Whether single nodes, pods and conditions have series.
    pub observes_objects: bool,
    pub metrics_port: u16,
    pub health_probe_port: u16,
    pub writes_per_second: NonZeroU32,
    pub write_burst: NonZeroU32,
}

/// Runs until `stop` completes. All intent is on the cluster's objects, so only the Lease needs winding down.
pub async fn run<P: Provider>(
    connection: Connection,
    provider: P,
    settings: Settings,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut registry = Registry::default();
    let client = &connection.client;
    let mut campaign = settings.has_election.then(|| Campaign::new(client, settings.lease.clone(), &mut registry));
    let mut lookout = Lookout::new(client, &settings.lease, settings.has_election);
    lookout.register(&mut registry);
    let mut stop = pin!(stop);
    let tenure = campaign.as_ref().map_or_else(Tenure::awaited, Campaign::tenure);
    let begin = async {
        if campaign.is_none() && matches!(lookout.look().await, Ok(None)) {
            tenure.begin_unlimited();
        }
        start(connection, Arc::new(provider), settings, registry, tenure.clone()).await
    };
    let Parts { inputs, mut phase, kubernetes_slots, decider, duties } = tokio::select! {
        parts = begin => parts?,
        () = &mut stop => return Ok(()),
    };
    let lead = async {
        let mut first_end = None;
        if !tenure.has_begun() {
            // A replica that cannot read the cluster must not keep the Lease from one that can.
            phase.wait_for(|phase| *phase != Phase::Reading).await.ok();
            first_end = await_turn(campaign.as_mut(), &mut lookout).await?;
            inputs.send(Message::Elected).await.ok();
        }
        let hold = async {
            let Some((campaign, end)) = campaign.as_mut().zip(first_end) else {
                tenure.begin_unlimited();
                return pending().await;
            };
            campaign.hold(end).await
        };
        let error = tokio::select! {
            lost = hold => lost,
            rival = lookout.until_rival() => Error::Rival { lease: rival.lease.to_string(), holder: rival.holder.into() },
        };
        tenure.end();
        Err(error)
    };
    tokio::select! {
        lost = lead => return lost,
        _ = decider => return Err(Error::Stopped("its decision thread has ended".into())),
        // Running on would leave interruptions unheard.
        Err(cause) = duties => return Err(Error::Stopped(cause.to_string())),
        () = stop => {}
    }
    // A write that landed after the handover could buy a node twice. Launches can be repeated safely.
    if let Some(campaign) = campaign
        && timeout(LAST_WRITES, kubernetes_slots.take_all()).await.is_ok()
    {
        campaign.release().await;
    }
    Ok(())
}

/// Returns when the first term ends, if there is an election.
async fn await_turn(mut campaign: Option<&mut Campaign>, lookout: &mut Lookout) -> Result<Option<Instant>, Error> {
    loop {
        lookout.until_clear().await;
        let Some(campaign) = &mut campaign else { return Ok(None) };
        tokio::select! {
            end = campaign.win() => return end.map(Some),
            _ = lookout.until_rival() => {}
        }
    }
}

struct Parts<C> {
    inputs: mpsc::Sender<Message<C>>,
    phase: Receiver<Phase>,
    kubernetes_slots: Slots,
    /// Closes when the thread ends.
    decider: oneshot::Receiver<Infallible>,
    duties: JoinHandle<()>,
}

async fn start<P: Provider>(
    connection: Connection,
    provider: Arc<P>,
    settings: Settings,
    mut registry: Registry,
    tenure: Tenure,
) -> Result<Parts<P::Class>, Error> {
    let (client, stands_by) = (&connection.client, !tenure.has_begun());
    let metrics = Metrics::new(&mut registry, P::CLASS_KIND, settings.observes_objects);
    let cloud_metrics = CloudMetrics::new(&mut registry);
    provider.register_metrics(&mut registry);
    let (announce, phase) = tokio::sync::watch::channel(Phase::Reading);
    server::serve_probes(settings.health_probe_port, phase.clone()).await?;
    server::serve_metrics(settings.metrics_port, registry, metrics.summaries(), metrics.of_objects()).await?;

    let watched = Resource::all(P::CLASS_KIND, settings.gated);
    watch::check_access(client, &watched).await?;
    let (inputs, received) = mpsc::channel(BACKLOG);
    let classes = Classes::new(provider.clone(), connection.follow_facts().await?, inputs.clone(), tenure.clone());
    for &resource in &watched {
        let tenure = tenure.clone();
        let elected = async move { if stands_by { tenure.begun().await } else { pending().await } };
        tokio::spawn(watch::follow(client.clone(), resource, inputs.clone(), elected));
    }
    let (duties, mut progress) = (duties::perform(provider.clone(), inputs.clone()), phase.clone());
    let duties = tokio::spawn(tenure.clone().guard(async move {
        if progress.wait_for(|phase| *phase == Phase::Started).await.is_ok() {
            duties.await;
        }
    }));

    let quota = Quota::per_second(settings.writes_per_second).allow_burst(settings.write_burst);
    let writer = Writer::start(client.clone(), quota, provider, cloud_metrics, inputs.clone(), &tenure);
    let kubernetes_slots = writer.kubernetes_slots();
    let reporter = Reporter::new(metrics, Events::start(client.clone(), tenure), P::CLASS_KIND);
    let mirror = Mirror::new(P::CLASS_KIND, settings.gated, connection.minor_version);
    let planner = dovetail_reconciler::Settings { cloud: cloud_traits::<P>(), ..settings.planner };
    let mut decider = Decider::new(classes, mirror, planner, &watched, writer, reporter, announce);
    if stands_by {
        decider.stand_by();
    }

    let stopped = |cause: std::io::Error| Error::Stopped(cause.to_string());
    let timers = tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(stopped)?;
    let (alive, ended) = oneshot::channel();
    let decide = move || {
        let _alive = alive;
        timers.block_on(decider.run(received));
    };
    std::thread::Builder::new().name("decider".into()).spawn(decide).map_err(stopped)?;
    Ok(Parts { inputs, phase, kubernetes_slots, decider: ended, duties })
}

fn cloud_traits<P: Provider>() -> CloudTraits {
    CloudTraits {
        symptoms: P::SYMPTOMS,
        class_finalizer: P::CLASS_FINALIZER,
        tagged_annotations: P::TAGGED_ANNOTATIONS,
        visibility_lag: P::VISIBILITY_LAG.try_into().unwrap_or(SignedDuration::MAX),
    }
}
