//! The program under test.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::Result;

use crate::aws::AwsMock;
use crate::port::Port;
use crate::process::{self, Process, ProcessSpec};

/// A controller that is about to start. See [`Testbed::program`](crate::Testbed::program).
#[must_use]
pub struct ProgramBuilder(ProcessSpec);

impl ProgramBuilder {
    /// Prepares a controller for any API server, even one that is not a testbed's.
    pub fn new(executable: PathBuf, kubeconfig: &Path, log: PathBuf) -> Self {
        Self(ProcessSpec { executable, args: Vec::new(), env: Vec::new(), log })
            .env("KUBECONFIG", kubeconfig)
            .env("DISABLE_LEADER_ELECTION", "true")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_ACCESS_KEY_ID", "testbed")
            .env("AWS_SECRET_ACCESS_KEY", "testbed")
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, overriding the testbed's own value if it has one.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.0.env.push((name.into(), value.into()));
        self
    }

    /// Sends the program's calls to AWS to this mock.
    pub fn aws(self, mock: &AwsMock) -> Self {
        mock.env().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Starts the program and waits until it answers `/readyz`.
    pub async fn start(self) -> Result<Program> {
        let mut program = self.spawn()?;
        program.wait_until_ready().await?;
        Ok(program)
    }

    /// Runs the program to its end, and returns its exit code and all that it printed.
    pub async fn run(self) -> Result<(i32, String)> {
        let mut program = self.spawn()?;
        Ok((program.wait_for_exit().await?.code().unwrap_or(-1), program.log()?))
    }

    /// Starts the program without waiting for it.
    pub fn spawn(mut self) -> Result<Program> {
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [metrics, health, unserved] = &ports;
        let addresses = [
            ("METRICS_PORT", metrics.number.to_string()),
            ("HEALTH_PROBE_PORT", health.number.to_string()),
            // Unless the test names a mock, calls to AWS go nowhere.
            ("AWS_ENDPOINT_URL", unserved.url("http")),
        ];
        self.0.env.splice(..0, addresses.map(|(name, value)| (name.into(), value.into())));
        let (metrics, health) = (http_client(metrics)?, http_client(health)?);
        Ok(Program { process: Process::spawn(self.0)?, metrics, health, ports })
    }
}

/// A running controller. Dropping this value kills it.
pub struct Program {
    process: Process,
    metrics: kube::Client,
    health: kube::Client,
    ports: [Port; 3],
}

impl Program {
    /// The ID of the process.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.process.terminate().await
    }

    /// Sends a signal such as `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) -> Result<()> {
        self.process.signal(name)
    }

    pub async fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        self.process.wait_for_exit().await
    }

    /// Kills the program if it still runs, starts it again with the same ports and log, and waits until it is ready.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.respawn()?;
        self.wait_until_ready().await
    }

    pub async fn wait_until_ready(&mut self) -> Result<()> {
        self.process.wait_until_ready(&self.health).await
    }

    /// Fails, with the end of the log, if the program has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        self.process.ensure_running()
    }

    /// All that the program has written to either stream, over all its restarts.
    pub fn log(&self) -> Result<String> {
        self.process.log()
    }

    pub fn log_path(&self) -> &Path {
        self.process.log_path()
    }

    pub fn metrics_port(&self) -> u16 {
        self.ports[0].number
    }

    /// The text of `/metrics`.
    pub async fn metrics(&self) -> Result<String> {
        process::get(&self.metrics, "/metrics").await
    }

    /// The sum over the series of this name that have `label`, such as `nodepool="a"`. With no series it is 0.
    pub async fn metric(&self, name: &str, label: &str) -> Result<f64> {
        let scrape = self.metrics().await?;
        let samples = scrape.lines().filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(series, _)| series.split('{').next() == Some(name) && series.contains(label));
        matching.map(|(_, value)| Ok(value.parse::<f64>()?)).sum()
    }

    /// The answer to a health probe such as `/healthz`. Fails unless the status is a success.
    pub async fn probe(&self, path: &str) -> Result<String> {
        process::get(&self.health, path).await
    }
}

fn http_client(port: &Port) -> Result<kube::Client> {
    let mut config = kube::Config::new(port.url("http").parse()?);
    config.default_retry = false;
    config.root_cert = Some(Vec::new());
    Ok(config.try_into()?)
}
