//! Replies that a live test cannot provoke at will, from a scripted server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use dovetail_model::{FailedStarts, OwnerRef, Reparenting, Timestamp, keys};
use http::StatusCode;

use super::*;

type Seen = Vec<(Method, Value)>;

/// Performs the write against a server that gives these replies in turn, and must be asked for them all.
async fn perform(request: Request, replies: impl IntoIterator<Item = (u16, Value)>) -> (Outcome, Seen) {
    let script = Arc::new(Mutex::new((VecDeque::from_iter(replies), Seen::new())));
    let shared = script.clone();
    let server = Router::new().fallback(move |method: Method, body: String| {
        let (replies, seen) = &mut *shared.lock().unwrap();
        seen.push((method, serde_json::from_str(&body).unwrap_or_default()));
        let (code, reply) = replies.pop_front().expect("one request too many");
        let text = reply.as_str().map_or_else(|| reply.to_string(), str::to_owned);
        std::future::ready((StatusCode::from_u16(code).unwrap(), text))
    });
    let (outcome, _) = Call::of(&request, None).unwrap().perform(&Client::new(server, "default"), &request).await;
    let (replies, seen) = &*script.lock().unwrap();
    assert!(replies.is_empty(), "one request too few");
    (outcome, seen.clone())
}

fn refusal(code: u16, message: &str, details: Value) -> (u16, Value) {
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": message, "details": details}))
}

fn eviction() -> Request {
    Request::Evict { pod: ObjectId::new("shop", "web"), uid: "u1".into() }
}

fn ticket() -> Request {
    Request::AddTicket { pod: ObjectId::new("shop", "web"), uid: "u1".into(), claim: "main-abcde".into() }
}

#[tokio::test]
async fn a_budget_is_told_from_other_failures_and_never_retried() {
    let spent = json!({"causes": [{"reason": "DisruptionBudget", "message": "web needs 3 healthy pods"}]});
    let two = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
    for (reply, expected) in [
        (refusal(429, "Cannot evict", spent), Outcome::EvictionRefused("web needs 3 healthy pods".into())),
        (refusal(500, two, json!({})), Outcome::EvictionRefused(two.into())),
        (refusal(500, "etcd is down", json!({})), Outcome::Failed("etcd is down".into())),
        (refusal(409, "another UID", json!({})), Outcome::Conflict),
        (refusal(404, "not found", json!({"name": "web"})), Outcome::NotFound),
        ((404, json!("404 page not found")), Outcome::Failed("404 page not found".into())),
    ] {
        let (outcome, seen) = perform(eviction(), [reply]).await;
        assert_eq!(outcome, expected);
        assert_eq!(seen[0].1["deleteOptions"]["preconditions"]["uid"], "u1");
    }
}

#[tokio::test]
async fn a_webhook_that_denies_an_eviction_has_refused_it_whatever_its_code() {
    let denial = r#"admission webhook "guard.example.com" denied the request: the pod is being moved"#;
    for code in [400, 429, 500] {
        let (outcome, _) = perform(eviction(), [refusal(code, denial, json!({}))]).await;
        assert_eq!(outcome, Outcome::EvictionRefused(denial.into()), "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn throttling_is_waited_out_for_a_while() {
    let throttled = || (429, json!("Too many requests"));
    assert_eq!(perform(eviction(), [throttled(), (201, json!({}))]).await.0, Outcome::Done);
    let endless = std::iter::repeat_with(throttled).take(THROTTLED_ATTEMPTS as usize);
    assert_eq!(perform(eviction(), endless).await.0, Outcome::Failed("Too many requests".into()));
}

#[tokio::test(start_paused = true)]
async fn throttling_is_waited_out_for_as_long_as_its_header_asks() {
    let throttled = (StatusCode::TOO_MANY_REQUESTS, [(http::header::RETRY_AFTER, "4")], "Too many requests");
    let server = Router::new().fallback(move || std::future::ready(throttled.clone()));
    let (client, request, began) = (Client::new(server, "default"), eviction(), tokio::time::Instant::now());
    let (outcome, _) = Call::of(&request, None).unwrap().perform(&client, &request).await;
    assert_eq!(outcome, Outcome::Failed("Too many requests".into()));
    assert_eq!(began.elapsed().as_secs(), 4 * u64::from(THROTTLED_ATTEMPTS - 1));
}

#[tokio::test]
async fn a_pod_with_no_tolerations_gets_a_list_of_them() {
    let pod = (200, json!({"metadata": {"uid": "u1"}, "spec": {}}));
    let (outcome, seen) = perform(ticket(), [refusal(422, "rejected", json!({})), pod.clone(), pod]).await;
    assert_eq!(outcome, Outcome::Done);
    let expected = json!([
        {"op": "test", "path": "/metadata/uid", "value": "u1"},
        {"op": "add", "path": "/spec/tolerations", "value": [bodies::ticket("main-abcde")]},
    ]);
    assert_eq!(seen[2], (Method::PATCH, expected));
}

#[tokio::test]
async fn a_replaced_pod_is_told_from_a_denied_ticket() {
    for (uid, expected) in [("u2", Outcome::Conflict), ("u1", Outcome::Forbidden("denied".into()))] {
        let pod = json!({"metadata": {"uid": uid}, "spec": {"tolerations": [{"operator": "Exists"}]}});
        assert_eq!(perform(ticket(), [refusal(422, "denied", json!({})), (200, pod)]).await.0, expected);
    }
}

const RECORD: &str = "replicaSet=web-1,uid=r1,since=1970-01-01T00:00:00Z,awaited=1";

fn reparent() -> Request {
    let (deployment, record) = (OwnerRef { name: "web".into(), uid: "d1".into() }, Reparenting::parse(RECORD).unwrap());
    Request::Reparent { pod: ObjectId::new("shop", "web"), uid: "u1".into(), deployment, record }
}

fn restore(failed_starts: Option<FailedStarts>) -> Request {
    Request::RestoreOwner { pod: ObjectId::new("shop", "web"), uid: "u1".into(), failed_starts }
}

/// A controller, after an owner that is none.
fn owners(kind: &str, name: &str, uid: &str) -> Value {
    json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "c1", "blockOwnerDeletion": true},
        {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true},
    ])
}

/// The reply to a read of a pod of the ReplicaSet, with these fields of its metadata replaced.
fn pod_with(fields: Value) -> (u16, Value) {
    let mut owners = owners("ReplicaSet", "web-1", "r1");
    owners[1]["blockOwnerDeletion"] = json!(true);
    let mut metadata = json!({"uid": "u1", "resourceVersion": "7", "ownerReferences": owners});
    metadata.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    (200, json!({"metadata": metadata}))
}

#[tokio::test]
async fn reparenting_swaps_only_the_controller_and_reads_again_after_a_lost_race() {
    let newer = pod_with(json!({"resourceVersion": "8"}));
    let replies = [pod_with(json!({})), refusal(409, "modified", json!({})), newer.clone(), newer];
    let (outcome, seen) = perform(reparent(), replies).await;
    assert_eq!(outcome, Outcome::Done);
    let expected = json!({"metadata": {
        "resourceVersion": "8", "ownerReferences": owners("Deployment", "web", "d1"), "annotations": {keys::REPARENTED: RECORD},
    }});
    assert_eq!(seen[3], (Method::PATCH, expected));

    let races = (0..CONFLICT_ATTEMPTS).flat_map(|_| [pod_with(json!({})), refusal(409, "modified", json!({}))]);
    assert_eq!(perform(reparent(), races).await.0, Outcome::Conflict);
}

#[tokio::test]
async fn a_pod_that_is_not_as_planned_is_not_patched() {
    for fields in [
        json!({"uid": "u2"}),
        json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        json!({"ownerReferences": owners("ReplicaSet", "web-1", "r2")}),
        json!({"ownerReferences": owners("Deployment", "web", "d1")}),
        json!({"ownerReferences": null}),
    ] {
        assert_eq!(perform(reparent(), [pod_with(fields.clone())]).await.0, Outcome::Conflict, "{fields}");
    }
    assert_eq!(perform(restore(None), [pod_with(json!({"uid": "u2"}))]).await.0, Outcome::Conflict);
}

#[tokio::test]
async fn a_refusal_of_the_read_or_of_the_patch_is_forbidden() {
    let denied = || refusal(403, "denied", json!({}));
    for request in [reparent(), restore(None)] {
        for replies in [vec![denied()], vec![pod_with(json!({})), denied()]] {
            assert_eq!(perform(request.clone(), replies).await.0, Outcome::Forbidden("denied".into()));
        }
    }
}

#[tokio::test]
async fn only_a_pod_that_its_deployment_controls_gets_its_replica_set_back() {
    let patch = async |owners: Value, failed_starts| {
        let pod = pod_with(json!({"ownerReferences": owners, "annotations": {keys::REPARENTED: RECORD}}));
        perform(restore(failed_starts), [pod.clone(), pod]).await.1[1].1["metadata"].clone()
    };
    let failed = FailedStarts { count: 2, last: Timestamp::UNIX_EPOCH };
    let expected = json!({
        "resourceVersion": "7",
        "ownerReferences": owners("ReplicaSet", "web-1", "r1"),
        "annotations": {keys::REPARENTED: null, keys::FAILED_STARTS: "count=2,last=1970-01-01T00:00:00Z"},
    });
    assert_eq!(patch(owners("Deployment", "web", "d1"), Some(failed)).await, expected);
    let expected = json!({"resourceVersion": "7", "annotations": {keys::REPARENTED: null, keys::FAILED_STARTS: null}});
    assert_eq!(patch(owners("ReplicaSet", "web-2", "r2"), None).await, expected);
}
