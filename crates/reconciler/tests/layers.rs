//! The top-level modules of the planner, and those of the reconciler, import each other in one direction only.
#![allow(clippy::disallowed_methods, reason = "this test reads source files")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The code under a path, without its comments.
fn code_of(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code_of(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).map(|line| format!("{line}\n")).collect()
}

/// By top-level module, the names that follow `crate::` in it.
fn imports_of(package: &str) -> Imports {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src")).unwrap();
    let module = |path: &Path| {
        let (name, code) = (path.file_stem().unwrap().to_str().unwrap().to_owned(), code_of(path));
        let first_names = |rest: &str| -> Vec<String> {
            let list =
                rest.strip_prefix('{').map_or(rest.split(',').next().unwrap(), |it| it.split('}').next().unwrap());
            let first = |item: &str| item.trim().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect();
            list.split(',').map(first).collect()
        };
        let used = code.split("crate::").skip(1).flat_map(first_names).filter(|other| *other != name).collect();
        (name, used)
    };
    entries.map(|entry| module(&entry.unwrap().path())).filter(|(name, _)| name != "lib").collect()
}

/// What is left after removing, again and again, the modules that import nothing that is left.
fn unordered(mut left: Imports) -> Imports {
    while let Some(name) = left.keys().find(|name| left[*name].is_empty()).cloned() {
        left.remove(&name);
        left.values_mut().for_each(|used| used.retain(|other| *other != name));
    }
    left
}

/// An import of a re-export at the crate's root hides which module it is of, so it fails too.
#[test]
fn no_top_level_modules_import_each_other() {
    for package in ["planner", "reconciler"] {
        let imports = imports_of(package);
        assert!(imports["disruption"].contains("timing"), "{imports:?}");
        assert_eq!(unordered(imports), Imports::new(), "in {package}");
    }
}

#[test]
fn a_cycle_is_found() {
    let mut imports = imports_of("planner");
    imports.get_mut("timing").unwrap().insert("disruption".into());
    assert!(unordered(imports).contains_key("timing"));
}
