//! `dovetail completions`

use std::io::Write;

use anyhow::Result;
use clap_complete::Shell;

/// Print a script that makes a shell complete Dovetail's commands and flags
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  source <(dovetail completions bash)
  dovetail completions zsh > \"${fpath[1]}/_dovetail\"
  dovetail completions fish > ~/.config/fish/completions/dovetail.fish")]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(args: Args, mut command: clap::Command) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "dovetail", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
