//! The pages of commands and settings, from the binary's help.

use super::help::{Entry, Help};
use super::{assert_generated, code_list};

fn item(option: &Entry) -> String {
    let variable = option.variable.iter().map(|name| format!(" (`{name}`)")).collect::<Vec<_>>().concat();
    format!("- `{}`{variable}: {}\n", option.signature, option.text)
}

/// A command stands for its subcommands, if they are all there.
fn short_names<'a>(names: &[&'a String], commands: &[Help]) -> Vec<&'a str> {
    let shorten = |name: &&'a String| {
        let Some((parent, _)) = name.split_once(' ') else { return name.as_str() };
        let siblings: Vec<_> = commands.iter().filter(|it| it.name.starts_with(&format!("{parent} "))).collect();
        if siblings.len() > 1 && siblings.iter().all(|it| names.contains(&&it.name)) { parent } else { name.as_str() }
    };
    let mut names: Vec<_> = names.iter().map(shorten).collect();
    names.dedup();
    names
}

#[test]
fn the_page_of_commands_is_current() {
    let (settings, global) = (Help::of("run").options, Help::of("").options);
    let mut commands = Help::of_every_command();
    assert!(commands.len() > 10);
    commands.retain(|command| command.subcommands.is_empty());
    for command in &mut commands {
        command.options.retain(|option| command.name != "run" && !global.contains(option));
    }
    let is_setting = |option: &Entry| {
        option.variable.is_some() && settings.iter().any(|setting| setting.variable == option.variable)
    };
    let is_same = |a: &Entry, b: &Entry| a.flag() == b.flag() && (a.text == b.text || is_setting(a) && is_setting(b));
    let takers = |option: &Entry| {
        let takers = commands.iter().filter(|command| command.options.iter().any(|other| is_same(option, other)));
        takers.map(|command| &command.name).collect::<Vec<_>>()
    };

    let (mut page, mut shared) = (String::new(), Vec::<(Vec<&String>, Vec<&Entry>)>::new());
    for command in &commands {
        page += &format!("\n## {}\n\n{}\n\n", command.name, command.about);
        for option in &command.options {
            let takers = takers(option);
            if option.flag().is_none() || takers.len() == 1 {
                page += &item(option);
            } else if *takers[0] == command.name {
                match shared.iter_mut().find(|(others, _)| *others == takers) {
                    Some((_, options)) => options.push(option),
                    None => shared.push((takers, vec![option])),
                }
            }
        }
    }

    page += "\n## Shared options\n\nEvery command takes:\n\n";
    page.extend(global.iter().filter(|option| option.flag() != Some("--version")).map(item));
    for (takers, options) in shared {
        let (settings, others): (Vec<_>, Vec<_>) = options.into_iter().partition(|option| is_setting(option));
        page += &format!("\nThese apply to {}:\n\n", code_list(short_names(&takers, &commands)));
        page.extend(others.into_iter().map(item));
        if !settings.is_empty() {
            page +=
                &format!("- {}: As in [Settings](settings.md).\n", code_list(settings.iter().flat_map(|it| it.flag())));
        }
    }
    assert_generated("commands.md", &page.replace("\n\n\n", "\n\n"));
}

#[test]
fn the_page_of_settings_is_current() {
    let options = Help::of("run").options;
    assert!(options.len() > 20);
    let mut page = String::new();
    for section in options.chunk_by(|a, b| a.heading == b.heading).filter(|it| it[0].heading != "Cluster") {
        page += &format!("\n## {}\n\n", section[0].heading.replace("Options", "Controller"));
        for option in section {
            let flag = option.flag().unwrap();
            let name = option.variable.as_deref().unwrap_or(flag);
            // The page says that each flag is named after its variable.
            assert_eq!(flag[2..], *name.to_lowercase().replace('_', "-").trim_start_matches('-'));
            page += &format!("- `{name}`: {}\n", option.text);
        }
    }
    assert_generated("settings.md", &page);
}
