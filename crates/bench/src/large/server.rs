//! A loopback server that speaks list and watch, and takes the controller's writes without checking them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use serde_json::{Value, json};

use super::store::Store;

pub(super) struct State {
    pub(super) store: Store,
    pub(super) last_write: Instant,
    awaited_pod: String,
    /// When a write first named that pod: a claim that is planned for it, or the event of its nomination.
    pub(super) decided_at: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Server(Arc<Mutex<State>>);

impl Server {
    /// Starts the server, and returns it with a kubeconfig.
    pub(super) async fn start(store: Store) -> Result<(Self, String)> {
        let state = State { store, last_write: Instant::now(), awaited_pod: String::new(), decided_at: None };
        let server = Self(Arc::new(Mutex::new(state)));
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = json!({
            "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        });
        let handle = server.clone();
        let routes = Router::new().fallback(async move |method: Method, uri: Uri, body: Bytes| {
            let mut state = handle.lock();
            if state.decided_at.is_none() && String::from_utf8_lossy(&body).contains(&state.awaited_pod) {
                state.decided_at = Some(Instant::now());
            }
            let answer = state.answer(&method, &uri, serde_json::from_slice(&body).unwrap_or_default());
            answer.unwrap_or_else(|| refusal(StatusCode::NOT_FOUND))
        });
        tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).into_future());
        Ok((server, kubeconfig.to_string()))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    pub(super) fn send_pod(&mut self, name: &str) {
        (self.awaited_pod, self.decided_at) = (name.into(), None);
        self.store.put(super::population::pending_pod(name));
    }

    fn answer(&mut self, method: &Method, uri: &Uri, body: Value) -> Option<Response> {
        let query: BTreeMap<_, _> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        let option = |name| query.get(name).map_or("", |value| value);
        let parts: Vec<_> = uri.path().split('/').filter(|part| !part.is_empty()).collect();
        let path = match &parts[..] {
            ["version"] => return Some(version().into_response()),
            ["api", _, path @ ..] | ["apis", _, _, path @ ..] => path,
            _ => return None,
        };
        let path = if let ["namespaces", _, path @ ..] = path { path } else { path };
        let text = match (method.as_str(), path) {
            ("GET", [plural]) if option("watch") == "true" => {
                return Some(self.watch(
                    plural,
                    option("resourceVersion").parse().ok()?,
                    option("timeoutSeconds").parse().ok()?,
                ));
            }
            ("GET", [plural]) => {
                let node = option("fieldSelector").strip_prefix("spec.nodeName=");
                self.store.page(plural, option("continue"), option("limit").parse().unwrap_or(usize::MAX), node)
            }
            ("GET", [plural, name]) => self.store.get(plural, name)?.to_string(),
            (_, ["events", ..]) => body.to_string(),
            // Nothing here would replace the pod.
            ("POST", ["pods", _, "eviction"]) => return Some(refusal(StatusCode::TOO_MANY_REQUESTS)),
            ("POST", [_]) => {
                let mut object = body;
                object["metadata"]["creationTimestamp"] = super::now().into();
                self.write(object)
            }
            ("PATCH", [plural, name, ..]) => {
                let mut object = self.store.get(plural, name)?;
                match serde_json::from_value::<json_patch::Patch>(body.clone()) {
                    Ok(patch) if json_patch::patch(&mut object, &patch).is_ok() => {}
                    Ok(_) => return Some(refusal(StatusCode::CONFLICT)),
                    Err(_) => json_patch::merge(&mut object, &body),
                }
                self.write(object)
            }
            _ => return None,
        };
        Some(text.into_response())
    }

    fn write(&mut self, object: Value) -> String {
        self.last_write = Instant::now();
        self.store.put(object)
    }

    fn watch(&mut self, plural: &str, since: u64, seconds: u64) -> Response {
        let mut lines = self.store.watch(plural, since);
        let lines = futures::stream::poll_fn(move |context| lines.poll_recv(context)).map(Ok::<_, Infallible>);
        let timeout = tokio::time::sleep(Duration::from_secs(seconds));
        Body::from_stream(lines.take_until(timeout)).into_response()
    }
}

fn version() -> String {
    json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"}).to_string()
}

fn refusal(code: StatusCode) -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": code.to_string()});
    (code, status.to_string()).into_response()
}
