//! Reports why nodes stay. A reason is reported once, and again only after another has taken its place.

use std::collections::BTreeMap;

use dovetail_model::{Blocker, Cause, Claim, KeepReason, ObjectId, Timestamp};
use dovetail_planner::{DisruptionPlan, Outdated, OutdatedReason, Savings, crowded_out_daemons, is_expired};

use crate::decision::{About, DecisionKind};
use crate::runtime::Context;

#[derive(Debug, Default)]
pub(super) struct ReportedReasons {
    /// The pods whose timed `do-not-disrupt` keeps a node, each with the end of that protection.
    protected: BTreeMap<ObjectId, Timestamp>,
}

impl ReportedReasons {
    pub(super) fn report(&mut self, cx: &mut Context<'_>, plan: &DisruptionPlan, is_moving: bool, savings: Savings) {
        let cluster = cx.cluster;
        let kept: BTreeMap<_, _> = plan.kept.iter().map(|(id, why)| (id, why)).collect();
        let outdated: BTreeMap<_, _> = plan.outdated.iter().map(|each| (&each.machine, each)).collect();
        let (mut eligible, mut empty) = (0, 0);
        for (machine, claim) in cluster.machines().filter_map(|machine| Some((machine, machine.claim?))) {
            let id = machine.id();
            // A claim can be newer than the plan.
            let otherwise =
                if machine.is_in_service() { &KeepReason::NoWorthwhileMove } else { &KeepReason::NotInitialized };
            let why = kept.get(&id).copied().unwrap_or(otherwise);
            eligible += usize::from(why.is_search_result());
            empty += usize::from(*why == KeepReason::Empty);
            let is_blocked =
                matches!(why, KeepReason::Blocked(_) | KeepReason::PoolBudget { .. } | KeepReason::BlockedByPolicy(_));
            let what = match outdated.get(&id) {
                Some(Outdated { hold: Some(why), .. })
                    if is_expired(claim, cx.now) && (!why.is_transient() || *why == KeepReason::BackingOff) =>
                {
                    DecisionKind::ExpiryBlocked(why.clone())
                }
                Some(Outdated { reason, hold: Some(why), .. }) if !why.is_transient() => {
                    DecisionKind::NotReplaced { outdated: reason.clone(), why: why.clone() }
                }
                Some(_) => continue,
                // While moves go on, they reserve much of the free room, so the search's result is not final.
                None if why.is_transient()
                    || *why == KeepReason::NotManaged
                    || (is_moving && why.is_search_result()) =>
                {
                    continue;
                }
                // The removal of an empty node reports its own reasons.
                None if is_blocked && !cluster.has_movable_pods(&machine) => continue,
                None if is_blocked || matches!(why, KeepReason::ToleratesDisruption(_) | KeepReason::Workload(_)) => {
                    DecisionKind::DisruptionBlocked(why.clone())
                }
                None => DecisionKind::Unconsolidatable(why.clone()),
            };
            report_if_changed(cx, claim, what);
        }
        let may_go = |each: &&Outdated| each.hold.as_ref().is_none_or(KeepReason::is_transient);
        let drifted = plan.outdated.iter().filter(|it| it.reason.cause() == Cause::Drifted).filter(may_go).count();
        cx.emit(About::nothing(), DecisionKind::Searched { eligible, empty, drifted, savings });
        for (node, (pod, reason)) in crowded_out_daemons(cluster) {
            if let OutdatedReason::NoRoom { resource, .. } = reason {
                cx.emit_first(pod, DecisionKind::NoRoomForDaemon { node: node.clone(), resource });
            }
        }
        self.report_protections(cx, plan);
    }

    fn report_protections(&mut self, cx: &mut Context<'_>, plan: &DisruptionPlan) {
        let (pods, now) = (cx.cluster.pods(), cx.now);
        for (id, _) in self.protected.extract_if(.., |id, end| *end <= now || !pods.contains_key(id)) {
            pods.get(&id).inspect(|pod| cx.emit(&***pod, DecisionKind::ProtectionElapsed));
        }
        for (_, why) in &plan.kept {
            if let KeepReason::Blocked(Blocker::PodProtected { pod, until: Some(end) }) = why
                && let Some(pod) = pods.get(pod).filter(|_| now < *end)
            {
                self.protected.insert(pod.id.clone(), *end);
                cx.emit_once(&**pod, DecisionKind::ProtectedUntil(*end));
            }
        }
    }
}

pub(super) fn report_if_changed(cx: &mut Context<'_>, claim: &Claim, what: DecisionKind) {
    use DecisionKind::{DisruptionBlocked, ExpiryBlocked, NotReplaced, Unconsolidatable};
    let is_same = |earlier: &DecisionKind| match (earlier, &what) {
        // The figures and pods that a search names change with the cluster, and are no news by themselves.
        (Unconsolidatable(a), Unconsolidatable(b)) if a.is_search_result() => a.cause() == b.cause(),
        (
            DisruptionBlocked(KeepReason::PoolBudget { allowance: a, .. }),
            DisruptionBlocked(KeepReason::PoolBudget { allowance: b, .. }),
        ) => (a.budget == 0) == (b.budget == 0),
        _ => *earlier == what,
    };
    let about = About::from(claim);
    if !cx.reported.about(&about.object).any(|(earlier, _)| is_same(earlier)) {
        cx.reported.forget(&about.object, |it| {
            matches!(it, DisruptionBlocked(_) | Unconsolidatable(_) | NotReplaced { .. } | ExpiryBlocked(_))
        });
        cx.emit_once(about, what);
    }
}
