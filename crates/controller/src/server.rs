//! `/healthz`, `/readyz` and `/metrics`.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use crate::Error;
use crate::event_loop::Phase;
use crate::report::Summary;

/// Serves the probes. A replica is ready once it has read the whole cluster. It then stays ready, so that losing the
/// API server does not remove its metrics from the Service.
pub(crate) async fn serve_probes(port: u16, phase: watch::Receiver<Phase>) -> Result<(), Error> {
    let readiness = move || {
        std::future::ready(match *phase.borrow() {
            Phase::Synced | Phase::Running => (StatusCode::OK, "ok"),
            Phase::Syncing => (StatusCode::SERVICE_UNAVAILABLE, "still reading the cluster"),
        })
    };
    serve("HEALTH_PROBE_PORT", port, Router::new().route("/healthz", get("ok")).route("/readyz", get(readiness))).await
}

/// Serves the metrics. In a large cluster `objects` come to 100 MB, so they are streamed, and encoded off the I/O
/// threads. `registry` is encoded into a buffer first, so that a slow reader cannot hold its locks.
pub(crate) async fn serve_metrics(
    port: u16,
    mut registry: Registry,
    summaries: Vec<Summary>,
    objects: Registry,
) -> Result<(), Error> {
    let (tasks, runtime) = (Gauge::<i64>::default(), Handle::current());
    registry.register("dovetail_tasks", "Asynchronous tasks that are alive", tasks.clone());
    let encode = Arc::new(move |reader| {
        tasks.set(runtime.metrics().num_alive_tasks() as i64);
        let mut chunks = Chunks { text: String::new(), reader, runtime: &runtime };
        prometheus_text::encode(&mut chunks.text, &registry)?;
        summaries.iter().try_for_each(|summary| summary.encode(&mut chunks.text, Instant::now()))?;
        prometheus_text::encode(&mut chunks, &objects)?;
        chunks.flush()
    });
    let scrape = async move || {
        let (reader, mut chunks) = mpsc::channel(4);
        let writing = tokio::task::spawn_blocking(move || encode(reader));
        // An error breaks the connection, so that Prometheus does not accept a partial scrape.
        let end = stream::once(async { writing.await.unwrap_or(Err(fmt::Error)).map(|()| String::new()) });
        let body = stream::poll_fn(move |context| chunks.poll_recv(context)).map(Ok).chain(end);
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], Body::from_stream(body))
    };
    serve("METRICS_PORT", port, Router::new().route("/metrics", get(scrape))).await
}

struct Chunks<'a> {
    text: String,
    reader: mpsc::Sender<String>,
    runtime: &'a Handle,
}

impl Chunks<'_> {
    const SIZE: usize = 1 << 17;
    const SEND_TIMEOUT: Duration = Duration::from_secs(30);

    fn flush(&mut self) -> fmt::Result {
        let text = std::mem::replace(&mut self.text, String::with_capacity(Self::SIZE));
        self.runtime.block_on(self.reader.send_timeout(text, Self::SEND_TIMEOUT)).map_err(|_| fmt::Error)
    }
}

impl fmt::Write for Chunks<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.text.len() + text.len() > Self::SIZE {
            self.flush()?;
        }
        self.text.write_str(text)
    }
}

async fn serve(setting: &'static str, port: u16, routes: Router) -> Result<(), Error> {
    // The first address accepts IPv4 too. The second is for hosts without IPv6.
    let addresses: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let listener = TcpListener::bind(&addresses[..]).await.map_err(|cause| Error::Listen { setting, port, cause })?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
