//! A snapshot of format version 1, which every release must open. `dovetail snapshot` saved it from the testbed.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::Fleet;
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

const SCRIPT: &str = "#!/bin/sh\nTOKEN=hunter2";

/// As its author keeps it.
fn ec2_class(user_data: Option<&str>) -> Value {
    let mut spec = json!({"role": "nodes", "amiSelectorTerms": [{"alias": "al2023@v20250101"}],
        "subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}]});
    spec.as_object_mut().unwrap().extend(user_data.map(|text| ("userData".to_owned(), json!(text))));
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "ec2"}, "spec": spec})
}

/// A snapshot with one node of that class, and its text.
fn saved_with(user_data: Option<&str>) -> (Workspace, String) {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    let class_ref = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "ec2"});
    fleet.get("NodePool", "default")["spec"]["template"]["spec"]["nodeClassRef"] = class_ref.clone();
    fleet.get("NodeClaim", "n0-claim")["spec"]["nodeClassRef"] = class_ref;
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "",
        "lastTransitionTime": "2020-01-01T00:00:00Z"});
    fleet.add("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2", ec2_class(user_data))["status"] =
        json!({"conditions": [ready]});
    let saved = fleet.snapshot(&[]);
    let text = std::fs::read_to_string(saved.path().join("in.yaml")).unwrap();
    (saved, text)
}

#[test]
fn a_preview_tells_whether_user_data_changes_and_the_snapshot_does_not_hold_it() {
    let versions = [None, Some(SCRIPT), Some("#!/bin/sh\nTOKEN=hunter3")];
    for held in &versions[..2] {
        let (saved, text) = saved_with(*held);
        assert!(!text.contains("hunter"), "{text}");
        for edited in versions {
            saved.write("class.json", &ec2_class(edited).to_string());
            let preview = &saved.json("plan --apply class.json")["preview"];
            let fields = if edited == *held { json!([]) } else { json!(["spec.userData"]) };
            assert_eq!(preview["changes"][0]["fields"], fields, "{held:?} to {edited:?}");
            assert_eq!(preview["wouldRoll"], edited != *held, "{held:?} to {edited:?}");
        }
    }
}

#[test]
fn a_class_keeps_the_snapshots_prices_until_it_changes() {
    let (saved, _) = saved_with(Some(SCRIPT));
    saved.write("same.json", &ec2_class(Some(SCRIPT)).to_string());
    let preview = saved.json("plan --apply same.json");
    assert_eq!((&preview["today"]["costPerHour"], &preview["afterwards"]["costPerHour"]), (&json!(0.12), &json!(0.12)));

    let variants = "[{name: same, apply: [same.json]}, \
                    {name: tagged, patches: [{kind: EC2NodeClass, name: ec2, spec: {tags: {a: b}}}]}]";
    let spec = format!("{{duration: 1h, files: [in.yaml], variants: {variants}}}");
    saved.write("s.yaml", &format!("apiVersion: dovetail.dev/v1alpha1\nkind: Scenario\nspec: {spec}"));
    let output = dovetail(&["simulate", "s.yaml", "-o", "json"]).current_dir(saved.path()).output().unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), &["has userData and this one has none"]);
    let runs = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"];
    assert_eq!(runs[0]["costByPool"], runs[1]["costByPool"]);
    assert!(runs[1]["costByPool"]["default"].as_f64().unwrap() > 0.1, "{runs}");
}

#[test]
fn a_snapshot_with_no_digest_opens_but_previews_no_class() {
    let (_, text) = saved_with(Some(SCRIPT));
    let earlier = holding(&regex::Regex::new(r#""dovetail.dev/user-data-hash":"\w+""#).unwrap().replace(&text, ""));
    earlier.write("class.json", &ec2_class(None).to_string());
    assert_eq!(earlier.json("plan")["today"]["nodes"], 1);
    assert_says(&earlier.error("plan --apply class.json"), &["EC2NodeClass ec2", "earlier release", "userData"]);
}

#[test]
fn limit_ranges_are_kept_and_a_reader_may_do_without_them() {
    let mut fleet = Fleet::new();
    let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    fleet.pod("web-0", "1500m", "default", "")["status"]["conditions"] = json!([verdict]);
    let template = json!({"spec": {"containers": [{"name": "main"}]}});
    fleet.add("apps/v1", "DaemonSet", "agent", json!({"spec": {"selector": {}, "template": template}}));
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "1"}}]);
    fleet.add("v1", "LimitRange", "floor", json!({"spec": {"limits": limits}}));
    for flags in [&[][..], &["--replace-names"]] {
        assert_eq!(fleet.snapshot(flags).json("plan")["newNodes"][0]["requests"]["cpu"], "2500m");
    }
    let plan: Value = serde_json::from_str(&fleet.live_text("plan -o json", &["limitranges"])).unwrap();
    assert_eq!(plan["newNodes"][0]["requests"]["cpu"], "1500m");
    assert_eq!(plan["warnings"], json!(["limitranges cannot be listed, so new pods get no default requests"]));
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
    terminal.shows_after(&["s", "End", "Enter"], "Its instance costs");
    terminal.shows_after(&["q", "Tab"], "default/shopgiant-");
    terminal.shows_after(&["Enter"], "shoppool");
    terminal.shows_after(&["q", "Tab", "Enter", "q"], "exit 0");
}
