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

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_where_it_can_and_lists_again_where_it_cannot() {
    let bookmark = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"resourceVersion": "9"}});
    let script = Arc::new(Mutex::new(VecDeque::from([
        ("limit=500", 200, page(&["1"], "5", "more")),
        ("continue=more", 200, page(&["2"], "5", "")),
        ("resourceVersion=5", 200, event("MODIFIED", object("6")) + &event("DELETED", object("7"))),
        ("resourceVersion=7", 503, "starting".to_owned()),
        ("resourceVersion=7", 200, event("BOOKMARK", bookmark)),
        ("resourceVersion=9", 200, event("ERROR", json!({"code": 410, "reason": "Expired"}))),
        ("limit=500", 200, page(&["20"], "21", "")),
    ])));
    let server = Router::new().fallback(move |uri: Uri| {
        let (expected, code, body) = script.lock().unwrap().pop_front().unwrap_or(("", 503, String::new()));
        assert!(uri.to_string().contains(expected), "{uri} lacks {expected}");
        std::future::ready((StatusCode::from_u16(code).unwrap(), body))
    });
    let (sender, mut updates) = tokio::sync::mpsc::channel::<(Resource, Update)>(1);
    tokio::spawn(follow(Client::new(server, "default"), Resource::POD, sender));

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
