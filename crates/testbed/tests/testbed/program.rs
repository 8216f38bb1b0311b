use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use dovetail_testbed::{Components, Testbed};

/// etcd stands in for a controller: it serves `/metrics` on a port of our choice, and stops on SIGTERM.
const SERVER: &str = r#"
echo "started with $GREETING and $KUBECONFIG"
exec "$0" --data-dir="$1" --listen-peer-urls="http://127.0.0.1:$HEALTH_PROBE_PORT" \
    --listen-client-urls="http://127.0.0.1:$METRICS_PORT" --advertise-client-urls="http://127.0.0.1:$METRICS_PORT"
"#;

#[tokio::test]
async fn a_program_is_configured_observed_and_signalled() -> Result<()> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    let data = tempfile::tempdir()?;
    let server = testbed.program("sh").args(["-c", SERVER]).args([&testbed.binaries().path("etcd"), data.path()]);
    let mut server = server.env("GREETING", "hello").spawn()?;
    let has_metrics = async || Ok(server.metrics().await?.contains("etcd_server_has_leader 1"));
    testbed.wait_for("metrics", dovetail_testbed::PATIENCE, has_metrics).await?;
    assert!(server.log()?.contains(&format!("started with hello and {}", testbed.kubeconfig().display())));
    assert_eq!(server.terminate().await?.signal(), Some(15));
    assert!(server.ensure_running().is_err());

    let Err(failure) = testbed.program("sh").args(["-c", "echo no such flag; exit 2"]).start().await else {
        panic!("a program that exits was called ready");
    };
    let failure = failure.to_string();
    assert!(failure.contains("exit status: 2") && failure.contains("no such flag"), "{failure}");
    Ok(())
}

#[tokio::test]
async fn a_program_is_awaited_killed_and_restarted() -> Result<()> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    // The proxy is ready only if it finds the API server through `KUBECONFIG`.
    let proxy = testbed.program("sh").args(["-c", r#"exec "$0" proxy --port="$HEALTH_PROBE_PORT""#]);
    let mut proxy = proxy.args([testbed.binaries().path("kubectl")]).start().await?;
    assert_eq!(proxy.probe("/healthz").await?, "ok");
    proxy.kill();
    assert!(proxy.probe("/healthz").await.is_err());
    proxy.restart().await?;
    assert_eq!(proxy.probe("/healthz").await?, "ok");
    assert_eq!(proxy.log()?.matches("Starting to serve").count(), 2);
    Ok(())
}
