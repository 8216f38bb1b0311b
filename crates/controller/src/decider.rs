//! The one owner of the index and the planner. It has a thread to itself, so a long decision delays no I/O.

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
use crate::api::watch::{Page, Update};
use crate::classes::{Classes, News};
use crate::mirror::{Header, Mirror};
use crate::report::Reporter;
use crate::writes::{Finished, Writer};

const GATHERING: Duration = Reconciler::GATHERING.unsigned_abs();
const CATCHING_UP: Duration = Reconciler::CATCHING_UP.unsigned_abs();
/// How long the start waits for lookups. Without one, pods would go to a pool of lower weight.
const FIRST_LOOKUPS: Duration = Duration::from_secs(30);
const GAUGE_PERIOD: Duration = Duration::from_secs(1);
/// In a large cluster the gauges are set less often, so that they take one part in this many of the thread.
const GAUGE_THRIFT: u32 = 400;
const LONGEST_GAUGE_PERIOD: Duration = Duration::from_secs(10);
/// While nothing but heartbeats arrives.
const IDLE_GAUGE_PERIOD: Duration = Duration::from_mins(1);
/// The planner's clock is the wall's, which may jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Reading,
    /// The whole cluster has been read, and the Lease is awaited.
    Warm,
    /// The planner runs.
    Started,
}

pub(crate) enum Message<C> {
    /// This replica has won the Lease, and every watch is about to connect anew.
    Elected,
    Watch(Resource, Update),
    Class(News<C>),
    Interrupted(Delivery),
    /// Asks what is in use. There is no answer unless the whole cluster is known.
    Census(oneshot::Sender<InUse<C>>),
    Finished(Box<Finished>),
    /// A job's answer and, for a search, how long it took.
    Answered(Box<QueryResult>, Option<Duration>),
    JobPanicked,
}

impl<C> From<(Resource, Update)> for Message<C> {
    fn from((resource, update): (Resource, Update)) -> Self {
        Self::Watch(resource, update)
    }
}

pub(crate) struct Decider<P: Provider> {
    mirror: Mirror,
    planner: Reconciler,
    writer: Writer<P::Class>,
    reporter: Reporter,
    classes: Classes<P>,
    /// By receipt, the interruptions that the planner has yet to acknowledge.
    unacknowledged: BTreeMap<u64, oneshot::Sender<()>>,
    receipts_issued: u64,
    phase: watch::Sender<Phase>,
    is_standby: bool,
    watched: BTreeSet<Kind>,
    disconnected: BTreeSet<Kind>,
    unsynced_since: Option<Instant>,
    /// The earliest moment for a step.
    caught_up_at: Instant,
    step_at: Option<Instant>,
    measure_at: Option<Instant>,
    gauge_period: Duration,
}

impl<P: Provider> Decider<P> {
    pub(crate) fn new(
        classes: Classes<P>,
        mirror: Mirror,
        settings: Settings,
        watched: &[Resource],
        writer: Writer<P::Class>,
        reporter: Reporter,
        phase: watch::Sender<Phase>,
    ) -> Self {
        let now = Instant::now();
        let watched: BTreeSet<_> = watched.iter().map(|resource| resource.kind).collect();
        Self {
            mirror,
            planner: Reconciler::new(settings, RandomState::new().hash_one(Timestamp::now())),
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
            measure_at: Some(now),
            gauge_period: GAUGE_PERIOD,
        }
    }

    /// Decides nothing before [`Message::Elected`].
    pub(crate) fn stand_by(&mut self) {
        self.is_standby = true;
    }

    /// Returns when every sender is gone.
    pub(crate) async fn run(mut self, mut inputs: Receiver<Message<P::Class>>) {
        loop {
            let now = Instant::now();
            if self.next_step().is_some_and(|due| due <= now) {
                self.step();
            }
            if self.measure_at.is_some_and(|due| due <= now) {
                self.measure();
            }
            let due = [self.next_step(), self.measure_at].into_iter().flatten().min();
            match timeout_at(due.unwrap_or(now + LONGEST_SLEEP), inputs.recv()).await {
                Ok(Some(input)) => self.take(input),
                Ok(None) => return,
                Err(_) => {}
            }
            // All that has arrived comes before the next step, but a flood cannot put that step off for ever.
            for _ in 0..inputs.len() {
                let Ok(input) = inputs.try_recv() else { break };
                self.take(input);
            }
        }
    }

    /// With one watch down, the others would paint a false picture, such as a node with no pods.
    fn next_step(&self) -> Option<Instant> {
        let awaits_lookups = !self.has_started() && !self.classes.have_been_read();
        let earliest = self.caught_up_at + if awaits_lookups { FIRST_LOOKUPS } else { Duration::ZERO };
        self.step_at.filter(|_| !self.is_standby && self.disconnected.is_empty()).map(|due| due.max(earliest))
    }

    fn has_started(&self) -> bool {
        *self.phase.borrow() == Phase::Started
    }

    fn take(&mut self, input: Message<P::Class>) {
        match input {
            // The last leader's final writes must be seen before anything is decided.
            Message::Elected => (self.is_standby, self.disconnected) = (false, self.watched.clone()),
            Message::Watch(resource, update) => self.update(resource.kind, update),
            Message::Class(news) => self.take_class(news),
            Message::Interrupted(Delivery { interruption, acknowledge }) => {
                self.receipts_issued += 1;
                self.unacknowledged.retain(|_, sender| !sender.is_closed());
                self.unacknowledged.insert(self.receipts_issued, acknowledge);
                self.observe(Input::Interrupted { interruption, receipt: self.receipts_issued });
            }
            Message::Census(reply) if self.disconnected.is_empty() && self.caught_up_at <= Instant::now() => {
                let claims = self.mirror.cluster().claims().values().cloned().collect();
                reply.send(InUse { classes: self.classes.in_use(), claims }).ok();
            }
            Message::Census(_) => {}
            Message::Finished(finished) => {
                let Finished { write, mut outcome, reply } = *finished;
                match (&write, reply) {
                    (Request::ReadPods { .. }, Some(reply)) => outcome = self.take_pods(&reply.json),
                    (_, Some(reply)) => {
                        let changes = self.mirror.apply_reply(&write, &reply);
                        self.follow_class(reply.kind, Some(&reply.json));
                        self.pass_on(changes);
                    }
                    (_, None) => {}
                }
                self.observe(Input::Finished { write, outcome });
            }
            // The planner would wait for the answer for ever. A new process takes up its moves.
            Message::JobPanicked => panic!("a job of the planner has panicked"),
            Message::Answered(answer, search_time) => {
                search_time.inspect(|took| self.reporter.metrics.time_search(*took));
                self.observe(Input::Answered(*answer));
            }
        }
    }

    fn take_class(&mut self, news: News<P::Class>) {
        if !self.classes.take(&news) {
            return;
        }
        let reference = self.mirror.class_kind.named(news.name);
        if let Some(catalog) = news.catalog {
            let changes = self.mirror.index.set_catalog(reference.clone(), catalog);
            self.pass_on(changes);
        }
        if let Some(reading) = news.reading {
            let changes = self.mirror.index.set_reading(&reference, reading);
            self.pass_on(changes);
        }
    }

    /// Keeps the lookups in step with the index, which has just been shown `json` and may have found it outdated.
    fn follow_class(&mut self, kind: Kind, json: Option<&str>) {
        if kind != Kind::NodeClass {
            return;
        }
        let (held, class_kind) = (&self.mirror.cluster().classes, self.mirror.class_kind);
        self.classes.retain(|name| held.contains_key(&class_kind.named(name.clone())));
        let Some((json, header)) = json.map(|json| (json, Header::of(json))) else { return };
        if let Some(class) = held.get(&class_kind.named(header.id().name)).filter(|class| header.is_of(&class.meta)) {
            self.classes.see(&class.meta, json);
        }
    }

    fn take_pods(&mut self, list: &str) -> Outcome {
        match serde_json::from_str::<Page>(list) {
            Ok(page) => page.items.into_iter().for_each(|pod| self.update(Kind::Pod, Update::Applied(pod))),
            Err(error) => return Outcome::Failed(error.to_string()),
        }
        Outcome::Done
    }

    fn update(&mut self, kind: Kind, update: Update) {
        let changes = match &update {
            Update::Applied(object) => self.mirror.apply(kind, object.get()),
            Update::Deleted(object) => self.mirror.remove(kind, object.get()),
            Update::Listing => return self.mirror.index.begin_list(kind),
            Update::Listed => {
                for (object, uid) in self.mirror.index.end_list(kind) {
                    let changes = self.mirror.index.remove(&object, Some(&uid));
                    self.pass_on(changes);
                }
                self.mirror.set_forbidden(kind, None)
            }
            Update::Forbidden(cause) => self.mirror.set_forbidden(kind, Some(cause)),
            Update::Connected => return self.connect(kind),
            Update::Disconnected => return self.disconnect(kind),
        };
        self.pass_on(changes);
        self.follow_class(kind, if let Update::Applied(object) = &update { Some(object.get()) } else { None });
    }

    fn connect(&mut self, kind: Kind) {
        if self.disconnected.remove(&kind) && self.disconnected.is_empty() {
            self.unsynced_since = None;
            self.measure_at = Some(Instant::now());
            self.caught_up_at = Instant::now();
            let phase = *self.phase.borrow();
            if phase != Phase::Reading {
                self.caught_up_at += CATCHING_UP;
                tracing::info!("every watch is connected again");
            } else if self.is_standby {
                self.phase.send_replace(Phase::Warm);
            }
        }
    }

    fn disconnect(&mut self, kind: Kind) {
        self.disconnected.insert(kind);
        if self.unsynced_since.is_none() {
            self.unsynced_since = Some(Instant::now());
            self.measure_at = Some(Instant::now());
            tracing::info!("a watch has lost its connection, so decisions wait until it is back");
        }
    }

    fn pass_on(&mut self, changes: Vec<Change>) {
        for change in changes {
            if self.has_started() {
                self.reporter.metrics.see(self.mirror.cluster(), &change, Timestamp::now());
            }
            self.observe(Input::Changed(change));
        }
    }

    fn observe(&mut self, event: Input) {
        if self.has_started() {
            let cluster = self.mirror.cluster();
            let is_heartbeat = matches!(&event, Input::Changed(Change::Node { name, previous: Some(previous) })
                if cluster.nodes().get(name).is_some_and(|node| node.repeats(previous)));
            self.planner.observe(cluster, event, Timestamp::now());
            let now = Instant::now();
            self.step_at = Some(self.step_at.map_or(now + GATHERING, |due| due.min(now + GATHERING)));
            let latest = now + if is_heartbeat { IDLE_GAUGE_PERIOD } else { self.gauge_period };
            self.measure_at = Some(self.measure_at.map_or(latest, |due| due.min(latest)));
        }
    }

    fn start(&mut self) {
        let cluster = self.mirror.cluster();
        for claim in cluster.claims().values() {
            if claim.is_launched() && cluster.machine_of_claim(claim).node.is_none() {
                self.classes.resume(claim);
            }
        }
        self.reporter.metrics.start(cluster);
        self.phase.send_replace(Phase::Started);
        let (pools, nodes, pods) = (cluster.pools.len(), cluster.nodes().len(), cluster.pods().len());
        tracing::info!(pools, nodes, pods, "the cluster has been read");
    }

    fn step(&mut self) {
        if !self.has_started() {
            self.start();
        }
        let (began, now) = (Instant::now(), Timestamp::now());
        let step = self.planner.step(self.mirror.cluster(), now);
        let took = began.elapsed();
        step.writes.into_iter().for_each(|write| self.writer.submit(write, self.mirror.cluster(), &self.classes));
        for sender in step.acknowledged.iter().filter_map(|receipt| self.unacknowledged.remove(receipt)) {
            sender.send(()).ok();
        }
        step.jobs.into_iter().for_each(|job| self.writer.run(job));
        self.reporter.metrics.time_step(took, &step.decisions);
        for notice in &step.decisions {
            self.reporter.tell(notice);
        }
        let sleep = step.wake_at.map(|due| Duration::try_from(due.duration_since(now)).unwrap_or_default());
        self.step_at = sleep.map(|sleep| began + sleep.clamp(GATHERING, LONGEST_SLEEP));
    }

    fn measure(&mut self) {
        self.reporter.metrics.set_unsynced_time(self.unsynced_since.map(|since| since.elapsed()));
        // Dashboards add up the series of all replicas.
        if !self.is_standby {
            let began = Instant::now();
            self.reporter.metrics.measure(self.mirror.cluster());
            self.gauge_period = (began.elapsed() * GAUGE_THRIFT).clamp(GAUGE_PERIOD, LONGEST_GAUGE_PERIOD);
        }
        // A scheduled budget begins and ends with no event.
        let mut budgets = self.mirror.cluster().pools.values().flat_map(|pool| &pool.disruption.budgets);
        let to_next_minute = Duration::from_secs(60 - Timestamp::now().as_second().rem_euclid(60).unsigned_abs());
        let scheduled = budgets.any(|budget| budget.window.is_some()).then_some(to_next_minute);
        self.measure_at = self.unsynced_since.map(|_| GAUGE_PERIOD).or(scheduled).map(|wait| Instant::now() + wait);
    }
}
