//! The manual against the code. With `DOVETAIL_WRITE_MANUAL` set, these tests rewrite its generated parts.

mod commands;
mod fields;
mod help;
mod metrics;
mod timers;

use std::path::{Path, PathBuf};
use std::{env, fs};

use regex::Regex;
use walkdir::WalkDir;

use help::Help;

/// For the README and all of `docs`, counted as `wc -w` counts.
const MOST_WORDS: usize = 38_000;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The files under a folder of the repository, in order of name.
fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = WalkDir::new(root().join(folder)).sort_by_file_name().into_iter().map(|it| it.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn pages() -> Vec<PathBuf> {
    [files("docs", "md"), vec![root().join("README.md")]].concat()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The first group of each match.
fn all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn sentence(text: &str) -> String {
    format!("{}.", one_line(text).trim_end_matches('.'))
}

fn code_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
}

/// Compares the part of a reference page that lies between its two markers with `text`, or writes it there.
fn assert_generated(page: &str, text: &str) {
    const START: &str = "<!-- generated -->\n";
    const END: &str = "<!-- /generated -->\n";
    let path = root().join("docs/reference").join(page);
    let old = read(&path);
    let (before, rest) = old.split_once(START).expect("the first marker");
    let (_, after) = rest.split_once(END).expect("the second marker");
    let new = format!("{before}{START}\n{}\n\n{END}{after}", text.trim());
    if old != new && env::var_os("DOVETAIL_WRITE_MANUAL").is_some() {
        return fs::write(path, new).unwrap();
    }
    let difference = old.lines().zip(new.lines()).find(|(old, new)| old != new).unwrap_or_default();
    assert!(old == new, "{page} is out of date: {difference:#?}\nRun this test with DOVETAIL_WRITE_MANUAL=1.");
}

#[test]
fn every_flag_of_a_command_in_the_manual_exists() {
    let (commands, mut checked) = (Help::of_every_command(), 0);
    for path in pages() {
        for line in all(r"(?m)(?:^|`|\| )dovetail ([^`#|>&\n]+)", &read(&path)) {
            let is_named = |help: &&Help| format!("{line} ").starts_with(&format!("{} ", help.name));
            let Some(help) = commands.iter().filter(is_named).max_by_key(|help| help.name.len()) else {
                assert!(line.starts_with(|c: char| !c.is_lowercase()), "{}: `dovetail {line}`", path.display());
                continue;
            };
            for flag in all(r" (--[a-z-]+)", &line) {
                let is_known = flag == "--help" || help.options.iter().any(|option| option.flag() == Some(&flag));
                assert!(is_known, "{}: `dovetail {line}` has no {flag}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 20, "{checked}");
}

#[test]
fn every_link_leads_somewhere() {
    let anchor_of = |heading: &String| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for path in pages().into_iter().chain([root().join("CHANGELOG.md")]) {
        let links = all(r"\]\(([^)]+)\)", &read(&path));
        for link in links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let headings = || all(r"(?m)^#+ (.+)", &read(&target));
            if !target.exists() || !anchor.is_empty() && !headings().iter().any(|each| anchor_of(each) == anchor) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_leads_to_every_page() {
    let links = all(r"\]\(([^)#]+)", &read(&root().join("README.md")));
    let linked: Vec<_> = links.iter().map(|link| root().join(link)).collect();
    let missing: Vec<_> = files("docs", "md").into_iter().filter(|page| !linked.contains(page)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_manual_stays_short() {
    let words: usize = pages().iter().map(|page| read(page).split_whitespace().count()).sum();
    assert!(words <= MOST_WORDS, "it has {words} words");
}
