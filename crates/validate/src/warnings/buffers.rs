//! CapacityBuffers that would keep no room, or not the room that was meant.

use dovetail_api::{CapacityBuffer, CapacityBufferSpec};
use dovetail_state::buffer_fault;

use crate::Fault;

pub(super) fn check(buffer: &CapacityBuffer) -> Vec<Fault> {
    let spec = &buffer.spec;
    let mut faults = Vec::from_iter(buffer_fault(buffer));
    if spec.scalable_ref.is_some() && spec.replicas.or(spec.percentage).is_none() && spec.limits.is_none() {
        faults.push(("spec".into(), "with no replicas, percentage or limits, it keeps no room".into()));
    }
    if spec.percentage.is_some() && spec.pod_template_ref.is_some() {
        faults.push(("spec.percentage".into(), "it has no effect without a scalableRef".into()));
    }
    let active = CapacityBufferSpec::ACTIVE_CAPACITY;
    if spec.provisioning_strategy.as_deref().is_some_and(|strategy| strategy != active) {
        faults.push(("spec.provisioningStrategy".into(), format!("it acts as {active}, which keeps nodes running")));
    }
    faults
}
