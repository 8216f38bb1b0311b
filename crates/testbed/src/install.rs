//! Finds the programs that tests need, or installs them.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::home;

pub(crate) const KUBERNETES_VERSION: &str = "1.34";
const NAMES: [&str; 5] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];

/// Where etcd and the Kubernetes programs are.
#[derive(Debug, Clone)]
pub struct Binaries {
    /// `None` when they are all on `PATH`.
    directory: Option<PathBuf>,
}

impl Binaries {
    /// Takes the programs from `PATH` if all are there, and otherwise installs conda-forge's under `target/`, once.
    pub fn find_or_install() -> Result<Self> {
        if NAMES.into_iter().all(is_on_path) {
            return Ok(Self { directory: None });
        }
        ensure!(
            is_on_path("micromamba"),
            "the testbed needs a control plane. Install micromamba (https://mamba.readthedocs.io) and it will fetch \
             one, or put these on PATH, from Kubernetes {KUBERNETES_VERSION}: {}",
            NAMES.join(", ")
        );
        let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"));
        let prefix = conda_forge(&format!("kubernetes-{KUBERNETES_VERSION}"), &[&server, &client, "etcd"])?;
        Ok(Self { directory: Some(prefix.join("bin")) })
    }

    /// What to execute to run the program of this name.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.as_ref().map_or_else(|| name.into(), |directory| directory.join(name))
    }
}

pub(crate) fn is_on_path(name: &str) -> bool {
    std::env::var_os("PATH").is_some_and(|path| std::env::split_paths(&path).any(|entry| entry.join(name).is_file()))
}

/// Installs conda-forge's packages under `target/`, once for each `name`, and returns their prefix.
pub fn conda_forge(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = home::root()?.join(name);
    let lock = File::create(prefix.with_added_extension("lock"))?;
    lock.lock().with_context(|| format!("cannot lock {}", prefix.display()))?;
    let (finished, wanted) = (prefix.join("installed"), packages.join(" "));
    if fs::read_to_string(&finished).is_ok_and(|installed| installed == wanted) {
        return Ok(prefix);
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix).context("cannot remove an unfinished installation")?;
    }
    eprintln!("Installing {wanted} in {}", prefix.display());
    let output = Command::new("micromamba")
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .args(packages)
        .output()
        .with_context(|| format!("cannot run micromamba (https://mamba.readthedocs.io), to install {wanted}"))?;
    ensure!(output.status.success(), "micromamba failed:\n{}", String::from_utf8_lossy(&output.stderr));
    fs::write(finished, wanted)?;
    Ok(prefix)
}
