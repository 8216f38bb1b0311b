//! A decision as JSON, and as text.

use dovetail_model::{Cause, KeepReason, Kind, ObjectRef, Price};
use dovetail_reconciler::{AbortReason, Decision, DecisionKind};
use serde_json::json;

#[test]
fn a_decision_serializes_with_its_typed_reasons() {
    let why = KeepReason::SpotGate { saving: Price::from_dollars(0.25) };
    let why = AbortReason::SourceKept { claim: "a".into(), why: Box::new(why) };
    let what = DecisionKind::MoveUndone { id: "move-1".into(), cause: Cause::Underutilized, replaces: true, why };
    let decision = Decision { object: ObjectRef::cluster_scoped(Kind::NodeClaim, "a"), uid: "1".into(), what };
    let why = json!({
        "cause": "spot to spot is off",
        "reason": "other spot capacity would save $6.00 a day, but the feature gate SpotToSpotConsolidation is off",
        "remedy": "set --feature-gates SpotToSpotConsolidation=true. Replacing a single spot node then also takes 15 \
                   cheaper types, and any minValues must be met",
        "pod": null,
        "savingPerHour": 0.25,
    });
    let why = json!({"sourceKept": {"claim": "a", "why": why}});
    let details = json!({"id": "move-1", "cause": "underutilized", "replaces": true, "why": why});
    let what = json!({"type": "MoveUndone", "details": details});
    assert_eq!(json!(decision), json!({"object": {"kind": "NodeClaim", "id": "a"}, "uid": "1", "what": what}));
}

#[test]
fn an_eviction_says_whether_its_node_goes() {
    let text = |cause| DecisionKind::Evicted(Some(cause)).to_string();
    assert_eq!(text(Cause::Drifted), "evicted, because its node is being removed as drifted");
    assert_eq!(text(Cause::BelowFloor), "evicted from a node that stays, because pods on it should run on demand");
    assert!(text(Cause::Crowded).starts_with("evicted from a node that stays"));
}
