//! Child processes that cannot outlive us.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::{PATIENCE, POLL};

/// A script that forks a watchdog and then executes the program. The watchdog reads signal names from a pipe. The kernel
/// closes that pipe however we die, `kill -9` included, and the watchdog then kills the program and itself.
const WATCHDOG: &str = r#"
exec 3<&0 </dev/null
(while read -r signal <&3; do kill -s "$signal" $$; done; kill -s KILL 0) &
exec "$@" 3<&-
"#;

/// Settings of the developer's shell that would send a child's requests somewhere other than the testbed.
pub(crate) const REDIRECTING_VARIABLES: [&str; 7] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "KUBERNETES_SERVICE_HOST",
    "AWS_PROFILE",
    "AWS_SESSION_TOKEN",
];

/// How to start a process, as often as needed.
#[derive(Clone)]
pub(crate) struct ProcessSpec {
    pub(crate) executable: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    /// Both output streams are appended to this file.
    pub(crate) log: PathBuf,
}

pub(crate) struct Process {
    spec: ProcessSpec,
    child: Child,
    watchdog_pipe: Option<ChildStdin>,
}

impl Process {
    pub(crate) fn spawn(spec: ProcessSpec) -> Result<Self> {
        let log = File::options().create(true).append(true).open(&spec.log)?;
        let mut command = Command::new("/bin/sh");
        for name in REDIRECTING_VARIABLES {
            command.env_remove(name);
        }
        let mut child = command
            .args(["-c", WATCHDOG, "testbed"])
            .arg(&spec.executable)
            .args(&spec.args)
            .envs(spec.env.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", spec.executable.display()))?;
        Ok(Self { spec, watchdog_pipe: child.stdin.take(), child })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub(crate) fn kill(&mut self) {
        // Either call fails only if the process is gone already.
        self.child.kill().ok();
        self.child.wait().ok();
        self.watchdog_pipe = None;
    }

    pub(crate) fn respawn(&mut self) -> Result<()> {
        self.kill();
        *self = Self::spawn(self.spec.clone())?;
        Ok(())
    }

    /// Sends SIGTERM, and waits for the process to exit.
    pub(crate) async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal("TERM")?;
        self.wait_for_exit().await
    }

    /// `name` is as `kill -s` takes it.
    pub(crate) fn signal(&mut self, name: &str) -> Result<()> {
        self.ensure_running()?;
        Ok(writeln!(self.watchdog_pipe.as_mut().context("the process was killed")?, "{name}")?)
    }

    pub(crate) async fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            ensure!(Instant::now() < deadline, "{}", self.with_log_tail("did not exit"));
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{}", self.with_log_tail(&format!("has ended ({status})"))),
            None => Ok(()),
        }
    }

    /// Waits until the process answers `/readyz` through `client`, and gives up at once if it exits.
    pub(crate) async fn wait_until_ready(&mut self, client: &kube::Client) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let Err(error) = get(client, "/readyz").await else { return Ok(()) };
            self.ensure_running()?;
            ensure!(Instant::now() < deadline, "{}", self.with_log_tail(&format!("did not become ready ({error})")));
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) fn log_path(&self) -> &Path {
        &self.spec.log
    }

    pub(crate) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.log_path())?).into_owned())
    }

    fn with_log_tail(&self, what: &str) -> String {
        let log = self.log().unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(15)..].join("\n");
        format!("{} {what}. The end of {}:\n{tail}", self.spec.executable.display(), self.log_path().display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command to its end, and returns its standard output. If the command fails, the error has both streams.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let args: Vec<_> = command.get_args().collect();
    ensure!(output.status.success(), "{:?} {args:?}: {}\n{stdout}{stderr}", command.get_program(), output.status);
    Ok(stdout)
}

/// The body of a successful answer.
pub(crate) async fn get(client: &kube::Client, path: &str) -> Result<String> {
    let request = client.request_text(http::Request::get(path).body(Vec::new())?);
    Ok(tokio::time::timeout(PATIENCE, request).await.with_context(|| format!("no answer to GET {path}"))??)
}
