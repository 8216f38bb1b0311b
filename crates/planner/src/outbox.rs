//! Writes on their way: one at a time for each object, spaced out after failures, the urgent ones first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::{self, Discriminant};
use std::sync::Arc;

use dovetail_model::{Cluster, Kind, LaunchError, Name, ObjectId, ObjectRef, Pod, SignedDuration, Timestamp};

use crate::agenda::{Agenda, Task};
use crate::time::{Backoff, after, seconds};
use crate::{Outcome, Request};

/// Of tickets, and of evictions. Thousands at once would put every launch behind them in the client's rate limit.
const POD_WRITES_IN_FLIGHT: usize = 32;

/// The cluster is behind the API server. Its watch will almost always end this wait early.
const STALE: Backoff = Backoff { first: SignedDuration::from_millis(100), longest: seconds(10) };
/// The write worked, but its effect has yet to show.
const AWAITED: Backoff = Backoff { first: seconds(1), longest: seconds(5) };
const REFUSED: Backoff = Backoff { first: seconds(1), longest: seconds(10) };
const FAILED: Backoff = Backoff { first: seconds(1), longest: seconds(30) };

/// What a write acts on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Object(ObjectRef),
    /// A claim's launch and its termination, which must never cross.
    InstanceOf(Name),
    /// An instance with no claim, by provider ID.
    Instance(Name),
    PodsOn(Name),
    Listing,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// With the tasks to wake when the write ends. Writes that wait in a lane are here too.
    in_flight: BTreeMap<Subject, BTreeSet<Task>>,
    pauses: BTreeMap<Subject, Pause>,
    ready: Vec<Request>,
    tickets: Lane,
    evictions: Lane,
}

/// Holds back one kind of write to one subject.
#[derive(Debug)]
struct Pause {
    kind: Discriminant<Request>,
    count: u32,
    until: Timestamp,
    ends_on_change: bool,
}

#[derive(Debug, Default)]
struct Lane {
    /// Each with its pod as it was when the write was decided.
    waiting: VecDeque<(Request, Arc<Pod>)>,
    running: usize,
}

impl Outbox {
    /// Takes the write, unless its subject is busy or paused. Either way `task` runs again when there is news.
    pub(crate) fn offer(
        &mut self,
        write: Request,
        task: &Task,
        cluster: &Cluster,
        agenda: &mut Agenda,
        now: Timestamp,
    ) {
        let subject = write.subject();
        if let Some(waiters) = self.in_flight.get_mut(&subject) {
            waiters.insert(task.clone());
            return;
        }
        if let Some(pause) = self.pauses.get(&subject)
            && pause.kind == mem::discriminant(&write)
            && now < pause.until
        {
            return agenda.wake_at(task.clone(), pause.until);
        }
        match write.pod().map(|id| cluster.pods().get(id)) {
            None => self.ready.push(write),
            Some(None) => return,
            Some(Some(pod)) => self.lane(&write).waiting.push_back((write, pod.clone())),
        }
        self.in_flight.insert(subject, BTreeSet::from([task.clone()]));
    }

    /// Lets waiting pod writes go, as far as there is room. One whose pod has changed is decided afresh.
    pub(crate) fn release(&mut self, cluster: &Cluster, agenda: &mut Agenda) {
        for lane in [&mut self.tickets, &mut self.evictions] {
            while lane.running < POD_WRITES_IN_FLIGHT
                && let Some((write, pod)) = lane.waiting.pop_front()
            {
                if cluster.pods().get(&pod.id).is_some_and(|current| *current == pod) {
                    lane.running += 1;
                    self.ready.push(write);
                } else {
                    self.in_flight.remove(&write.subject()).into_iter().flatten().for_each(|task| agenda.wake(task));
                }
            }
        }
    }

    pub(crate) fn take(&mut self) -> Vec<Request> {
        self.ready.sort_by_key(Request::rank);
        mem::take(&mut self.ready)
    }

    pub(crate) fn finish(&mut self, write: &Request, outcome: &Outcome, agenda: &mut Agenda, now: Timestamp) {
        let subject = write.subject();
        let Some(waiters) = self.in_flight.remove(&subject) else { return };
        waiters.into_iter().for_each(|task| agenda.wake(task));
        if write.pod().is_some() {
            self.lane(write).running -= 1;
        }
        let previous = self.pauses.remove(&subject);
        let (backoff, ends_on_change) = match outcome {
            Outcome::Conflict | Outcome::NotFound | Outcome::AlreadyExists => (STALE, true),
            // These replies need not carry the object.
            Outcome::Done if write.pod().is_some() || matches!(write, Request::Delete { .. }) => (AWAITED, true),
            Outcome::Terminating => (AWAITED, false),
            Outcome::EvictionRefused(_) => (REFUSED, false),
            Outcome::Forbidden(_) | Outcome::Failed(_) => (FAILED, false),
            Outcome::LaunchFailed(LaunchError::Other(_) | LaunchError::Refused { .. }) => (FAILED, false),
            _ => return,
        };
        let kind = mem::discriminant(write);
        let count = previous.filter(|pause| pause.kind == kind).map_or(0, |pause| pause.count).saturating_add(1);
        self.pauses.insert(subject, Pause { kind, count, until: after(now, backoff.delay(count)), ends_on_change });
    }

    /// Whether a write to the pod is under way, or has to wait.
    pub(crate) fn holds(&self, pod: &ObjectId, now: Timestamp) -> bool {
        let subject = Subject::Object(ObjectRef { kind: Kind::Pod, id: pod.clone() });
        self.in_flight.contains_key(&subject) || self.pauses.get(&subject).is_some_and(|pause| now < pause.until)
    }

    pub(crate) fn changed(&mut self, object: ObjectRef) {
        let subject = Subject::Object(object);
        if self.pauses.get(&subject).is_some_and(|pause| pause.ends_on_change) {
            self.pauses.remove(&subject);
        }
    }

    /// Forgets the pauses that ended so long ago that their subjects must be gone, or well again.
    pub(crate) fn tidy(&mut self, now: Timestamp) {
        self.pauses
            .retain(|subject, pause| now < after(pause.until, FAILED.longest) || self.in_flight.contains_key(subject));
    }

    fn lane(&mut self, write: &Request) -> &mut Lane {
        if matches!(write, Request::AddTicket { .. }) { &mut self.tickets } else { &mut self.evictions }
    }
}

impl Request {
    pub(crate) fn subject(&self) -> Subject {
        let object = |kind, name: &Name| Subject::Object(ObjectRef::cluster_scoped(kind, name.clone()));
        match self {
            Self::CreateClaim { claim, .. } => object(Kind::NodeClaim, &claim.meta.name),
            Self::PatchClaim { claim, .. } | Self::SetClaimStatus { claim, .. } => object(Kind::NodeClaim, &claim.name),
            Self::PatchNode { node, .. } => object(Kind::Node, &node.name),
            Self::PatchPool { pool, .. } | Self::SetPoolStatus { pool, .. } => object(Kind::NodePool, &pool.name),
            Self::PatchClass { class, .. } | Self::SetClassStatus { class, .. } | Self::ReleaseClass { class } => {
                object(Kind::NodeClass, &class.name)
            }
            Self::SetBufferStatus { namespace, buffer, .. } => {
                let id = ObjectId::new(namespace.clone(), buffer.name.clone());
                Subject::Object(ObjectRef { kind: Kind::CapacityBuffer, id })
            }
            Self::Delete { kind, object: revision } => object(*kind, &revision.name),
            Self::Evict { pod, .. } | Self::DeletePod { pod, .. } | Self::AddTicket { pod, .. } => {
                Subject::Object(ObjectRef { kind: Kind::Pod, id: pod.clone() })
            }
            Self::Launch { claim, .. } | Self::TagInstance { claim } => Subject::InstanceOf(claim.meta.name.clone()),
            Self::Terminate { claim_uid: None, provider_id: Some(id), .. } => Subject::Instance(id.clone()),
            Self::Terminate { claim, .. } => Subject::InstanceOf(claim.clone()),
            Self::ReadPods { node, .. } => Subject::PodsOn(node.clone()),
            Self::ListInstances => Subject::Listing,
        }
    }

    fn pod(&self) -> Option<&ObjectId> {
        match self {
            Self::Evict { pod, .. } | Self::DeletePod { pod, .. } | Self::AddTicket { pod, .. } => Some(pod),
            _ => None,
        }
    }
}
