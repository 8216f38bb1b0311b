//! Finds the control plane's programs, or installs them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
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
        let prefix = home::root()?.join(format!("kubernetes-{KUBERNETES_VERSION}"));
        let lock = File::create(prefix.with_added_extension("lock"))?;
        lock.lock().context("cannot lock the control plane's directory")?;
        let finished = prefix.join("installed");
        if !finished.exists() {
            install(&prefix)?;
            fs::write(finished, "")?;
        }
        Ok(Self { directory: Some(prefix.join("bin")) })
    }

    /// What to execute to run the program of this name.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.as_ref().map_or_else(|| name.into(), |directory| directory.join(name))
    }
}

fn is_on_path(name: &str) -> bool {
    std::env::var_os("PATH").is_some_and(|path| std::env::split_paths(&path).any(|entry| entry.join(name).is_file()))
}

fn install(prefix: &Path) -> Result<()> {
    ensure!(
        is_on_path("micromamba"),
        "the testbed needs a control plane. Install micromamba (https://mamba.readthedocs.io) and it will fetch one, \
         or put these on PATH, from Kubernetes {KUBERNETES_VERSION}: {}",
        NAMES.join(", ")
    );
    if prefix.exists() {
        fs::remove_dir_all(prefix).context("cannot remove an unfinished installation")?;
    }
    eprintln!("Installing etcd and Kubernetes {KUBERNETES_VERSION} in {}", prefix.display());
    let output = Command::new("micromamba")
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(["kubernetes-server", "kubernetes-client"].map(|package| format!("{package}={KUBERNETES_VERSION}")))
        .arg("etcd")
        .output()
        .context("cannot run micromamba")?;
    ensure!(output.status.success(), "micromamba failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
