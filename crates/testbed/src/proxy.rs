//! A TCP proxy for the API server, which a test can cut.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// A proxy on loopback. Dropping it closes its connections.
pub struct Proxy {
    kubeconfig: PathBuf,
    is_cut: watch::Sender<bool>,
    relay: JoinHandle<()>,
}

impl Proxy {
    /// Starts a proxy for the API server of one of the testbed's kubeconfigs. Its own kubeconfig has the same rights.
    pub async fn to(kubeconfig: &Path) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let mut config: Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let target = server.as_str().and_then(|url| url.strip_prefix("https://")).context("no server")?.to_owned();
        *server = format!("https://{address}").into();
        let kubeconfig = kubeconfig.with_added_extension(address.port().to_string());
        crate::credentials::write_secret(&kubeconfig, &config.to_string())?;

        let (is_cut, state) = watch::channel(false);
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, target.clone(), state.clone()));
            }
        });
        Ok(Self { kubeconfig, is_cut, relay })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// As in a network partition, nothing is refused and nothing is answered.
    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.relay.abort();
    }
}

async fn forward(mut client: TcpStream, target: String, mut is_cut: watch::Receiver<bool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    for stream in [&client, &server] {
        stream.set_nodelay(true)?;
    }
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
        result = copy_bidirectional(&mut client, &mut server) => return result.map(drop),
    }
    std::future::pending().await
}
