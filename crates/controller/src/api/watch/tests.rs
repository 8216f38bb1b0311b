use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use http::{StatusCode, Uri};
use serde_json::{Value, json};

use super::*;

fn object(version: &str) -> Value {
    json!({"metadata": {"resourceVersion": version}})
}

fn page(versions: &[&str], version: &str, next: &str) -> String {
    let items: Vec<_> = versions.iter().map(|version| object(version)).collect();
    json!({"metadata": {"resourceVersion": version, "continue": next}, "items": items}).to_string()
}

/// The API server writes the type first.
fn event(kind: &str, object: Value) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

/// A part of the request's address, and the reply's code and body.
type Exchange = (&'static str, u16, String);

/// A success that takes 20 seconds.
const SLOW: u16 = 299;

fn current(version: &str) -> Exchange {
    ("limit=1", 200, page(&[], version, ""))
}

fn scripted(script: Vec<Exchange>) -> Client {
    let script = Arc::new(Mutex::new(VecDeque::from(script)));
    let server = Router::new().fallback(move |uri: Uri| {
        let (expected, code, body) = script.lock().unwrap().pop_front().unwrap_or(("", 503, String::new()));
        assert!(uri.to_string().contains(expected), "{uri} lacks {expected}");
        async move {
            if code == SLOW {
                tokio::time::sleep(Duration::from_secs(20)).await;
            }
            (StatusCode::from_u16(code).unwrap(), body)
        }
    });
    Client::new(server, "default")
}

#[tokio::test(start_paused = true)]
async fn a_restored_etcd_ends_the_watch_and_a_lagging_cache_does_not() {
    let too_large = json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
    let client = scripted(vec![
        ("limit=500", 200, page(&[], "900", "")),
        ("resourceVersion=900", 200, event("ERROR", too_large)),
        current("901"),
        ("limit=500", 200, page(&[], "901", "")),
        ("resourceVersion=901", 200, event("MODIFIED", object("1000"))),
        ("limit=1", 503, "starting".to_owned()),
        current("950"),
    ]);
    let (sender, _updates) = tokio::sync::mpsc::channel::<(Resource, Update)>(100);
    let mut watches = Watches::default();
    watches.start(client, Resource::POD, sender, pending());
    let message = tokio::time::timeout(Duration::from_secs(60), watches.failure()).await.unwrap().to_string();
    assert!(message.contains("from resourceVersion 1000 to 950") && message.contains("restored"), "{message}");
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_where_it_can_and_lists_again_where_it_cannot() {
    let bookmark = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"resourceVersion": "9"}});
    let client = scripted(vec![
        ("limit=500", 200, page(&["1"], "5", "more")),
        ("continue=more", 200, page(&["2"], "5", "")),
        ("resourceVersion=5", 200, event("MODIFIED", object("6")) + &event("DELETED", object("7"))),
        current("7"),
        ("resourceVersion=7", 503, "starting".to_owned()),
        current("8"),
        ("resourceVersion=7", 200, event("BOOKMARK", bookmark)),
        current("19"),
        ("resourceVersion=9", 200, event("ERROR", json!({"code": 410, "reason": "Expired"}))),
        current("20"),
        ("limit=500", 200, page(&["20"], "21", "")),
    ]);
    let (sender, mut updates) = tokio::sync::mpsc::channel::<(Resource, Update)>(1);
    tokio::spawn(follow(client, Resource::POD, sender, pending()));

    let expected = "Listing +1 +2 Listed Connected +6 -7 Disconnected Disconnected Connected Disconnected \
                    Connected Disconnected Listing +20 Listed";
    for expected in expected.split(' ') {
        let found = match updates.recv().await.unwrap().1 {
            Update::Applied(object) => format!("+{}", version_of(&object).unwrap()),
            Update::Deleted(object) => format!("-{}", version_of(&object).unwrap()),
            other => format!("{other:?}"),
        };
        assert_eq!(found, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_optional_kind_counts_as_absent_only_if_the_server_has_finished_starting() {
    let refusal = |part, code| (part, code, json!({"kind": "Status", "code": code, "message": "no"}).to_string());
    let (policies, pools) = (|code| refusal("disruptionpolicies", code), || ("nodepools", 200, page(&[], "1", "")));
    let served = ("dovetail.dev/v1alpha1", 200, json!({"resources": [{"kind": "DisruptionPolicy"}]}).to_string());
    let tries = [
        (vec![policies(404), refusal("nodepools", 404)], "Listing Disconnected"),
        (vec![policies(404), pools(), policies(404)], "Listing Listing Listed Connected"),
        (vec![policies(403), pools(), policies(403), refusal("v1alpha1", 404)], "Listing Listing Listed Connected"),
        (vec![policies(403), pools(), policies(403), refusal("v1alpha1", 503)], "Listing Disconnected"),
        (vec![policies(403), pools(), policies(403), served], r#"Listing Forbidden("no") Connected"#),
        (vec![("limit=500", 200, page(&[], "5", "")), ("watch", 200, String::new())], "Listing Listed Connected"),
    ];
    let client = scripted(tries.iter().flat_map(|(script, _)| script.clone()).collect());
    let resource = Resource::new::<dovetail_api::DisruptionPolicy>(dovetail_model::Kind::DisruptionPolicy);
    let (sender, mut updates) = tokio::sync::mpsc::channel::<(Resource, Update)>(1);
    tokio::spawn(follow(client, resource, sender, pending()));
    for expected in tries.iter().flat_map(|(_, expected)| expected.split(' ')) {
        assert_eq!(format!("{:?}", updates.recv().await.unwrap().1), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_page_is_asked_for_again_when_the_server_says() {
    let throttled = json!({"kind": "Status", "code": 429, "details": {"retryAfterSeconds": 7}});
    let client = scripted(vec![
        ("limit=500", 200, page(&["1"], "5", "more")),
        ("continue=more", 429, throttled.to_string()),
        ("continue=more", 200, page(&["2", "3"], "5", "")),
    ]);
    let (mut pages, began) = (Pages::of(Resource::POD), Instant::now());
    pages.next(&client).await.unwrap();
    assert_eq!(pages.next(&client).await.unwrap().unwrap().items.len(), 2);
    assert_eq!(began.elapsed().as_secs(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_slow_to_open_counts_as_disconnected() {
    let client = scripted(vec![("limit=500", 200, page(&[], "5", "")), ("watch", SLOW, String::new())]);
    let (sender, mut updates) = tokio::sync::mpsc::channel::<(Resource, Update)>(1);
    tokio::spawn(follow(client, Resource::POD, sender, pending()));
    for expected in ["Listing", "Listed", "Disconnected", "Connected"] {
        assert_eq!(format!("{:?}", updates.recv().await.unwrap().1), expected);
    }
}
