use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dovetail_testbed::{Components, PATIENCE, Testbed};

/// Every server, and every server's watchdog, has the run's directory among its arguments.
fn processes_of(directory: &Path) -> Result<Vec<String>> {
    // A process may end between the listing and the reading.
    let entries = std::fs::read_dir("/proc")?.flatten();
    let processes = entries.filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok());
    let command_lines = processes.filter_map(|entry| std::fs::read_to_string(entry.path().join("cmdline")).ok());
    let directory = directory.display().to_string();
    Ok(command_lines.filter(|line| line.contains(&directory)).map(|line| line.replace('\0', " ")).collect())
}

fn ensure_all_end(directory: &Path) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while let [survivor, ..] = &processes_of(directory)?[..] {
        ensure!(Instant::now() < deadline, "left behind: {survivor}");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn ensure_nothing_survives(signal: &str) -> Result<()> {
    let mut owner = Command::new(env!("CARGO_BIN_EXE_testbed")).arg("up").stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(owner.stdout.take().context("no output")?).lines().map_while(Result::ok);
    let kubeconfig = lines.find_map(|line| Some(line.split_once("KUBECONFIG=")?.1.to_owned()));
    let kubeconfig = kubeconfig.context("the testbed did not start")?;
    let directory = Path::new(&kubeconfig).parent().context("no directory")?;
    let before = processes_of(directory)?;

    Command::new("sh").args(["-c", &format!("kill -s {signal} {}", owner.id())]).status()?;
    owner.wait()?;
    assert!(before.len() >= 4, "{before:?}");
    ensure_all_end(directory)?;
    Ok(std::fs::remove_dir_all(directory)?)
}

#[test]
fn nothing_survives_ctrl_c() -> Result<()> {
    ensure_nothing_survives("INT")
}

#[test]
fn nothing_survives_kill_9() -> Result<()> {
    ensure_nothing_survives("KILL")
}

#[tokio::test]
async fn a_panic_leaves_only_logs() -> Result<()> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    let directory = testbed.directory().to_owned();
    assert!(processes_of(&directory)?.len() >= 2);
    let failing_test = std::thread::spawn(move || {
        let _held = testbed;
        panic!("as a failing test does");
    });
    assert!(failing_test.join().is_err());
    ensure_all_end(&directory)?;
    assert!(directory.join("kube-apiserver.log").exists());
    assert!(!directory.join("etcd").exists());
    Ok(())
}

#[test]
fn without_micromamba_it_says_what_to_install() -> Result<()> {
    let empty = tempfile::tempdir()?;
    let mut install = Command::new(env!("CARGO_BIN_EXE_testbed"));
    let output = install.arg("install").env("PATH", empty.path()).env("CARGO_TARGET_DIR", empty.path()).output()?;
    let message = String::from_utf8(output.stderr)?;
    assert!(!output.status.success());
    assert!(message.contains("Install micromamba") && message.contains("kube-apiserver"), "{message}");
    Ok(())
}
