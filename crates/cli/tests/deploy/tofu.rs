//! OpenTofu, with providers from a local mirror and none of the developer's settings.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use dovetail_testbed::aws::AwsMock;
use dovetail_testbed::{Tool, stdout_of};
use serde_json::{Value, json};
use tempfile::TempDir;

/// An empty root module, in a temporary directory.
pub(crate) struct Tofu {
    executable: PathBuf,
    home: TempDir,
    env: Vec<(&'static str, String)>,
}

impl Tofu {
    pub(crate) fn new() -> Result<Self> {
        let (prefix, home) = (Tool::OpenTofu.install()?, TempDir::new()?);
        let mirror = home.path().join("mirror");
        // conda-forge files providers under Terraform's registry, and OpenTofu seeks them under its own.
        link_providers(&prefix.join("plugins/registry.terraform.io"), &mirror.join("registry.opentofu.org"))?;
        let settings = format!("provider_installation {{\n  filesystem_mirror {{ path = {} }}\n}}\n", json!(mirror));
        fs::write(home.path().join(".tofurc"), settings)?;
        fs::create_dir(home.path().join("root"))?;
        Ok(Self { executable: prefix.join("bin/tofu"), home, env: Vec::new() })
    }

    pub(crate) fn against(mut self, aws: &AwsMock) -> Self {
        self.env.extend(aws.env().map(|(name, value)| (name, value.to_owned())));
        self
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.home.path().join("root")
    }

    pub(crate) fn write(&self, name: &str, content: &Value) -> Result<()> {
        Ok(fs::write(self.root().join(name), content.to_string())?)
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(args).current_dir(self.root()).env_clear().envs(self.env.iter().cloned());
        command.env("HOME", self.home.path()).env("TF_INPUT", "false").env("TF_CLI_ARGS", "-no-color");
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Result<String> {
        stdout_of(&mut self.command(args))
    }
}

/// Of `NAMESPACE/NAME/VERSION/PLATFORM`, only the last may be a link.
fn link_providers(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot list {}", from.display()))? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        match fs::read_dir(&source)?.flatten().any(|inside| inside.path().is_file()) {
            true => std::os::unix::fs::symlink(source, target)?,
            false => link_providers(&source, &target)?,
        }
    }
    Ok(())
}
