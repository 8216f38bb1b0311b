//! `/healthz`, `/readyz` and `/metrics`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::Error;
use crate::decider::Phase;
use crate::report::Summary;

/// A replica is ready once it has read the whole cluster. It stays so, since losing the API server is no reason to
/// take the metrics out of their Service.
pub(crate) async fn serve_probes(port: u16, phase: watch::Receiver<Phase>) -> Result<(), Error> {
    let readiness = move || {
        std::future::ready(match *phase.borrow() {
            Phase::Warm | Phase::Started => (StatusCode::OK, "ok"),
            Phase::Reading => (StatusCode::SERVICE_UNAVAILABLE, "still reading the cluster"),
        })
    };
    serve("HEALTH_PROBE_PORT", port, Router::new().route("/healthz", get("ok")).route("/readyz", get(readiness))).await
}

/// A large cluster takes a while to write out, so that is kept off the threads that do the I/O.
pub(crate) async fn serve_metrics(port: u16, mut registry: Registry, summaries: Vec<Summary>) -> Result<(), Error> {
    let (tasks, runtime) = (Gauge::<i64>::default(), tokio::runtime::Handle::current().metrics());
    registry.register("dovetail_tasks", "Asynchronous tasks that are alive", tasks.clone());
    let encode = Arc::new(move || {
        tasks.set(runtime.num_alive_tasks() as i64);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        summaries.iter().try_for_each(|summary| summary.encode(&mut text, Instant::now())).map(|()| text)
    });
    let scrape = async move || match tokio::task::spawn_blocking(move || encode()).await {
        Ok(Ok(text)) => Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    serve("METRICS_PORT", port, Router::new().route("/metrics", get(scrape))).await
}

async fn serve(setting: &'static str, port: u16, routes: Router) -> Result<(), Error> {
    // The first takes IPv4 as well; the second is for hosts without IPv6.
    let addresses: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let listener = TcpListener::bind(&addresses[..]).await.map_err(|cause| Error::Listen { setting, port, cause })?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
