//! A notice as a log line, with the keys by which Karpenter's are searched.

use dovetail_model::{Kind, LabelSource, keys};
use dovetail_planner::{Notice, Severity, What};

pub(super) fn write(notice: &Notice, kind: &str, message: &str) {
    let object = Some(&notice.object.id).filter(|id| !id.name.is_empty()).map(tracing::field::display);
    let (kind, reason, controller) = (object.is_some().then_some(kind), notice.what.event_reason(), controller(notice));
    macro_rules! log {
        ($level:ident $(, $($field:tt)+)?) => {
            tracing::$level!(controller, kind, object, reason, $($($field)+,)? "{message}")
        };
    }
    match (&notice.what, notice.what.severity()) {
        (What::WriteFailed { error, .. }, _) => log!(error, error = error),
        (What::Launched { provider_id, labels }, _) => log!(
            info,
            "provider-id" = provider_id.as_str(),
            "instance-type" = labels.label(keys::INSTANCE_TYPE),
            zone = labels.label(keys::ZONE),
            "capacity-type" = labels.label(keys::CAPACITY_TYPE)
        ),
        (_, Severity::Warning) => log!(warn),
        // These are many, and say what other lines do.
        (What::Chosen(_) | What::AwaitedByMove, _) => log!(debug),
        (What::Transition(_), _) if notice.object.kind == Kind::NodeClaim => log!(debug),
        _ if notice.pod().is_some() => log!(debug),
        _ => log!(info),
    }
}

/// The one of Karpenter's controllers that would have said it.
fn controller(notice: &Notice) -> &'static str {
    match notice.what {
        What::Planned { .. } | What::Created { purpose: None, .. } | What::Nominated { .. } => "provisioner",
        What::FailedScheduling(_) | What::DidNotBind { .. } | What::NoInstanceTypes => "provisioner",
        What::Created { .. } | What::MoveStarted { .. } | What::MoveUndone { .. } | What::Chosen(_) => "disruption",
        What::DisruptionBlocked(_) | What::Unconsolidatable(_) | What::NotReplaced { .. } => "disruption",
        What::AwaitedByMove | What::BackingOff { .. } => "disruption",
        What::Removed { why, .. } if why.is_voluntary() => "disruption",
        What::Interrupted(_) => "interruption",
        What::Evicted(_) | What::DeletedAtDeadline { .. } => "node.termination",
        _ => match notice.object.kind {
            Kind::Node => "node.termination",
            Kind::NodeClaim => "nodeclaim.lifecycle",
            Kind::NodePool => "nodepool.readiness",
            Kind::NodeClass => "nodeclass",
            _ => "provisioner",
        },
    }
}
