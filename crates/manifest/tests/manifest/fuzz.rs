//! Mutated files.

use dovetail_fuzz::mutations;
use dovetail_manifest::{self as manifest, Error};
use serde_json::Value;

fn objects(text: &str) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    let outcome = manifest::read_str("in", text, |document| {
        // These walk the tree, which the rest may never need.
        document.repeated_fields();
        document.error("data.a[1].b", "a fault");
        document.parse::<Value>().map(|object| objects.push(object))
    });
    outcome.map(|()| objects)
}

#[test]
fn a_json_list_is_cut_where_its_items_end() {
    let samples =
        [r#"{"a": [1, {"b": "]}\"\\"}], "items": [{}]}"#, r#"["{[", "\\\"", -2.5e3, null, [[]]]"#, r#""é\n""#];
    mutations(&samples, 500, |text| {
        let item = format!(r#"{{"apiVersion": "v1", "kind": "Other", "data": {text}}}"#);
        let read = objects(&format!(r#"{{"apiVersion": "v1", "items": [{item}, {item}], "kind": "List"}}"#));
        let Ok(data) = serde_json::from_str::<Value>(text) else { return };
        match read {
            Ok(read) => assert_eq!(read.iter().map(|object| &object["data"]).collect::<Vec<_>>(), [&data, &data]),
            Err(error) => assert!(error.cause.contains("nested deeper"), "{error}"),
        }
    });
}

#[test]
fn yaml_reads_the_same_with_either_line_end() {
    let samples = [
        "apiVersion: v1\nkind: Other\ndata:\n  a: &a [0x1F, {b: 1_000, c: 010}, 2.5e3, yes]\n  d: *a\n  e: |\n    f\n",
        "apiVersion: v1\nkind: PodList\nitems:\n- &p {metadata: {name: 'a'}}\n- {<<: *p, n: !!int \"7\"}\n",
        "---\n# {{ none }}\napiVersion: v1\nkind: Other\ndata: >-\n  a\n  b\n...\n",
    ];
    mutations(&samples, 300, |text| {
        let read = objects(text).ok();
        assert!(read.is_some() || !samples.contains(&text));
        if !text.contains('\r') {
            assert_eq!(objects(&text.replace('\n', "\r\n")).ok(), read);
        }
    });
}
