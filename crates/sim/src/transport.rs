//! Carries the controller's requests and their replies, with latency and injected faults.

use std::borrow::Cow;

use dovetail_model::{Kind, ObjectRef, SignedDuration};
use dovetail_reconciler::{Election, Input, Lease, LeaseAction, Outcome, Request};
use rand::RngExt;

use crate::World;
use crate::clock::{ProcessId, Task, millis, seconds};
use crate::server::WatchEvent;

/// The latencies are for one direction.
const TO_KUBERNETES: SignedDuration = millis(10);
const TO_CLOUD: SignedDuration = millis(500);

impl World {
    pub(crate) fn is_running(&self, process_id: ProcessId) -> bool {
        self.process.as_ref().is_some_and(|process| process.process_id == process_id)
    }

    pub(crate) fn send(&mut self, process_id: ProcessId, requests: Vec<Request>) {
        for request in requests {
            if self.rng.random_bool(self.fault_rates.crash)
                && self.process.take_if(|process| !process.is_losing_lease).is_some()
            {
                self.recorder.trace(self.clock.now, format_args!("the controller crashes"));
                // A restart and its first list take longer than a request, so requests in flight arrive first.
                let downtime = seconds(self.rng.random_range(3..10)).min(self.longest_fault);
                return self.clock.after(downtime, Task::Start { is_warm: false });
            }
            if self.rng.random_bool(self.fault_rates.lost_lease) {
                self.stop_renewing(process_id);
            }
            self.check_decision(&request);
            let mut arrival = self.clock.now + self.latency(&request);
            if matches!(request, Request::Launch { .. }) {
                arrival = self.cloud.queue_launch(arrival);
            }
            self.clock.at(arrival, Task::Request(process_id, Box::new(request)));
        }
    }

    /// The real election decides how long the leader still acts, and when the standby takes over.
    fn stop_renewing(&mut self, process_id: ProcessId) {
        if self.process.as_mut().is_none_or(|process| std::mem::replace(&mut process.is_losing_lease, true)) {
            return;
        }
        let now = self.clock.now;
        self.clock.at(Election::new("leader".into()).written(now), Task::LoseLease(process_id));
        let mut standby = Election::new("standby".into());
        let (lease, mut time) =
            (Lease { holder: "leader".into(), renewed: Some(now), duration: Election::DURATION }, now);
        while standby.read(Some(lease.clone()), time) != LeaseAction::Write {
            time += standby.pause();
        }
        self.clock.at(time, Task::Start { is_warm: true });
    }

    pub(crate) fn lose_lease(&mut self) {
        self.recorder.trace(self.clock.now, format_args!("the leader's term ends"));
        if let Some(process) = &mut self.process {
            (process.reconciler, process.process_id) = (None, 0);
        }
    }

    pub(crate) fn receive(&mut self, process_id: ProcessId, request: Request) {
        if self.log.is_on {
            self.log.requests.push((self.clock.now, request.clone()));
        }
        let mut edited = Cow::Borrowed(&request);
        let answer = self.interceptor.as_mut().and_then(|interceptor| interceptor(edited.to_mut()));
        let (outcome, reply) = match answer.map_or_else(|| self.serve(&edited), Err) {
            Ok(reply) => (Outcome::Done, reply),
            Err(outcome) => (outcome, Vec::new()),
        };
        let delay = self.latency(&request);
        self.clock.after(delay, Task::Reply(process_id, Box::new((request, outcome, reply))));
    }

    /// Performs the request, with whatever faults strike it.
    fn serve(&mut self, request: &Request) -> Result<Vec<WatchEvent>, Outcome> {
        if self.rng.random_bool(self.fault_rates.throttling) {
            return Err(Outcome::Failed("too many requests".into()));
        }
        if self.rng.random_bool(self.fault_rates.conflict) {
            self.touch_target(request);
        }
        self.check_write(request);
        let result = self.perform(request);
        let is_read = matches!(request, Request::ListInstances | Request::LookUpInstance { .. });
        // A drain asks again and again for an eviction that a PodDisruptionBudget refuses.
        if !is_read && !matches!(result, Err(Outcome::EvictionRefused(_))) {
            self.last_write = self.clock.now;
        }
        self.recorder.trace(self.clock.now, format_args!("{request:?}: {:?}", result.as_ref().err()));
        if self.rng.random_bool(self.fault_rates.lost_reply) {
            Err(Outcome::Failed("timed out".into()))
        } else {
            result
        }
    }

    pub(crate) fn reply(&mut self, (request, outcome, reply): (Request, Outcome, Vec<WatchEvent>)) {
        reply.into_iter().for_each(|event| self.apply_to_index(event));
        self.observe(Input::Finished { request, outcome });
    }

    /// Bumps the version of the request's object, as another writer would, so that the request conflicts.
    fn touch_target(&mut self, request: &Request) {
        let (kind, at) = match request {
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

    fn latency(&mut self, request: &Request) -> SignedDuration {
        let is_to_cloud = matches!(
            request,
            Request::Launch { .. }
                | Request::Terminate { .. }
                | Request::ListInstances
                | Request::LookUpInstance { .. }
        );
        let jitter = millis(self.rng.random_range(0..=self.fault_rates.jitter.as_millis() as i64));
        jitter + if is_to_cloud { TO_CLOUD } else { TO_KUBERNETES }
    }
}
