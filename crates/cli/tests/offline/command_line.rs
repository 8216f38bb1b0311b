//! What a user of kubectl expects of any command.

use std::process::Command;

use crate::support::{assert_says, dovetail};

const COMMANDS: [&str; 11] =
    ["init", "plan", "explain", "top", "simulate", "snapshot", "run", "sweep", "validate", "crds", "completions"];

fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn help_has_examples() {
    for command in COMMANDS {
        let (code, help) = outcome(&mut dovetail(&[command, "--help"]));
        assert_eq!(code, Some(0));
        assert_says(help.split_once("Examples:").unwrap().1, &[&format!("dovetail {command}")]);
    }
}

#[test]
fn a_mistake_exits_with_1_and_names_itself() {
    for (arguments, words) in
        [(&["plna"][..], "plan"), (&["plan", "--contxt", "a"], "--context"), (&["plan", "-o", "xml"], "--output")]
    {
        let (code, message) = outcome(&mut dovetail(arguments));
        assert_eq!(code, Some(1));
        assert_says(&message, &[words]);
    }
}

#[test]
fn the_kubeconfig_may_be_named_before_or_after_the_command() {
    let flag = "--kubeconfig=/nonexistent/mine";
    for arguments in [&[flag, "plan"][..], &["plan", flag], &[flag, "explain", "node", "a"], &[flag, "sweep"]] {
        let (code, message) = outcome(dovetail(arguments).env("KUBECONFIG", "/nonexistent/usual"));
        assert_eq!(code, Some(1));
        assert_says(&message, &["/nonexistent/mine"]);
    }
}

#[test]
fn no_color_turns_colour_off() {
    let is_coloured = |command: &mut Command| outcome(command.env("CLICOLOR_FORCE", "1")).1.contains('\x1b');
    assert!(is_coloured(&mut dovetail(&["--help"])));
    assert!(!is_coloured(dovetail(&["--help"]).env("NO_COLOR", "1")));
}

#[test]
fn bash_completes_commands_and_flags() {
    let (_, script) = outcome(&mut dovetail(&["completions", "bash"]));
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("script"), script).unwrap();
    let ask = r#"source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                 _dovetail dovetail "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
    let complete = |words: &[&str]| {
        outcome(Command::new("bash").current_dir(&directory).args(["-c", ask, "bash", "dovetail"]).args(words)).1
    };
    assert_eq!(complete(&["val"]), "validate\n");
    assert_eq!(complete(&["init", "--sub"]), "--subnets\n");
}
