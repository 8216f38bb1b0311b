//! Carries the controller's requests and their replies, with latency and injected faults.

use std::borrow::Cow;

use dovetail_model::{Kind, ObjectRef, SignedDuration};
use dovetail_reconciler::{Election, Input, Lease, LeaseAction, Outcome, Request};
use rand::RngExt;

use crate::World;
use crate::agenda::{Life, Task, millis, seconds};
use crate::server::News;

/// The latencies are for one direction.
const TO_KUBERNETES: SignedDuration = millis(10);
const TO_CLOUD: SignedDuration = millis(500);

impl World {
    pub(crate) fn is_running(&self, life: Life) -> bool {
        self.process.as_ref().is_some_and(|process| process.life == life)
    }

    pub(crate) fn send(&mut self, life: Life, writes: Vec<Request>) {
        for write in writes {
            if self.rng.random_bool(self.mishaps.crash) && self.process.take_if(|process| !process.is_doomed).is_some()
            {
                self.ledger.trace(self.agenda.now, format_args!("the controller crashes"));
                // A restart and its first list take longer than a request, so requests in flight arrive first.
                let downtime = seconds(self.rng.random_range(3..10)).min(self.longest_fault);
                return self.agenda.after(downtime, Task::Start { is_warm: false });
            }
            if self.rng.random_bool(self.mishaps.lost_lease) {
                self.stop_renewing(life);
            }
            self.check_decision(&write);
            let mut arrival = self.agenda.now + self.latency(&write);
            if matches!(write, Request::Launch { .. }) {
                arrival = self.cloud.queue_launch(arrival);
            }
            self.agenda.at(arrival, Task::Request(life, Box::new(write)));
        }
    }

    /// The real election decides how long the leader still acts, and when the standby takes over.
    fn stop_renewing(&mut self, life: Life) {
        if self.process.as_mut().is_none_or(|process| std::mem::replace(&mut process.is_doomed, true)) {
            return;
        }
        let now = self.agenda.now;
        self.agenda.at(Election::new("leader".into()).written(now), Task::LoseLease(life));
        let mut standby = Election::new("standby".into());
        let (lease, mut time) =
            (Lease { holder: "leader".into(), renewed: Some(now), duration: Election::DURATION }, now);
        while standby.read(Some(lease.clone()), time) != LeaseAction::Write {
            time += standby.pause();
        }
        self.agenda.at(time, Task::Start { is_warm: true });
    }

    pub(crate) fn lose_lease(&mut self) {
        self.ledger.trace(self.agenda.now, format_args!("the leader's term ends"));
        if let Some(process) = &mut self.process {
            (process.planner, process.life) = (None, 0);
        }
    }

    pub(crate) fn receive(&mut self, life: Life, write: Request) {
        if self.log.is_on {
            self.log.requests.push((self.agenda.now, write.clone()));
        }
        let mut edited = Cow::Borrowed(&write);
        let answer = self.interceptor.as_mut().and_then(|interceptor| interceptor(edited.to_mut()));
        let (outcome, reply) = match answer.map_or_else(|| self.serve(&edited), Err) {
            Ok(reply) => (Outcome::Done, reply),
            Err(outcome) => (outcome, Vec::new()),
        };
        let delay = self.latency(&write);
        self.agenda.after(delay, Task::Reply(life, Box::new((write, outcome, reply))));
    }

    /// Performs the request, with whatever faults strike it.
    fn serve(&mut self, write: &Request) -> Result<Vec<News>, Outcome> {
        if self.rng.random_bool(self.mishaps.throttling) {
            return Err(Outcome::Failed("too many requests".into()));
        }
        if self.rng.random_bool(self.mishaps.conflict) {
            self.touch_target(write);
        }
        self.check_write(write);
        let result = self.perform(write);
        // A drain asks again and again for an eviction that a PodDisruptionBudget refuses.
        if !matches!(write, Request::ListInstances) && !matches!(result, Err(Outcome::EvictionRefused(_))) {
            self.last_write = self.agenda.now;
        }
        self.ledger.trace(self.agenda.now, format_args!("{write:?}: {:?}", result.as_ref().err()));
        if self.rng.random_bool(self.mishaps.lost_reply) { Err(Outcome::Failed("timed out".into())) } else { result }
    }

    pub(crate) fn reply(&mut self, (write, outcome, reply): (Request, Outcome, Vec<News>)) {
        reply.into_iter().for_each(|news| self.show(news));
        self.tell(Input::Finished { write, outcome });
    }

    /// Bumps the version of the request's object, as another writer would, so that the request conflicts.
    fn touch_target(&mut self, write: &Request) {
        let (kind, at) = match write {
            Request::PatchClaim { claim, .. } | Request::SetClaimStatus { claim, .. } => (Kind::NodeClaim, claim),
            Request::PatchPool { pool, .. } | Request::SetPoolStatus { pool, .. } => (Kind::NodePool, pool),
            Request::PatchNode { node, .. } => (Kind::Node, node),
            Request::Delete { kind, object } => (*kind, object),
            _ => return,
        };
        if let Some(state) = self.server.get(&ObjectRef::cluster_scoped(kind, at.name.clone())).and_then(|it| it.state)
        {
            self.server.put(state);
        }
    }

    fn latency(&mut self, write: &Request) -> SignedDuration {
        let is_to_cloud = matches!(write, Request::Launch { .. } | Request::Terminate { .. } | Request::ListInstances);
        let jitter = millis(self.rng.random_range(0..=self.mishaps.jitter.as_millis() as i64));
        jitter + if is_to_cloud { TO_CLOUD } else { TO_KUBERNETES }
    }
}
