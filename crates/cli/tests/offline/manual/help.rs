//! Reads the binary's help.

use regex::Regex;

use super::{all, one_line, sentence};
use crate::support::dovetail;

/// Keeps the AWS SDK away from any real endpoint, should it ever be loaded.
const NO_AWS: [(&str, &str); 4] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_ACCESS_KEY_ID", "dummy"),
    ("AWS_SECRET_ACCESS_KEY", "dummy"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:9"),
];

pub(super) struct Help {
    /// Such as `explain pod`.
    pub(super) name: String,
    pub(super) about: String,
    pub(super) subcommands: Vec<String>,
    pub(super) options: Vec<Entry>,
}

/// A flag or an argument.
#[derive(PartialEq)]
pub(super) struct Entry {
    pub(super) heading: String,
    /// Such as `-o, --output <FORMAT>`.
    pub(super) signature: String,
    pub(super) variable: Option<String>,
    /// With its values and its default.
    pub(super) text: String,
}

impl Help {
    /// In the order of the help, with each subcommand after its parent.
    pub(super) fn of_every_command() -> Vec<Self> {
        Self::of("").descendants()
    }

    pub(super) fn of(name: &str) -> Self {
        let output = dovetail(&[]).args(name.split_whitespace()).arg("--help").envs(NO_AWS).output().unwrap();
        let help = String::from_utf8(output.stdout).unwrap();
        let (about, rest) = help.split_once("\nUsage: ").unwrap();
        let (mut heading, mut entries) = ("", Vec::<(&str, String)>::new());
        for line in rest.lines().skip(1).take_while(|line| *line != "Examples:").filter(|it| !it.trim().is_empty()) {
            match line.len() - line.trim_start().len() {
                0 => heading = line.trim_end_matches(':'),
                1..=6 => entries.push((heading, format!("{}  ", line.trim()))),
                _ => entries.last_mut().unwrap().1 += &format!("\n{}", line.trim()),
            }
        }
        let entries = entries.iter().map(|(heading, text)| Entry::new(heading, text));
        let (commands, options): (Vec<_>, Vec<_>) =
            entries.filter(|it| !it.signature.ends_with("help")).partition(|it| it.heading == "Commands");
        Self {
            name: name.into(),
            about: about.trim().split("\n\n").map(sentence).collect::<Vec<_>>().join(" "),
            subcommands: commands.into_iter().map(|it| it.signature).collect(),
            options,
        }
    }

    fn descendants(&self) -> Vec<Self> {
        let children = self.subcommands.iter().map(|inner| Self::of(format!("{} {inner}", self.name).trim()));
        let with_descendants = |child: Self| {
            let rest = child.descendants();
            [child].into_iter().chain(rest)
        };
        children.flat_map(with_descendants).collect()
    }
}

impl Entry {
    fn new(heading: &str, text: &str) -> Self {
        let (signature, text) = text.split_once("  ").unwrap();
        let (text, described) = text.split_once("Possible values:").unwrap_or((text, ""));
        let whole = one_line(&format!("{text} {described}"));
        let notes = Regex::new(r"\[(env|default|possible values): [^\]]*\]").unwrap();
        let mut sentences = vec![notes.replace_all(text, "").into_owned()];
        for value in notes.replace_all(described, "").split("\n- ").skip(1) {
            let (value, meaning) = value.split_once(':').unwrap_or((value, ""));
            sentences.push(format!("`{}`: {meaning}", value.trim()));
        }
        sentences.extend(all(r"\[possible values: ([^\]]*)\]", &whole).iter().map(|it| format!("One of {it}")));
        sentences.extend(all(r"\[default: ([^\]]*)\]", &whole).iter().map(|it| format!("Default: {it}")));
        sentences.retain(|it| !it.trim().is_empty());
        Self {
            heading: heading.into(),
            signature: signature.into(),
            variable: all(r"\[env: (\w+)", &whole).pop(),
            text: sentences.iter().map(|it| sentence(it)).collect::<Vec<_>>().join(" "),
        }
    }

    pub(super) fn flag(&self) -> Option<&str> {
        self.signature.split(' ').find(|word| word.starts_with("--"))
    }
}
