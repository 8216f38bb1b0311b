//! The event loop, which alone owns the cache and the reconciler. It runs on its own thread, so a long decision delays
//! no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use dovetail_cloud::{Delivery, InUse, Provider};
use dovetail_model::{Change, Kind, Timestamp};
use dovetail_reconciler::{Input, Outcome, QueryResult, Reconciler, Request, Settings};
use tokio::sync::mpsc::Receiver;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout_at};

use crate::api::Resource;
use crate::api::list::Page;
use crate::api::watch::Update;
use crate::cache::{Cache, Header};
use crate::classes::{ClassUpdate, Classes};
use crate::report::Reporter;
use crate::writes::{Finished, Writer};

const STEP_DEBOUNCE: Duration = Reconciler::STEP_DEBOUNCE.unsigned_abs();
const WATCH_CATCH_UP: Duration = Reconciler::WATCH_CATCH_UP.unsigned_abs();
/// How long the first step waits for the classes to be resolved. While a class is unresolved, its pods would go to a
/// pool of lower weight.
const FIRST_LOOKUPS: Duration = Duration::from_secs(30);
const GAUGE_PERIOD: Duration = Duration::from_secs(1);
/// The time between updates of the gauges is this many times what an update takes, so that they use little of the
/// thread in a large cluster.
const GAUGE_PAUSE_FACTOR: u32 = 400;
const LONGEST_GAUGE_PERIOD: Duration = Duration::from_secs(10);
/// The longest time between steps. The reconciler's timers use the wall clock, which may jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Syncing,
    /// The whole cluster has been read, and this replica is waiting for the Lease.
    Synced,
    /// The reconciler is running.
    Running,
}

pub(crate) enum Message<C> {
    /// This replica has won the Lease, and every watch is about to connect anew.
    Elected,
    Watch(Resource, Update),
    Class(ClassUpdate<C>),
    Interrupted(Delivery),
    /// Asks which classes and claims exist. There is no reply unless every watch is up to date.
    ListInUse(oneshot::Sender<InUse<C>>),
    Finished(Box<Finished>),
    /// The result of a background computation and, for a search, how long it took.
    Computed(Box<QueryResult>, Option<Duration>),
    ComputationPanicked,
}

impl<C> From<(Resource, Update)> for Message<C> {
    fn from((resource, update): (Resource, Update)) -> Self {
        Self::Watch(resource, update)
    }
}

pub(crate) struct EventLoop<P: Provider> {
    cache: Cache,
    reconciler: Reconciler,
    writer: Writer<P::Class>,
    reporter: Reporter,
    classes: Classes<P>,
    /// The interruptions that the reconciler has not acknowledged yet, by receipt number.
    unacknowledged: BTreeMap<u64, oneshot::Sender<()>>,
    receipts_issued: u64,
    phase: watch::Sender<Phase>,
    is_standby: bool,
    watched: BTreeSet<Kind>,
    disconnected: BTreeSet<Kind>,
    unsynced_since: Option<Instant>,
    /// When the watches count as caught up. No step runs before this.
    caught_up_at: Instant,
    step_at: Option<Instant>,
    gauges_at: Instant,
    gauge_period: Duration,
}

impl<P: Provider> EventLoop<P> {
    pub(crate) fn new(
        classes: Classes<P>,
        cache: Cache,
        settings: Settings,
        watched: &[Resource],
        writer: Writer<P::Class>,
        reporter: Reporter,
        phase: watch::Sender<Phase>,
    ) -> Self {
        let now = Instant::now();
        let watched: BTreeSet<_> = watched.iter().map(|resource| resource.kind).collect();
        Self {
            cache,
            reconciler: Reconciler::new(settings, RandomState::new().hash_one(Timestamp::now())),
            writer,
            reporter,
            classes,
            unacknowledged: BTreeMap::new(),
            receipts_issued: 0,
            phase,
            is_standby: false,
            disconnected: watched.clone(),
            watched,
            unsynced_since: Some(now),
            caught_up_at: now,
            step_at: Some(now),
            gauges_at: now,
            gauge_period: GAUGE_PERIOD,
        }
    }

    /// Makes the loop wait for [`Message::Elected`] before it decides anything.
    pub(crate) fn stand_by(&mut self) {
        self.is_standby = true;
    }

    /// Returns when every sender is gone.
    pub(crate) async fn run(mut self, mut messages: Receiver<Message<P::Class>>) {
        loop {
            let now = Instant::now();
            if self.next_step().is_some_and(|due| due <= now) {
                self.step();
            }
            if self.gauges_at <= now {
                self.measure();
            }
            let due = self.next_step().map_or(self.gauges_at, |step| step.min(self.gauges_at));
            match timeout_at(due, messages.recv()).await {
                Ok(Some(message)) => self.handle(message),
                Ok(None) => return,
                Err(_) => {}
            }
            // Handle the messages that are already queued before the next step. Take no more than those, so that a
            // flood cannot delay the step for ever.
            for _ in 0..messages.len() {
                let Ok(message) = messages.try_recv() else { break };
                self.handle(message);
            }
        }
    }

    /// When the next step is due. No step runs while a watch is down, since the cache could be inconsistent: it might
    /// show a node without its pods.
    fn next_step(&self) -> Option<Instant> {
        let awaits_lookups = !self.has_started() && !self.classes.have_been_read();
        let earliest = self.caught_up_at + if awaits_lookups { FIRST_LOOKUPS } else { Duration::ZERO };
        self.step_at.filter(|_| !self.is_standby && self.disconnected.is_empty()).map(|due| due.max(earliest))
    }

    fn has_started(&self) -> bool {
        *self.phase.borrow() == Phase::Running
    }

    fn handle(&mut self, message: Message<P::Class>) {
        match message {
            // The last leader's final writes must be seen before anything is decided.
            Message::Elected => (self.is_standby, self.disconnected) = (false, self.watched.clone()),
            Message::Watch(resource, update) => self.update(resource.kind, update),
            Message::Class(update) => self.apply_class(update),
            Message::Interrupted(Delivery { interruption, acknowledge }) => {
                self.receipts_issued += 1;
                self.unacknowledged.retain(|_, sender| !sender.is_closed());
                self.unacknowledged.insert(self.receipts_issued, acknowledge);
                self.observe(Input::Interrupted { interruption, receipt: self.receipts_issued });
            }
            Message::ListInUse(reply) if self.disconnected.is_empty() && self.caught_up_at <= Instant::now() => {
                let claims = self.cache.cluster().claims().values().cloned().collect();
                reply.send(InUse { classes: self.classes.in_use(), claims }).ok();
            }
            Message::ListInUse(_) => {}
            Message::Finished(finished) => {
                let Finished { request, mut outcome, reply } = *finished;
                match (&request, reply) {
                    (Request::ReadPods { .. }, Some(reply)) => outcome = self.apply_pods(&reply.json),
                    (_, Some(reply)) => {
                        let changes = self.cache.apply_reply(&request, &reply);
                        self.sync_class_resolvers(reply.kind, Some(&reply.json));
                        self.observe_changes(changes);
                    }
                    (_, None) => {}
                }
                self.observe(Input::Finished { request, outcome });
            }
            // The reconciler would wait for the result for ever, so crash. The next process resumes the moves.
            Message::ComputationPanicked => panic!("a background computation has panicked"),
            Message::Computed(answer, search_time) => {
                search_time.inspect(|took| self.reporter.metrics.time_search(*took));
                self.observe(Input::Computed(*answer));
            }
        }
    }

    fn apply_class(&mut self, update: ClassUpdate<P::Class>) {
        if !self.classes.take(&update) {
            return;
        }
        let reference = self.cache.class_kind.named(update.name);
        if let Some(catalog) = update.catalog {
            let changes = self.cache.index.set_catalog(reference.clone(), catalog);
            self.observe_changes(changes);
        }
        if let Some(resolved) = update.resolved {
            let changes = self.cache.index.set_resolved(&reference, resolved);
            self.observe_changes(changes);
        }
    }

    /// Updates the class resolvers after the cache has been given `json`. The cache may have ignored it as outdated.
    fn sync_class_resolvers(&mut self, kind: Kind, json: Option<&str>) {
        if matches!(kind, Kind::NodeClass | Kind::NodePool) {
            self.classes.see_pools(self.cache.cluster());
        }
        if kind != Kind::NodeClass {
            return;
        }
        let (cached, class_kind) = (&self.cache.cluster().classes, self.cache.class_kind);
        self.classes.retain(|name| cached.contains_key(&class_kind.named(name.clone())));
        let Some((json, header)) = json.map(|json| (json, Header::of(json))) else { return };
        if let Some(class) = cached.get(&class_kind.named(header.id().name)).filter(|class| header.is_of(&class.meta)) {
            self.classes.see(&class.meta, json);
        }
    }

    fn apply_pods(&mut self, list: &str) -> Outcome {
        match serde_json::from_str::<Page>(list) {
            Ok(page) => page.items.into_iter().for_each(|pod| self.update(Kind::Pod, Update::Applied(pod))),
            Err(error) => return Outcome::Failed(error.to_string()),
        }
        Outcome::Done
    }

    fn update(&mut self, kind: Kind, update: Update) {
        let changes = match &update {
            Update::Applied(object) => self.cache.apply(kind, object.get()),
            Update::Deleted(object) => self.cache.remove(kind, object.get()),
            Update::Crd(crd) => self.cache.index.set_installed_crd(crd.clone()),
            Update::Listing => return self.cache.index.begin_list(kind),
            Update::Listed => {
                for (object, uid) in self.cache.index.end_list(kind) {
                    let changes = self.cache.index.remove(&object, Some(&uid));
                    self.observe_changes(changes);
                }
                self.cache.set_forbidden(kind, None)
            }
            Update::Forbidden(cause) => self.cache.set_forbidden(kind, Some(cause)),
            Update::Connected => return self.connect(kind),
            Update::Disconnected => return self.disconnect(kind),
        };
        self.observe_changes(changes);
        self.sync_class_resolvers(kind, if let Update::Applied(object) = &update { Some(object.get()) } else { None });
    }

    fn connect(&mut self, kind: Kind) {
        if self.disconnected.remove(&kind) && self.disconnected.is_empty() {
            self.unsynced_since = None;
            self.gauges_at = Instant::now();
            self.caught_up_at = Instant::now();
            let phase = *self.phase.borrow();
            if phase != Phase::Syncing {
                self.caught_up_at += WATCH_CATCH_UP;
                tracing::info!("every watch is connected again");
            } else if self.is_standby {
                self.phase.send_replace(Phase::Synced);
            }
        }
    }

    fn disconnect(&mut self, kind: Kind) {
        self.disconnected.insert(kind);
        if self.unsynced_since.is_none() {
            self.unsynced_since = Some(Instant::now());
            self.gauges_at = Instant::now();
            tracing::info!("a watch has lost its connection, so decisions wait until it is back");
        }
    }

    fn observe_changes(&mut self, changes: Vec<Change>) {
        for change in changes {
            if self.has_started() {
                self.reporter.metrics.see(self.cache.cluster(), &change, Timestamp::now());
            }
            self.observe(Input::Changed(change));
        }
    }

    fn observe(&mut self, input: Input) {
        if self.has_started() {
            let cluster = self.cache.cluster();
            let is_heartbeat = matches!(&input, Input::Changed(Change::Node { name, previous: Some(previous) })
                if cluster.nodes().get(name).is_some_and(|node| node.repeats(previous)));
            self.reconciler.observe(cluster, input, Timestamp::now());
            let now = Instant::now();
            self.step_at = Some(self.step_at.map_or(now + STEP_DEBOUNCE, |due| due.min(now + STEP_DEBOUNCE)));
            if !is_heartbeat {
                self.gauges_at = self.gauges_at.min(now + self.gauge_period);
            }
        }
    }

    fn start(&mut self) {
        let cluster = self.cache.cluster();
        for claim in cluster.claims().values() {
            if claim.is_launched() && cluster.machine_of_claim(claim).node.is_none() {
                self.classes.resume(claim);
            }
        }
        self.reporter.metrics.start(cluster);
        self.phase.send_replace(Phase::Running);
        let (pools, nodes, pods) = (cluster.pools.len(), cluster.nodes().len(), cluster.pods().len());
        tracing::info!(pools, nodes, pods, "the cluster has been read");
    }

    fn step(&mut self) {
        if !self.has_started() {
            self.start();
        }
        let (began, now) = (Instant::now(), Timestamp::now());
        let step = self.reconciler.step(self.cache.cluster(), now);
        let took = began.elapsed();
        self.reporter.see_requests(&step.requests, self.cache.cluster());
        step.requests.into_iter().for_each(|request| self.writer.submit(request, self.cache.cluster(), &self.classes));
        for sender in step.acknowledged.iter().filter_map(|receipt| self.unacknowledged.remove(receipt)) {
            sender.send(()).ok();
        }
        step.computations.into_iter().for_each(|computation| self.writer.run(computation));
        self.reporter.metrics.time_step(took, &step.decisions);
        for decision in &step.decisions {
            self.reporter.report(decision, self.cache.cluster());
        }
        let sleep = step.wake_at.map(|due| Duration::try_from(due.duration_since(now)).unwrap_or_default());
        self.step_at = sleep.map(|sleep| began + sleep.clamp(STEP_DEBOUNCE, LONGEST_SLEEP));
    }

    fn measure(&mut self) {
        self.reporter.metrics.set_unsynced_time(self.unsynced_since.map(|since| since.elapsed()));
        // Only the leader sets the gauges, since dashboards add up the series of all replicas.
        if !self.is_standby {
            let began = Instant::now();
            self.reporter.metrics.measure(self.cache.cluster());
            self.gauge_period = (began.elapsed() * GAUGE_PAUSE_FACTOR).clamp(GAUGE_PERIOD, LONGEST_GAUGE_PERIOD);
        }
        // Scheduled budgets, expiry and ages change without any event, so update the gauges each minute.
        let to_next_minute = Duration::from_secs(60 - Timestamp::now().as_second().rem_euclid(60).unsigned_abs());
        self.gauges_at = Instant::now() + if self.unsynced_since.is_some() { GAUGE_PERIOD } else { to_next_minute };
    }
}
