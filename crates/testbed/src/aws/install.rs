//! Installs moto.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::home;

/// The directory of the package `aws_mock`.
pub(super) const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

/// The interpreter of a virtual environment under `target/` that has moto. It is made anew when the requirements change.
pub(super) fn python() -> Result<PathBuf> {
    let requirements = PathBuf::from(SOURCES).join("requirements.txt");
    let venv = home::root()?.join("moto");
    let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
    let lock = File::create(venv.with_added_extension("lock"))?;
    lock.lock().context("cannot lock moto's directory")?;
    if fs::read(&installed).ok() != Some(fs::read(&requirements)?) {
        eprintln!("Installing moto in {}", venv.display());
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv))
            .context("the mock of AWS needs Python 3.11 or later, with its venv module")?;
        // Few of the modules are ever imported, and compiling them all would double the time.
        run(Command::new(&python).args(["-m", "pip", "install", "--no-compile", "--requirement"]).arg(&requirements))?;
        fs::copy(requirements, installed)?;
    }
    Ok(python)
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
