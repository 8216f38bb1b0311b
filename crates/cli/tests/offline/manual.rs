//! The manual against the binary's own help.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::dovetail;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn page(name: &str) -> String {
    fs::read_to_string(root().join("docs").join(name)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.is_file()).chain([root().join("README.md")]).collect()
}

fn help(command: &[&str]) -> String {
    String::from_utf8(dovetail(command).arg("--help").output().unwrap().stdout).unwrap()
}

/// The first group of each match.
fn all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn commands_in(help: &str) -> Vec<String> {
    let list = all(r"(?s)Commands:\n(.*?)\n\n", help).concat();
    all(r"(?m)^  ([a-z]+)", &list).into_iter().filter(|command| command != "help").collect()
}

#[test]
fn every_command_is_listed() {
    let (commands, listed) = (commands_in(&help(&[])), all(r"(?m)^\| \[?`([a-z]+)", &page("commands.md")));
    assert!(commands.len() > 10, "{commands:?}");
    assert_eq!(commands.iter().filter(|command| !listed.contains(command)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_setting_has_a_row_with_its_default() {
    let (help, settings) = (help(&["run"]), page("settings.md"));
    let options: Vec<_> = help.split("\n      --").filter(|option| option.contains("[env: ")).collect();
    assert!(options.len() > 20, "{help}");
    for option in options {
        let variable = format!("`{}`", all(r"\[env: (\w+)", option)[0]);
        let mut rows = settings.lines().map(|line| line.split(" | ").collect::<Vec<_>>());
        let row = rows.find(|cells| cells[0].starts_with('|') && cells[0].contains(&variable));
        let row = row.unwrap_or_else(|| panic!("settings.md has no row for {variable}"));
        // A default that the help describes in words is no value.
        for default in all(r"\[default: (\S+)\]", option).into_iter().filter(|default| default != "none") {
            assert!(row[1].contains(&format!("`{default}`")), "the default of {variable} is {default}, not {}", row[1]);
        }
    }
}

#[test]
fn every_flag_of_a_command_in_the_manual_exists() {
    let (commands, mut checked) = (commands_in(&help(&[])), 0);
    for path in pages() {
        for line in all(r"(?m)(?:^|`)dovetail ([^`#|>\n]+)", &fs::read_to_string(&path).unwrap()) {
            let mut command: Vec<_> = line.split(' ').take(2).collect();
            if !commands.iter().any(|known| known == command[0]) {
                continue;
            }
            if !commands_in(&help(&command[..1])).iter().any(|inner| command.get(1) == Some(&inner.as_str())) {
                command.truncate(1);
            }
            let known = all(r"(--[a-z-]+)", &help(&command));
            for flag in all(r" (--[a-z-]+)", &line) {
                assert!(known.contains(&flag), "{}: `dovetail {line}` has no {flag}", path.display());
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
    for path in pages() {
        let links = all(r"\]\(([^)]+)\)", &fs::read_to_string(&path).unwrap());
        for link in links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let headings = || all(r"(?m)^#+ (.+)", &fs::read_to_string(&target).unwrap());
            if !target.exists() || !anchor.is_empty() && !headings().iter().any(|each| anchor_of(each) == anchor) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
