//! The testbed's files, under `target/testbed`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

const KEEP_LOGS_FOR: Duration = Duration::from_secs(6 * 60 * 60);

pub(crate) fn root() -> Result<PathBuf> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let root = workspace.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())).join("testbed");
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    Ok(root.canonicalize()?)
}

/// One run's directory. Its logs outlive the run, because a destructor cannot tell whether the test returned an error.
pub(crate) struct RunDirectory {
    path: PathBuf,
    _in_use: File,
}

impl RunDirectory {
    /// The directory is named after the current thread, which in a test is the test's name.
    pub(crate) fn create() -> Result<Self> {
        let runs = root()?.join("runs");
        fs::create_dir_all(&runs)?;
        for run in fs::read_dir(&runs)?.flatten().filter(|run| is_abandoned(&run.path())) {
            // Another process may be removing it too.
            fs::remove_dir_all(run.path()).ok();
        }
        let name = std::thread::current().name().unwrap_or("run").replace("::", ".");
        let path = tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(runs)?.keep();
        let in_use = File::create(path.join("lock"))?;
        in_use.lock()?;
        Ok(Self { path, _in_use: in_use })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunDirectory {
    fn drop(&mut self) {
        for bulky in ["etcd", "kubectl-cache"] {
            fs::remove_dir_all(self.path.join(bulky)).ok();
        }
    }
}

fn is_abandoned(run: &Path) -> bool {
    let Ok(lock) = File::open(run.join("lock")) else { return false };
    let age = lock.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    age > Some(KEEP_LOGS_FOR) && lock.try_lock().is_ok()
}
