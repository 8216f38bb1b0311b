//! An API server, a cloud and the controllers around them, in virtual time.

mod api;
mod buffers;
mod fleets;
mod kubernetes;
mod objects;
mod rollouts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use dovetail_model::*;
use dovetail_planner::{Cause, Computation, Decision, DecisionKind, Input, Outcome, Reconciler, Request, Settings};
pub(crate) use objects::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const TICK: SignedDuration = SignedDuration::from_millis(250);

/// Answers a write in the world's place, which then does not happen.
type Intercept = Box<dyn FnMut(&Request) -> Option<Outcome>>;

/// The chance of each fault, for each write.
#[derive(Default, Clone, Copy)]
pub(crate) struct Faults {
    pub(crate) crash: f64,
    pub(crate) lost_request: f64,
    pub(crate) lost_reply: f64,
    /// For each change and tick: that its watch event is held back.
    pub(crate) lag: f64,
}

pub(crate) struct World {
    pub(crate) now: Timestamp,
    /// What the API server holds.
    pub(crate) cluster: Cluster,
    /// By the UID of their claims.
    pub(crate) instances: BTreeMap<Name, Instance>,
    pub(crate) launches: Vec<(Timestamp, Name)>,
    pub(crate) writes: Vec<(Timestamp, Request)>,
    pub(crate) decisions: Vec<Decision>,
    pub(crate) settings: Settings,
    pub(crate) faults: Faults,
    pub(crate) intercept: Intercept,
    /// Launches wait their turn, and one is made so many seconds after the last.
    pub(crate) launch_period: Option<i64>,
    queued_launches: VecDeque<Request>,
    /// What each launch returns beside its instance.
    pub(crate) extras: Launch,
    /// By receipt, the interruptions that have yet to be acknowledged. Each restart delivers them again.
    pub(crate) queue: BTreeMap<u64, Interruption>,
    delivered: BTreeSet<u64>,
    pub(crate) sold_out_zones: BTreeSet<Name>,
    pub(crate) sold_out_types: BTreeSet<Name>,
    /// Seconds from a launch to its Node, given how many launches came before.
    pub(crate) boot_time: fn(usize) -> i64,
    /// Workloads that the scheduler never binds, for a reason that the model does not know.
    pub(crate) unbindable: BTreeSet<Name>,
    /// Pods do not become Ready on a node with this label.
    pub(crate) poison: Option<Requirement>,
    pub(crate) rng: ChaCha8Rng,
    replica_sets: BTreeMap<Name, (Pod, usize)>,
    /// By workload, the `maxUnavailable` of its PodDisruptionBudget.
    tolerances: BTreeMap<Name, usize>,
    booting: BTreeMap<Name, Timestamp>,
    planner: Reconciler,
    /// What the planner has been shown, and where that is out of date.
    view: Cluster,
    unseen: BTreeSet<ObjectRef>,
    /// Each is answered a tick after it was handed out, so every answer is stale.
    jobs: Vec<Computation>,
    wake_at: Option<Timestamp>,
    serial: u64,
}

impl World {
    /// One pool, `default`, that removes empty nodes at once.
    pub(crate) fn new() -> Self {
        let mut world = Self {
            now: "2026-01-05T12:00:00Z".parse().unwrap(),
            cluster: Cluster::default(),
            instances: BTreeMap::new(),
            launches: Vec::new(),
            writes: Vec::new(),
            decisions: Vec::new(),
            settings: Settings::default(),
            faults: Faults::default(),
            intercept: Box::new(|_| None),
            launch_period: None,
            queued_launches: VecDeque::new(),
            extras: Launch::default(),
            queue: BTreeMap::new(),
            delivered: BTreeSet::new(),
            sold_out_zones: BTreeSet::new(),
            sold_out_types: BTreeSet::new(),
            boot_time: |_| 2,
            unbindable: BTreeSet::new(),
            poison: None,
            rng: ChaCha8Rng::seed_from_u64(0),
            replica_sets: BTreeMap::new(),
            tolerances: BTreeMap::new(),
            booting: BTreeMap::new(),
            planner: Reconciler::new(Settings::default(), 0),
            view: Cluster::default(),
            unseen: BTreeSet::new(),
            jobs: Vec::new(),
            wake_at: None,
            serial: 0,
        };
        let (class, pool) = (class(world.meta("default")), pool(world.meta("default")));
        world.cluster.classes.insert(pool.template.class.clone(), class);
        world.cluster.catalogs.insert("default".into(), catalog());
        world.cluster.pools.insert("default".into(), pool);
        world.restart();
        world
    }

    pub(crate) fn restart(&mut self) {
        println!("{} restart", self.now.strftime("%T"));
        self.planner = Reconciler::new(self.settings.clone(), self.rng.random());
        self.view = self.cluster.clone();
        self.unseen.clear();
        self.jobs.clear();
        self.queued_launches.clear();
        self.delivered.clear();
        self.wake_at = Some(self.now);
    }

    pub(crate) fn run(&mut self, seconds: i64) {
        let end = self.now + SignedDuration::from_secs(seconds);
        while self.now < end {
            self.tick();
        }
    }

    /// Returns how many seconds it took.
    #[track_caller]
    pub(crate) fn run_until(&mut self, limit: i64, is_done: impl Fn(&Self) -> bool) -> i64 {
        let start = self.now;
        while !is_done(self) {
            let last: Vec<_> = self.decisions.iter().rev().take(8).map(|decision| &decision.what).collect();
            assert!(self.now.duration_since(start).as_secs() < limit, "not within {limit} s; latest first: {last:#?}");
            self.tick();
        }
        self.now.duration_since(start).as_secs()
    }

    /// The planner steps only when it was told something or asked to be woken, so a forgotten timer shows.
    pub(crate) fn tick(&mut self) {
        self.now += TICK;
        self.run_kubernetes();
        for object in self.unseen.clone() {
            if !self.rng.random_bool(self.faults.lag) {
                self.show(&object);
            }
        }
        for job in std::mem::take(&mut self.jobs) {
            self.tell(Input::Answered(job.run()));
        }
        let rest = SignedDuration::from_secs(self.launch_period.unwrap_or_default());
        if self.launches.last().is_none_or(|(last, _)| *last + rest <= self.now)
            && let Some(write) = self.queued_launches.pop_front()
        {
            self.finish(write);
        }
        if self.wake_at.is_none_or(|time| time > self.now) {
            return;
        }
        let step = self.planner.step(&self.view, self.now);
        assert!(step.wake_at.is_none_or(|time| time > self.now));
        self.wake_at = step.wake_at;
        // A test that fails shows these.
        step.decisions.iter().for_each(|decision| {
            println!("{} {}: {}", self.now.strftime("%T"), decision.object.id.name, decision.what)
        });
        self.decisions.extend(step.decisions);
        self.jobs.extend(step.jobs);
        self.queue.retain(|receipt, _| !step.acknowledged.contains(receipt));
        for (receipt, interruption) in self.queue.clone() {
            if self.delivered.insert(receipt) {
                self.tell(Input::Interrupted { interruption, receipt });
            }
        }
        for write in step.writes {
            if self.rng.random_bool(self.faults.crash) {
                return self.restart();
            }
            match write {
                Request::Launch { .. } if self.launch_period.is_some() => self.queued_launches.push_back(write),
                _ => self.finish(write),
            }
        }
    }

    fn finish(&mut self, write: Request) {
        let outcome = self.carry(&write);
        self.writes.push((self.now, write.clone()));
        self.tell(Input::Finished { write, outcome });
    }

    fn carry(&mut self, write: &Request) -> Outcome {
        if let Some(outcome) = (self.intercept)(write) {
            return outcome;
        }
        if self.rng.random_bool(self.faults.lost_request) {
            return Outcome::Failed("connection refused".into());
        }
        let (outcome, reply) = self.apply(write);
        if self.rng.random_bool(self.faults.lost_reply) {
            return Outcome::Failed("timed out".into());
        }
        if let Request::ReadPods { node, .. } = write {
            let pods = self.cluster.pods_on(node).map(|pod| ObjectRef { kind: Kind::Pod, id: pod.id.clone() });
            for pod in
                pods.filter(|pod| self.cluster.pods().get(&pod.id) != self.view.pods().get(&pod.id)).collect::<Vec<_>>()
            {
                self.show(&pod);
            }
        }
        if let Some(object) = reply.filter(|_| outcome == Outcome::Done) {
            self.show(&object);
        }
        outcome
    }

    fn tell(&mut self, event: Input) {
        self.planner.observe(&self.view, event, self.now);
        self.wake_at = Some(self.now);
    }

    fn show(&mut self, object: &ObjectRef) {
        self.unseen.remove(object);
        let (Self { cluster, view, .. }, id, name) = (&mut *self, object.id.clone(), object.id.name.clone());
        view.problems = cluster.problems.clone();
        let change = match object.kind {
            Kind::Pod => {
                let previous = view.remove_pod(&id);
                cluster.pods().get(&id).map(|pod| view.insert_pod(Pod::clone(pod)));
                Change::Pod { id, previous }
            }
            Kind::Node => {
                let previous = view.remove_node(&name).map(Box::new);
                cluster.nodes().get(&name).map(|node| view.insert_node(node.clone()));
                Change::Node { name, previous }
            }
            Kind::NodeClaim => {
                let previous = view.remove_claim(&name).map(Box::new);
                cluster.claims().get(&name).map(|claim| view.insert_claim(claim.clone()));
                Change::Claim { name, previous }
            }
            _ => {
                (view.pools, view.classes) = (cluster.pools.clone(), cluster.classes.clone());
                (view.daemon_sets, view.storage) = (cluster.daemon_sets.clone(), cluster.storage.clone());
                (view.pod_budgets, view.policies) = (cluster.pod_budgets.clone(), cluster.policies.clone());
                view.buffers = cluster.buffers.clone();
                Change::Other(object.clone())
            }
        };
        self.tell(Input::Changed(change));
    }
}

/// What tests do and ask.
impl World {
    pub(crate) fn touch(&mut self, kind: Kind, name: &str) {
        self.unseen.insert(ObjectRef::cluster_scoped(kind, name));
    }

    pub(crate) fn interrupt(&mut self, subject: &str, kind: InterruptionKind) {
        self.serial += 1;
        self.queue.insert(self.serial, Interruption { subject: subject.into(), kind });
        self.wake_at = Some(self.now);
    }

    pub(crate) fn deploy(&mut self, name: &str, replicas: usize, template: Pod) {
        self.replica_sets.insert(name.into(), (template, replicas));
    }

    pub(crate) fn scale(&mut self, name: &str, replicas: usize) {
        self.replica_sets.get_mut(name).unwrap().1 = replicas;
    }

    pub(crate) fn edit_pool(&mut self, edit: impl FnOnce(&mut Pool)) {
        let version = self.next_name("v");
        let pool = self.cluster.pools.get_mut("default").unwrap();
        pool.meta.generation += 1;
        pool.meta.version = version;
        edit(pool);
        self.touch(Kind::NodePool, "default");
    }

    pub(crate) fn add_daemon(&mut self, daemon: Daemon) {
        self.unseen.insert(ObjectRef { kind: Kind::DaemonSet, id: daemon.id.clone() });
        self.cluster.daemon_sets.insert(daemon.id.clone(), daemon);
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.cluster.pools["default"]
    }

    pub(crate) fn first_claim(&self) -> Claim {
        self.cluster.claims().values().next().unwrap().clone()
    }

    pub(crate) fn first_node(&self) -> Node {
        self.cluster.nodes().values().next().unwrap().clone()
    }

    /// Daemons aside.
    pub(crate) fn all_run(&self) -> bool {
        let runs = |pod: &&std::sync::Arc<Pod>| pod.node.is_some() && pod.deleting.is_none() && !pod.is_daemon();
        let wanted: usize = self.replica_sets.values().map(|(_, replicas)| replicas).sum();
        self.cluster.pods().values().filter(runs).count() >= wanted
            && self.cluster.unbound_pods().all(|pod| pod.is_daemon())
    }

    /// Every pod runs, and no machine is on its way in or out.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.all_run()
            && self.cluster.machines().all(|machine| machine.is_in_service() && !machine.is_deleting())
            && self
                .cluster
                .claims()
                .values()
                .all(|claim| claim.planned_pods.is_empty() && claim.status.conditions.is_true("Ready"))
    }

    pub(crate) fn is_bare(&self) -> bool {
        self.cluster.machines().next().is_none() && self.instances.is_empty()
    }

    pub(crate) fn count_writes(&self, is_counted: impl Fn(&Request) -> bool) -> usize {
        self.writes.iter().filter(|(_, write)| is_counted(write)).count()
    }

    pub(crate) fn count_notices(&self, is_counted: impl Fn(&DecisionKind) -> bool) -> usize {
        self.decisions.iter().filter(|decision| is_counted(&decision.what)).count()
    }

    pub(crate) fn removals(&self) -> Vec<Cause> {
        let why =
            |decision: &Decision| if let DecisionKind::Removed { why, .. } = decision.what { Some(why) } else { None };
        self.decisions.iter().filter_map(why).collect()
    }

    fn next_name(&mut self, prefix: &str) -> Name {
        self.serial += 1;
        format!("{prefix}-{:06}", self.serial).into()
    }

    fn meta(&mut self, name: &str) -> Meta {
        let (uid, version) = (self.next_name("uid"), self.next_name("v"));
        Meta { name: name.into(), uid, version, generation: 1, created: self.whole_now(), ..Meta::default() }
    }

    fn whole_now(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap()
    }
}
