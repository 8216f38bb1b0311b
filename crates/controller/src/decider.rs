//! The one owner of the index and the planner. It has a thread to itself, so a long decision delays no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dovetail_cloud::Provider;
use dovetail_model::{Kind, Name, Timestamp};
use dovetail_planner::{Answer, Event, Outcome, Planner, Settings, Write};
use dovetail_state::Change;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout_at};

use crate::api::Resource;
use crate::api::watch::{Page, Update};
use crate::mirror::Mirror;
use crate::report::Reporter;
use crate::writes::{Finished, Writer};

/// Events that come this close together share one step.
const GATHERING: Duration = Duration::from_millis(15);
/// A watch that comes back has yet to deliver what it missed, or to learn that it must list again.
const CATCHING_UP: Duration = Duration::from_secs(1);
const GAUGE_PERIOD: Duration = Duration::from_secs(1);
/// The planner's clock is the wall's, which may jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(crate) enum Input<C> {
    Watch(Resource, Update),
    /// The provider's reading of a class. It comes just before the class itself.
    Resolved(Name, Result<Arc<C>, String>),
    Finished(Box<Finished>),
    /// A job's answer and, for a search, how long it took.
    Answered(Box<Answer>, Option<Duration>),
    JobPanicked,
}

impl<C> From<(Resource, Update)> for Input<C> {
    fn from((resource, update): (Resource, Update)) -> Self {
        Self::Watch(resource, update)
    }
}

pub(crate) struct Decider<P: Provider> {
    provider: Arc<P>,
    mirror: Mirror,
    planner: Planner,
    writer: Writer<P::Class>,
    reporter: Reporter,
    classes: BTreeMap<Name, Result<Arc<P::Class>, String>>,
    /// Whether the planner has begun, which it does once the whole cluster has been read.
    started: Arc<AtomicBool>,
    disconnected: BTreeSet<Kind>,
    unsynced_since: Option<Instant>,
    /// The earliest moment for a step.
    caught_up_at: Instant,
    step_at: Option<Instant>,
    measure_at: Option<Instant>,
}

impl<P: Provider> Decider<P> {
    pub(crate) fn new(
        provider: Arc<P>,
        mirror: Mirror,
        settings: Settings,
        watched: &[Resource],
        writer: Writer<P::Class>,
        reporter: Reporter,
        started: Arc<AtomicBool>,
    ) -> Self {
        let now = Instant::now();
        Self {
            provider,
            mirror,
            planner: Planner::new(settings, RandomState::new().hash_one(Timestamp::now())),
            writer,
            reporter,
            classes: BTreeMap::new(),
            started,
            disconnected: watched.iter().map(|resource| resource.kind).collect(),
            unsynced_since: Some(now),
            caught_up_at: now,
            step_at: Some(now),
            measure_at: Some(now),
        }
    }

    /// Returns when every sender is gone.
    pub(crate) async fn run(mut self, mut inputs: Receiver<Input<P::Class>>) {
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
        self.step_at.filter(|_| self.disconnected.is_empty()).map(|due| due.max(self.caught_up_at))
    }

    fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    fn take(&mut self, input: Input<P::Class>) {
        match input {
            Input::Watch(resource, update) => self.update(resource.kind, update),
            Input::Resolved(name, class) => {
                if let Ok(class) = &class {
                    let reference = self.mirror.class_kind.named(name.clone());
                    let changes = self.mirror.index.set_catalog(reference, self.provider.catalog(class));
                    self.pass_on(changes);
                }
                self.classes.insert(name, class);
            }
            Input::Finished(finished) => {
                let Finished { write, mut outcome, reply } = *finished;
                match (&write, reply) {
                    (Write::ReadPods { .. }, Some(reply)) => outcome = self.take_pods(&reply.json),
                    (_, Some(reply)) => {
                        let changes = self.mirror.apply_reply(&write, &reply);
                        self.pass_on(changes);
                    }
                    (_, None) => {}
                }
                self.observe(Event::Finished { write, outcome });
            }
            // The planner would wait for the answer for ever. A new process takes up its moves.
            Input::JobPanicked => panic!("a job of the planner has panicked"),
            Input::Answered(answer, search_time) => {
                search_time.inspect(|took| self.reporter.metrics.time_search(*took));
                self.observe(Event::Answered(*answer));
            }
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
        let changes = match update {
            Update::Applied(object) => self.mirror.apply(kind, object.get()),
            Update::Deleted(object) => self.mirror.remove(kind, object.get()),
            Update::Listing => return self.mirror.begin_list(kind),
            Update::Listed => {
                for (object, uid) in self.mirror.end_list(kind) {
                    let changes = self.mirror.index.remove(&object, Some(&uid));
                    self.pass_on(changes);
                }
                Vec::new()
            }
            Update::Connected => return self.connect(kind),
            Update::Disconnected => return self.disconnect(kind),
        };
        self.pass_on(changes);
        if kind == Kind::NodeClass {
            let (known, class_kind) = (&self.mirror.cluster().classes, self.mirror.class_kind);
            self.classes.retain(|name, _| known.contains_key(&class_kind.named(name.clone())));
        }
    }

    fn connect(&mut self, kind: Kind) {
        if self.disconnected.remove(&kind) && self.disconnected.is_empty() {
            self.unsynced_since = None;
            self.measure_at = Some(Instant::now());
            if self.has_started() {
                self.caught_up_at = Instant::now() + CATCHING_UP;
                tracing::info!("every watch is connected again");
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
            let event = match change {
                Change::Pod { id, previous } => {
                    let pod = self.mirror.cluster().pods().get(&id);
                    self.reporter.metrics.see_pod(&id, pod.map(Arc::as_ref), Timestamp::now());
                    Event::Pod { id, previous }
                }
                Change::Node { name, previous } => Event::Node { name, previous },
                Change::Claim { name, previous } => Event::Claim { name, previous },
                Change::Other(object) => Event::Other(object),
                Change::Catalogs => Event::Catalogs,
            };
            self.observe(event);
        }
    }

    fn observe(&mut self, event: Event) {
        if self.has_started() {
            self.planner.observe(self.mirror.cluster(), event, Timestamp::now());
            let now = Instant::now();
            self.step_at = Some(self.step_at.map_or(now + GATHERING, |due| due.min(now + GATHERING)));
            self.measure_at = Some(self.measure_at.map_or(now + GAUGE_PERIOD, |due| due.min(now + GAUGE_PERIOD)));
        }
    }

    fn start(&mut self) {
        let cluster = self.mirror.cluster();
        for claim in cluster.claims().values() {
            if claim.is_launched() && cluster.machine_of_claim(claim).node.is_none() {
                let class = self.classes.get(&claim.spec.class.name).and_then(|class| class.as_deref().ok());
                self.provider.resume(claim, class);
            }
        }
        self.started.store(true, Ordering::Relaxed);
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
        for write in step.writes {
            let missing = |name: &str| Err(format!("{} {name:?} does not exist", P::CLASS_KIND.kind));
            self.writer.submit(write, |name| self.classes.get(name).cloned().unwrap_or_else(|| missing(name)));
        }
        step.jobs.into_iter().for_each(|job| self.writer.run(job));
        self.reporter.metrics.time_step(took, &step.notices);
        for notice in &step.notices {
            self.reporter.tell(notice);
        }
        let sleep = step.wake_at.map(|due| Duration::try_from(due.duration_since(now)).unwrap_or_default());
        self.step_at = sleep.map(|sleep| began + sleep.clamp(GATHERING, LONGEST_SLEEP));
    }

    fn measure(&mut self) {
        self.reporter.metrics.set_unsynced_time(self.unsynced_since.map(|since| since.elapsed()));
        self.reporter.metrics.measure(self.mirror.cluster());
        // A scheduled budget begins and ends with no event.
        let mut budgets = self.mirror.cluster().pools.values().flat_map(|pool| &pool.disruption.budgets);
        let to_next_minute = Duration::from_secs(60 - Timestamp::now().as_second().rem_euclid(60).unsigned_abs());
        let scheduled = budgets.any(|budget| budget.window.is_some()).then_some(to_next_minute);
        self.measure_at = self.unsynced_since.map(|_| GAUGE_PERIOD).or(scheduled).map(|wait| Instant::now() + wait);
    }
}
