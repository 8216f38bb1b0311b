//! Helm, and Dovetail's chart.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::process::REDIRECTING_VARIABLES;
use crate::{Testbed, Tool, directories};

/// The chart's directory.
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/dovetail");
/// Where every release goes.
pub const NAMESPACE: &str = "kube-system";

/// Helm 3 patches objects on the client, and Helm 4 applies them on the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Three,
    Four,
}

/// conda-forge's Helm, with none of the developer's settings.
pub struct Helm {
    executable: PathBuf,
    home: TempDir,
    kubeconfig: Option<PathBuf>,
}

impl Helm {
    /// A Helm for the commands that need no cluster.
    pub async fn offline(version: Version) -> Result<Self> {
        let tool = match version {
            Version::Three => Tool::Helm3,
            Version::Four => Tool::Helm4,
        };
        let executable = tokio::task::spawn_blocking(move || tool.install()).await??.join("bin/helm");
        Ok(Self { executable, home: TempDir::new_in(directories::root()?)?, kubeconfig: None })
    }

    /// A Helm with an administrator's rights in this cluster.
    pub async fn on(testbed: &Testbed, version: Version) -> Result<Self> {
        Ok(Self { kubeconfig: Some(testbed.kubeconfig().to_owned()), ..Self::offline(version).await? })
    }

    /// Runs Helm and returns its output. An error carries both of its streams.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new(&self.executable);
        let settings =
            std::env::vars_os().map(|(name, _)| name).filter(|name| name.to_string_lossy().starts_with("HELM_"));
        for name in settings.chain(REDIRECTING_VARIABLES.map(Into::into)) {
            command.env_remove(name);
        }
        let output = command
            .envs(
                ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"]
                    .map(|name| (name, self.home.path())),
            )
            .env("KUBECONFIG", self.kubeconfig.as_deref().unwrap_or(Path::new("/dev/null")))
            .env("HELM_NAMESPACE", NAMESPACE)
            .args(args)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .context("cannot run Helm")?;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "helm {}: {stdout}{stderr}", args.join(" "));
        Ok(stdout)
    }

    /// Runs a command that takes a chart, such as `["upgrade", "dovetail"]`, with ours and these values.
    pub async fn with_chart(&self, args: &[&str], values: &Value) -> Result<String> {
        let mut file = NamedTempFile::new_in(self.home.path())?;
        write!(file, "{values}")?;
        self.run(&[args, &[CHART, "--values", &file.path().to_string_lossy()]].concat()).await
    }

    /// The objects of a release, its hooks among them.
    pub async fn render(&self, release: &str, values: &Value) -> Result<Vec<Value>> {
        objects(&self.with_chart(&["template", release], values).await?)
    }
}

/// The objects in a stream of YAML documents.
pub fn objects(manifests: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(manifests)?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

/// The keys that the chart called unknown, in the output of `helm template` or in a release's notes.
pub fn unknown_keys(output: &str) -> Vec<&str> {
    let warnings = output.lines().filter_map(|line| line.split_once("WARNING: \""));
    warnings.filter_map(|(_, warning)| Some(warning.split_once("\" is not a value")?.0)).collect()
}
