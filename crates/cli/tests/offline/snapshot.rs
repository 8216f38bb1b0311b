//! A snapshot of format version 1, which every release must open. `dovetail snapshot` saved it from the testbed.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Workspace, assert_says, deployment, dovetail};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/offline/snapshot-v1.json");
const SAVED: &str = include_str!("snapshot-v1.json");

fn holding(text: &str) -> Workspace {
    let workspace = Workspace::new(&[]);
    workspace.write("in.yaml", text);
    workspace
}

#[test]
fn it_is_planned_with_its_own_prices() {
    let plan = holding(SAVED).json("plan");
    assert_eq!(plan["unplaced"][0]["pods"].as_array().map(Vec::len), Some(1), "{plan}");
    assert!(plan["removedNodes"].as_array().is_some_and(|removed| !removed.is_empty()), "{plan}");
    let free = regex::Regex::new(r#""price":[0-9.e-]+"#).unwrap().replace_all(SAVED, r#""price":1.0"#);
    assert_says(&holding(&free).text("top"), &["Cost $3.00/h", "Pending pods 1"]);
}

#[test]
fn other_files_add_to_it() {
    let workspace = Workspace::new(&[&deployment("new", 3, "60", "nodeSelector: {karpenter.sh/nodepool: shoppool},")]);
    assert_says(&workspace.text(&format!("explain pod new-0 -f {FILE}")), &["shoppool"]);
}

#[test]
fn a_scenario_starts_from_its_nodes() {
    let folder = TempDir::new().unwrap();
    let scenario = folder.path().join("s.yaml");
    let spec = format!("{{duration: 1h, files: [{FILE:?}]}}");
    std::fs::write(&scenario, format!("{{apiVersion: dovetail.dev/v1alpha1, kind: Scenario, spec: {spec}}}")).unwrap();
    let output = dovetail(&["simulate", "-o", "json"]).arg(&scenario).output().unwrap();
    let run = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"][0];
    let count = |field: &str| run["nodes"][field].as_u64().unwrap();
    assert_eq!(3 + count("launched") - count("removed"), count("atEnd"));
    assert!(count("removed") > 0 && run["evictionsByReason"]["replaced"].is_null(), "{run}");

    std::fs::write(folder.path().join("web.yaml"), deployment("shopweb", 3, "2", "")).unwrap();
    let text =
        std::fs::read_to_string(&scenario).unwrap().replace("files:", "timeline: [{at: 1m, apply: web.yaml}], files:");
    std::fs::write(&scenario, text).unwrap();
    let refusal = dovetail(&["simulate"]).arg(&scenario).output().unwrap().stderr;
    assert_says(&String::from_utf8_lossy(&refusal), &["web.yaml:1:", "its pods are from a cluster"]);
}

#[test]
fn a_later_version_is_refused() {
    let later = SAVED.replace(r#""formatVersion":1"#, r#""formatVersion":2"#);
    assert_says(&holding(&later).error("plan"), &["in.yaml:2:", "this release reads version 1, not 2"]);
}

/// A tmux server for one test, with one window.
struct Terminal(TempDir);

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> String {
        let output = Command::new("tmux").args(["-u", "-S"]).arg(self.0.path().join("socket")).args(arguments).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn shows_after(&self, keys: &[&str], text: &str) {
        self.tmux(&[&["send-keys"], keys].concat());
        let screen = || self.tmux(&["capture-pane", "-p"]);
        let mut tries = (0..300).inspect(|_| sleep(Duration::from_millis(100)));
        assert!(tries.any(|_| screen().contains(text)), "{text:?} is not in:\n{}", screen());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn top_explains_its_rows_at_80_by_24() {
    let terminal = Terminal(TempDir::new().unwrap());
    let top = [env!("CARGO_BIN_EXE_dovetail"), "top", "-f", FILE];
    let then_wait = ["sh", "-c", r#""$@"; echo "exit $?"; read -r _"#, "sh"];
    terminal.tmux(&[&["new-session", "-d", "-x", "80", "-y", "24"], &then_wait[..], &top].concat());
    terminal.shows_after(&[], "Saving open $");
    terminal.shows_after(&["s", "End", "Enter"], "Keeping it costs");
    terminal.shows_after(&["q", "Tab"], "default/shopgiant-");
    terminal.shows_after(&["Enter"], "shoppool");
    terminal.shows_after(&["q", "Tab", "Enter", "q"], "exit 0");
}
