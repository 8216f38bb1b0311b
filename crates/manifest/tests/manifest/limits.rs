use dovetail_manifest::{self as manifest, Error};

use crate::{assert_refused, read};

const YAML: &str = "apiVersion: v1\nkind: Other\ndata: ";
const JSON: &str = r#"{"apiVersion": "v1", "kind": "Other", "data": "#;

#[test]
fn nesting_is_limited() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert!(read(format!("{YAML}{}", nested(99))).is_ok());
    assert!(read(format!("{JSON}{}}}", nested(99))).is_ok());
    for levels in [100, 100_000] {
        assert_refused(format!("{YAML}{}", nested(levels)), "in.yaml:3: values are nested deeper");
        assert_refused(format!("{JSON}{}}}", nested(levels)), "in.yaml:1: values are nested deeper");
    }
    assert_refused(format!("{YAML}&a {}\nmore: [*a]", nested(99)), "in.yaml:4: values are nested deeper");
}

#[test]
fn alias_expansion_is_limited() {
    let levels: String =
        (1..30).map(|level| format!("k{level}: &k{level} [*k{0}, *k{0}, *k{0}]\n", level - 1)).collect();
    assert!(read(format!("{YAML}&k0 x\n{levels}")).unwrap_err().contains("aliases expand past the limit"));
    let wide = format!("{YAML}&a {}\nmore: [{}]", "x".repeat(100_000), "*a,".repeat(200));
    assert_refused(wide, "in.yaml:4: anchors and aliases expand past the limit");
}

#[test]
fn an_object_is_limited_but_a_list_of_them_is_not() {
    let text = "x".repeat(17 << 20);
    assert_refused(format!("{YAML}{text}"), "in.yaml:3: this object is larger than the limit of 16 MiB");
    assert_refused(format!("{JSON}\"{text}\"}}"), "in.yaml:1: this object is larger than the limit of 16 MiB");

    let items = vec![format!("{JSON}\"{}\"}}", &text[..1 << 20]); 17].join(",\n");
    for prefix in ["", "---\n"] {
        let mut count = 0;
        let outcome = manifest::read_str("in", &format!("{prefix}{{\"items\": [\n{items}]}}"), |_| {
            count += 1;
            Ok::<_, Error>(())
        });
        assert_eq!((outcome, count), (Ok(()), 17));
    }
}

#[test]
fn a_file_past_the_limit_is_not_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(17 << 30).unwrap();
    let error = manifest::read(&[file.path()], |_| Ok::<_, Error>(())).unwrap_err();
    assert_eq!(error.cause, "the file is larger than the limit of 16 GiB");
}
