//! Every form of a file gives what the clean file gives.

use dovetail_manifest::{self as manifest, Error};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use crate::read;

const POD: &str =
    "apiVersion: v1\nkind: Pod\nmetadata:\n  name: café\n  annotations:\n    note: |\n      a \"[\n      b\n";

fn pod() -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "café", "annotations": {"note": "a \"[\nb\n"}}})
}

fn data(yaml: &str) -> Value {
    read(format!("apiVersion: v1\nkind: Other\ndata:\n{yaml}\n")).unwrap()[0]["data"].clone()
}

fn places(text: &str) -> Vec<String> {
    let mut places = Vec::new();
    let outcome = manifest::read_str("in", text, |document| {
        places.push(format!("{} {} {document}", document.source, document.api_version));
        Ok::<_, Error>(())
    });
    outcome.map(|()| places).unwrap()
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    for text in [POD.to_owned(), format!("{:#}", pod())] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
        for bytes in [text.into_bytes(), windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert_eq!(read(bytes).unwrap(), [pod()]);
        }
    }
    assert_eq!(read([b"# caf\xe9\n", POD.as_bytes()].concat()).unwrap(), [pod()]);
}

#[test]
fn documents_and_lists_are_flattened() {
    let json = pod();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [json, json]});
    for text in [
        format!("---\n# empty\n---\n{POD}---\n---\n{POD}...\n"),
        format!("\u{feff}{POD}---\n\u{feff}{POD}"),
        format!("{json}{json:#}\n"),
        format!("{json}\n---\n{json}\n"),
        format!("{list:#}"),
        format!("# as YAML\n{list}"),
        format!("apiVersion: v1\nitems:\n- &pod {json}\n- *pod\nkind: List\n"),
        format!("apiVersion: v1\nitems: &all\n- {json}\n- {json}\nkind: List\n"),
        json!({"kind": "List", "items": [list]}).to_string(),
    ] {
        assert_eq!(read(&text).unwrap(), [pod(), pod()], "{text}");
    }
    for text in ["", "# nothing\n", "kind: List\nitems:\n", r#"{"kind": "List", "items": null}"#, r#"{"items": []}"#] {
        assert_eq!(read(text).unwrap(), [] as [Value; 0], "{text}");
    }
}

#[test]
fn items_take_their_kind_from_the_list_and_keep_their_lines() {
    let item = r#"{"metadata": {"name": "a", "namespace": "n"}}"#;
    let head = r#""apiVersion": "v1", "kind": "PodList""#;
    for prefix in ["", "--- "] {
        for text in [
            format!("{prefix}{{{head}, \"items\": [\n{item},\n\n{item}]}}"),
            format!("{prefix}{{\"items\": [\n{item},\n\n{item}], {head}}}"),
        ] {
            assert_eq!(places(&text), ["in:2 v1 Pod n/a", "in:4 v1 Pod n/a"], "{text}");
        }
    }
}

#[test]
fn scalars_are_typed_as_kubectl_types_them() {
    let typed = data("- [yes, Off, n, ~, 010, 09, 0x1F, 0b11, 1_000, +5, 1e3, 2.0, .5, -0.25, !!int '7']");
    assert_eq!(typed[0], json!([true, false, false, null, 8, 9, 31, 3, 1000, 5, 1000, 2, 0.5, -0.25, 7]));
    let text = data("- [yEs, 'no', 1:30, 2026-01-02, 1.2.3, 1e, -inf, 500m, 1Gi, !!str 1, 1e999]");
    assert_eq!(text[0], json!(["yEs", "no", "1:30", "2026-01-02", "1.2.3", "1e", "-inf", "500m", "1Gi", "1", "1e999"]));
    assert_eq!(data("  on: a\n  0x10: b"), json!({"true": "a", "16": "b"}));
}

#[test]
fn the_last_key_wins_and_a_merge_counts_where_it_stands() {
    let merged = data(
        "- &one {a: 1, b: 1}\n- &two {b: 2, c: 2}\n- {<<: [*one, *two], a: 3}\n- {a: 3, <<: *one}\n- {a: 1, a: 2}",
    );
    assert_eq!(
        merged.as_array().unwrap()[2..],
        [json!({"a": 3, "b": 1, "c": 2}), json!({"a": 1, "b": 1}), json!({"a": 2})]
    );
}

#[test]
fn json_is_read_as_leniently_as_yaml() {
    let text = r#"{"apiVersion": "apps/v1", "kind": "Job", "kind": "Deployment",
        "metadata": {"labels": {"empty": null, "face": "\ud83d\ude00"}}, "spec": {"replicas": 2.0}}"#;
    let mut found = Vec::new();
    manifest::read_str("in", text, |document| document.parse::<Deployment>().map(|parsed| found.push(parsed))).unwrap();
    assert_eq!(found[0].spec.as_ref().unwrap().replicas, Some(2));
    assert_eq!(json!(found[0].metadata.labels), json!({"face": "😀"}));
}

#[test]
fn a_folder_is_read_in_order_without_hidden_and_other_files() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["b.yml", "a.YAML", "sub/c.json", ".git/d.yaml", ".e.yaml", "README.md"] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}).to_string())
            .unwrap();
    }
    let mut names = Vec::new();
    manifest::read_all(&[folder.path()], |document| names.push(document.unwrap().name));
    assert_eq!(names, ["a.YAML", "b.yml", "sub/c.json"]);
}
