//! Mutated user data is refused, or else both the user's text and ours reach the node.

use dovetail_fuzz::mutations;
use toml::Table;

use super::*;

/// `None` if it is refused, which no sample may be.
fn merged(family: &str, text: &str, samples: &[&str]) -> Option<String> {
    let merged = render(&class(family, text), &inputs());
    assert!(merged.is_ok() || !samples.contains(&text), "{merged:?}");
    merged.ok()
}

fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

#[test]
fn plain_text_becomes_the_part_before_ours() {
    let samples = [
        "#!/bin/bash\ncat <<E\n--//\n--//1--\nE\n",
        "#cloud-config\nruncmd: [a=1] # déjà vu\n",
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    flags: [--v=2]\n",
    ];
    for family in ["AL2", "AL2023"] {
        let ours = parts(&rendered(&class(family, "")));
        mutations(&samples, 150, |text| {
            let Some(archive) = merged(family, text, &samples) else { return };
            let (mut sent, text) = (parts(&archive), tidy(text));
            assert_eq!(sent.pop().as_ref(), ours.last());
            // MIME cannot tell a stray carriage return from part of a line end.
            if !text.contains('\r') {
                let bodies: String = sent.into_iter().map(|(_, body)| body).collect();
                assert_eq!(bodies.trim(), text.trim());
            }
        });
    }
}

#[test]
fn a_line_of_an_archive_is_sent_or_noted() {
    const LINE: &str = "echo kept";

    let samples = [
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\n\
         Content-Type: text/x-shellscript\nContent-Disposition: attachment;\n filename=a\n\n#!/bin/sh\necho kept\n--//--\n",
        "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: application/node.eks.aws\n\n\
         {apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig}\n--B\n\necho kept\n--B--\n",
    ];
    for family in ["AL2", "AL2023"] {
        let (_, ours) = parts(&rendered(&class(family, ""))).pop().unwrap();
        mutations(&samples, 100, |text| {
            let notes = check(&class(family, text)).notes;
            let Some(archive) = merged(family, text, &samples) else { return };
            assert!(archive.contains(&ours));
            let is_noted = notes.iter().any(|note| note.message.contains("is not sent"));
            if !is_noted && text.lines().any(|line| line == LINE) {
                // What is no longer an archive may be encoded.
                assert!(archive.contains(LINE) || parts(&archive).iter().any(|(_, body)| body.contains(LINE)));
            }
        });
    }
}

#[test]
fn bottlerocket_keeps_the_settings_that_are_not_ours() {
    let samples = [
        "[settings]\nmotd = 'hi 1'\n[settings.kubernetes]\nmax-pods = 7\n[settings.kubernetes.node-labels]\n\"a/b\" = \"c\"\n",
        "settings.kernel.sysctl = {\"vm.max_map_count\" = \"262144\"}\nsettings.other = [1, 2.5, {a = true}]\n",
    ];
    mutations(&samples, 500, |text| {
        let Some(sent) = merged("Bottlerocket", text, &samples) else { return };
        let (sent, written): (Table, Table) = (sent.parse().unwrap(), tidy(text).parse().unwrap());
        assert_eq!(sent["settings"]["kubernetes"]["cluster-name"].as_str(), Some("prod"));
        for (group, value) in written.get("settings").and_then(|all| all.as_table()).into_iter().flatten() {
            if !["kubernetes", "bootstrap-commands"].contains(&group.as_str()) {
                assert_eq!(&sent["settings"][group.as_str()], value);
            }
        }
    });
}

#[test]
fn windows_gets_one_block_with_the_script_and_then_ours() {
    let samples = ["Write-Host 'é 1' `\n", "<PowerShell>\r\nWrite-Host 2\r\n</powershell>\r\n"];
    let empty = rendered(&class("Windows2022", ""));
    let ours = empty.strip_prefix("<powershell>\n").unwrap();
    mutations(&samples, 1000, |text| {
        let Some(sent) = merged("Windows2022", text, &samples) else { return };
        let theirs = sent.strip_prefix("<powershell>\n").and_then(|rest| rest.strip_suffix(ours)).unwrap().trim();
        assert!(!theirs.to_ascii_lowercase().contains("</powershell>"));
        let text = tidy(text);
        assert!(text.contains(theirs));
        let bare = |text: &str| {
            let text: String = text.to_ascii_lowercase().split_whitespace().collect();
            text.replace("<powershell>", "").replace("</powershell>", "")
        };
        assert_eq!(bare(theirs), bare(&text));
    });
}
