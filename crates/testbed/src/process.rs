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

/// Becomes the program, after forking a watchdog that reads signal names from a pipe. The kernel closes that pipe
/// however we die, `kill -9` included, and the watchdog then kills its process group: the program and itself.
const LEASH: &str = r#"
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
pub(crate) struct Recipe {
    pub(crate) executable: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    /// Both output streams are appended to this file.
    pub(crate) log: PathBuf,
}

pub(crate) struct Process {
    recipe: Recipe,
    child: Child,
    leash: Option<ChildStdin>,
}

impl Process {
    pub(crate) fn spawn(recipe: Recipe) -> Result<Self> {
        let log = File::options().create(true).append(true).open(&recipe.log)?;
        let mut command = Command::new("/bin/sh");
        for name in REDIRECTING_VARIABLES {
            command.env_remove(name);
        }
        let mut child = command
            .args(["-c", LEASH, "testbed"])
            .arg(&recipe.executable)
            .args(&recipe.args)
            .envs(recipe.env.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", recipe.executable.display()))?;
        Ok(Self { recipe, leash: child.stdin.take(), child })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub(crate) fn kill(&mut self) {
        // Either call fails only if the process is gone already.
        self.child.kill().ok();
        self.child.wait().ok();
        self.leash = None;
    }

    pub(crate) fn respawn(&mut self) -> Result<()> {
        self.kill();
        *self = Self::spawn(self.recipe.clone())?;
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
        Ok(writeln!(self.leash.as_mut().context("the process was killed")?, "{name}")?)
    }

    pub(crate) async fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            ensure!(Instant::now() < deadline, "{}", self.complaint("did not exit"));
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{}", self.complaint(&format!("has ended ({status})"))),
            None => Ok(()),
        }
    }

    /// Waits until the process answers `/readyz` through `client`, and gives up at once if it exits.
    pub(crate) async fn wait_until_ready(&mut self, client: &kube::Client) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let Err(error) = get(client, "/readyz").await else { return Ok(()) };
            self.ensure_running()?;
            ensure!(Instant::now() < deadline, "{}", self.complaint(&format!("did not become ready ({error})")));
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) fn log_path(&self) -> &Path {
        &self.recipe.log
    }

    pub(crate) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.log_path())?).into_owned())
    }

    fn complaint(&self, what: &str) -> String {
        let log = self.log().unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(15)..].join("\n");
        format!("{} {what}. The end of {}:\n{tail}", self.recipe.executable.display(), self.log_path().display())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The body of a successful answer.
pub(crate) async fn get(client: &kube::Client, path: &str) -> Result<String> {
    let request = client.request_text(http::Request::get(path).body(Vec::new())?);
    Ok(tokio::time::timeout(PATIENCE, request).await.with_context(|| format!("no answer to GET {path}"))??)
}
