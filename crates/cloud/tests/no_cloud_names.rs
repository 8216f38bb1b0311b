//! The crates that decide, and the controller, reach a cloud only through its provider.

use std::fs;
use std::path::{Path, PathBuf};

const CRATES: [&str; 8] = ["model", "state", "solver", "check", "planner", "reconciler", "controller", "cloud"];
const NAMES: [&str; 6] = ["ami", "aws", "ebs", "ec2", "eks", "kwok"];
/// Kubernetes itself lists this volume plugin, beside those of other clouds, in clusters of every provider.
const EXCEPTION: &str = "kubernetes.io/aws-ebs";

/// Whether a word starts with one of the names, in prose, `snake_case` or `CamelCase`.
fn names_a_cloud(line: &str) -> bool {
    line.char_indices().any(|(at, first)| {
        let starts_word = line[..at].chars().next_back().is_none_or(|before| {
            !before.is_ascii_alphabetic() || (before.is_ascii_lowercase() && first.is_ascii_uppercase())
        });
        starts_word
            && NAMES.iter().any(|name| line.get(at..at + name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name)))
    })
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

#[test]
fn a_name_is_found_in_any_spelling_but_not_inside_a_word() {
    for line in
        ["karpenter.k8s.aws/x", "put_ec2_class", "struct OfflineKwok;", "\"AMIsReady\"", "dovetail-aws.workspace"]
    {
        assert!(names_a_cloud(line), "{line}");
    }
    assert!(!names_a_cloud("a family draws on its weeks, dynamically"));
}

#[test]
fn the_core_names_no_cloud() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut found = Vec::new();
    for file in CRATES.iter().flat_map(|name| files_under(&crates.join(name).join("src"))) {
        for (index, line) in fs::read_to_string(&file).unwrap().lines().enumerate() {
            if names_a_cloud(line) && !line.contains(EXCEPTION) {
                found.push(format!("{}:{}: {}", file.display(), index + 1, line.trim()));
            }
        }
    }
    assert!(found.is_empty(), "Ask the provider, through `OfflineProvider`:\n{}", found.join("\n"));
}
