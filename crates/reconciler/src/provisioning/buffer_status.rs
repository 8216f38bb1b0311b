//! What each buffer's status says of its room.

use std::collections::BTreeMap;

use dovetail_model::{Buffer, BufferStatus, Name, ObjectId, Timestamp, Unplaced, UnschedulableReason};
use dovetail_planner::BufferPlacement;

use crate::request::Request;
use crate::runtime::{ConditionEditor, Context, Task};

const RESOLVED: &str = "ReadyForProvisioning";
const PROVISIONING: &str = "Provisioning";

/// Each buffer's UID and status, as of the last solve.
#[derive(Debug, Default)]
pub(crate) struct BufferStatuses(BTreeMap<ObjectId, (Name, BufferStatus)>);

/// Where one buffer's placeholders are.
#[derive(Default)]
struct PlaceholderCounts<'a> {
    in_service: u32,
    starting: u32,
    /// Why some have no place.
    reason: Option<&'a UnschedulableReason>,
    yields_limits: bool,
}

impl BufferStatuses {
    pub(crate) fn update(
        &mut self,
        cx: &mut Context<'_>,
        placements: &[BufferPlacement],
        unplaced: &[Unplaced],
        yields_limits: bool,
    ) {
        let mut by_buffer = BTreeMap::<ObjectId, PlaceholderCounts<'_>>::new();
        for (buffer, machine) in
            placements.iter().filter_map(|placement| Some((placement.pod.buffer()?, &placement.machine)))
        {
            let counts = by_buffer.entry(buffer).or_default();
            let is_in_service = cx.cluster.machine(machine).is_some_and(|machine| machine.is_in_service());
            *(if is_in_service { &mut counts.in_service } else { &mut counts.starting }) += 1;
        }
        for Unplaced { pods, reason } in unplaced {
            for buffer in pods.iter().filter_map(|pod| pod.buffer()) {
                let counts = by_buffer.entry(buffer).or_default();
                (counts.reason, counts.yields_limits) = (counts.reason.or(Some(reason)), yields_limits);
            }
        }
        let entry = |(id, buffer): (&ObjectId, &Buffer)| {
            (id.clone(), (buffer.meta.uid.clone(), status(buffer, &by_buffer.remove(id).unwrap_or_default(), cx.now)))
        };
        self.0 = cx.cluster.buffers.iter().map(entry).collect();
        cx.queue.add(Task::Buffers);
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

fn status(buffer: &Buffer, counts: &PlaceholderCounts<'_>, now: Timestamp) -> BufferStatus {
    let mut conditions = buffer.status.conditions.clone();
    let mut editor = ConditionEditor::new(&mut conditions, &buffer.meta, now);
    match &buffer.demand {
        Err(why) => {
            editor.set(RESOLVED, Some(false), why.reason, &why.message);
            editor.set(PROVISIONING, Some(false), "NotReadyForProvisioning", "it keeps no room until it is ready");
        }
        Ok(demand) => {
            editor.set(RESOLVED, Some(true), "Resolved", "");
            match demand.replicas {
                0 => editor.set(PROVISIONING, Some(false), "BufferEmpty", "its spec comes to no pods"),
                wanted if counts.in_service == wanted => {
                    editor.set(PROVISIONING, Some(true), "FitsExistingCapacity", &counts.describe(wanted));
                }
                wanted => editor.set(PROVISIONING, Some(false), "RequiresNewCapacity", &counts.describe(wanted)),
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

impl PlaceholderCounts<'_> {
    fn describe(&self, wanted: u32) -> String {
        let Self { in_service, starting, reason, yields_limits } = *self;
        let mut text = format!("there is room for {in_service} of {wanted} pods");
        if starting > 0 {
            text += &format!(", and nodes are starting for {starting} more");
        }
        match reason {
            _ if in_service + starting >= wanted => text,
            Some(_) if yields_limits => format!("{text}; pending pods need the limits of a pool first"),
            Some(reason) => format!("{text}; the rest have no place: {reason}"),
            None if in_service + starting >= Buffer::MOST_PLACEHOLDERS => {
                format!("{text}; a buffer keeps room for {} at most", Buffer::MOST_PLACEHOLDERS)
            }
            None => format!("{text}; launches are backing off, since the last nodes for it were bought in vain"),
        }
    }
}
