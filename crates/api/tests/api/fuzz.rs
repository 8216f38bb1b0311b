//! Mutated files and aliases.

use dovetail_api::ec2::{Family, ImageTerm, Spec};
use dovetail_api::manifest::{self, Error};
use dovetail_fuzz::mutations;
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

#[test]
fn an_alias_is_a_family_and_the_rest() {
    mutations(
        &["al2023@latest", "al2@v20240807", "bottlerocket@v1.46.0", "windows2022@latest", "custom@1"],
        3000,
        |text| {
            let term = ImageTerm { alias: Some(text.into()), ..ImageTerm::default() };
            let spec = Spec { ami_selector_terms: vec![term], ..Spec::default() };
            let lower = text.to_ascii_lowercase();
            let named = Family::ALL.into_iter().find(|family| lower.starts_with(&format!("{family}@").to_lowercase()));
            assert_eq!(spec.family(), named.unwrap_or(Family::Custom));
            let written = spec.alias().map(|alias| format!("{}@{}", alias.family, alias.version).to_ascii_lowercase());
            assert_eq!(written, (spec.family() != Family::Custom).then_some(lower));
        },
    );
}
