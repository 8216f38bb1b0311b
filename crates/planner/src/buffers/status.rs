//! What each buffer's status says of its room.

use std::collections::BTreeMap;

use dovetail_model::{Buffer, BufferStatus, Name, ObjectId, Timestamp, Unplaced, UnschedulableReason};

use super::Seat;
use crate::Request;
use crate::agenda::Task;
use crate::conditions::Editor;
use crate::context::Context;

const RESOLVED: &str = "ReadyForProvisioning";
const PROVISIONING: &str = "Provisioning";

/// As of the last solve, each with the UID of its buffer.
#[derive(Debug, Default)]
pub(crate) struct Statuses(BTreeMap<ObjectId, (Name, BufferStatus)>);

/// Where one buffer's placeholders are.
#[derive(Default)]
struct Tally<'a> {
    open: u32,
    starting: u32,
    /// Why some have no seat.
    reason: Option<&'a UnschedulableReason>,
    has_ceded: bool,
}

impl Statuses {
    pub(crate) fn update(&mut self, cx: &mut Context<'_>, seats: &[Seat], unplaced: &[Unplaced], has_ceded: bool) {
        let mut tallies = BTreeMap::<ObjectId, Tally<'_>>::new();
        for (buffer, machine) in seats.iter().filter_map(|seat| Some((seat.pod.buffer()?, &seat.machine))) {
            let tally = tallies.entry(buffer).or_default();
            let is_in_service = cx.cluster.machine(machine).is_some_and(|machine| machine.is_in_service());
            *(if is_in_service { &mut tally.open } else { &mut tally.starting }) += 1;
        }
        for Unplaced { pods, reason } in unplaced {
            for buffer in pods.iter().filter_map(|pod| pod.buffer()) {
                let tally = tallies.entry(buffer).or_default();
                (tally.reason, tally.has_ceded) = (tally.reason.or(Some(reason)), has_ceded);
            }
        }
        let entry = |(id, buffer): (&ObjectId, &Buffer)| {
            (id.clone(), (buffer.meta.uid.clone(), status(buffer, &tallies.remove(id).unwrap_or_default(), cx.now)))
        };
        self.0 = cx.cluster.buffers.iter().map(entry).collect();
        cx.agenda.wake(Task::Buffers);
    }

    pub(crate) fn write(&self, cx: &mut Context<'_>) {
        let cluster = cx.cluster;
        for (id, (uid, status)) in &self.0 {
            if let Some(buffer) = cluster.buffers.get(id).filter(|it| it.meta.uid == *uid && it.status != *status) {
                let (namespace, buffer, status) = (id.namespace.clone(), (&buffer.meta).into(), status.clone());
                cx.send(Request::SetBufferStatus { namespace, buffer, status });
            }
        }
    }
}

fn status(buffer: &Buffer, tally: &Tally<'_>, now: Timestamp) -> BufferStatus {
    let mut conditions = buffer.status.conditions.clone();
    let mut editor = Editor::new(&mut conditions, &buffer.meta, now);
    match &buffer.demand {
        Err(why) => {
            editor.set(RESOLVED, Some(false), why.reason, &why.message);
            editor.set(PROVISIONING, Some(false), "NotReadyForProvisioning", "it keeps no room until it is ready");
        }
        Ok(demand) => {
            editor.set(RESOLVED, Some(true), "Resolved", "");
            match demand.replicas {
                0 => editor.set(PROVISIONING, Some(false), "BufferEmpty", "its spec comes to no pods"),
                wanted if tally.open == wanted => {
                    editor.set(PROVISIONING, Some(true), "FitsExistingCapacity", &tally.describe(wanted));
                }
                wanted => editor.set(PROVISIONING, Some(false), "RequiresNewCapacity", &tally.describe(wanted)),
            }
        }
    }
    let demand = buffer.demand.as_ref().ok();
    BufferStatus {
        conditions,
        replicas: demand.map(|demand| demand.replicas),
        template: demand.and_then(|demand| demand.template.clone()),
        strategy: Some(buffer.strategy.clone()),
    }
}

impl Tally<'_> {
    fn describe(&self, wanted: u32) -> String {
        let Self { open, starting, reason, has_ceded } = *self;
        let mut text = format!("there is room for {open} of {wanted} pods");
        if starting > 0 {
            text += &format!(", and nodes are starting for {starting} more");
        }
        match reason {
            _ if open + starting >= wanted => text,
            Some(_) if has_ceded => format!("{text}; pending pods need the limits of a pool first"),
            Some(reason) => format!("{text}; the rest have no place: {reason}"),
            None if open + starting >= Buffer::MOST_PLACEHOLDERS => {
                format!("{text}; a buffer keeps room for {} at most", Buffer::MOST_PLACEHOLDERS)
            }
            None => format!("{text}; launches are backing off, since the last nodes for it were bought in vain"),
        }
    }
}
