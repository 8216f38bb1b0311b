//! Windows: one PowerShell block, with the user's text and then a call of `Start-EKSBootstrap.ps1`.

use crate::finding::USER_DATA;
use crate::node::NodeSettings;
use crate::source::Source;
use crate::{Error, Findings};

const OPEN: &str = "<powershell>";
const CLOSE: &str = "</powershell>";

pub(crate) fn render(source: &Source, node: &NodeSettings<'_>, findings: &mut Findings) -> Result<String, Error> {
    // The script puts the cluster's name and endpoint into YAML, and a `<` could close the `<powershell>` block.
    node.ensure_safe_for("Start-EKSBootstrap.ps1", |found| "\"\\<".contains(found))?;
    let parameters = [
        ("EKSClusterName", Some(node.cluster_name.to_owned())),
        ("APIServerEndpoint", Some(node.endpoint.to_owned())),
        ("Base64ClusterCA", node.ca_bundle.clone()),
        ("KubeletExtraArgs", Some(node.command_line())),
        ("DNSClusterIP", node.dns.map(|address| address.to_string())),
    ];
    let parameters: String =
        parameters.into_iter().filter_map(|(name, value)| Some(format!(" -{name} {}", quote(&value?)))).collect();

    let theirs = users_script(source, findings);
    // An empty line stops a trailing backtick in the user's script from continuing into our command.
    let gap = if theirs.is_empty() { "" } else { "\n\n" };
    Ok(format!(
        "{OPEN}\n{theirs}{gap}& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\"{parameters}\n{CLOSE}\n"
    ))
}

/// The user's script. EC2's documentation tells users to wrap it in `<powershell>` tags, so one outer pair is removed.
fn users_script<'a>(source: &'a Source, findings: &mut Findings) -> &'a str {
    let mut script = source.text.trim();
    let lower = script.to_ascii_lowercase();
    if lower.starts_with(OPEN) && lower.ends_with(CLOSE) {
        script = script[OPEN.len()..script.len() - CLOSE.len()].trim();
    }
    let lower = script.to_ascii_lowercase();
    if let Some(at) = lower.find(CLOSE).or_else(|| lower.starts_with(OPEN).then_some(0)) {
        let cause = "the user data goes inside a `<powershell>` block, so it can hold only the script; remove the tags";
        findings.error(USER_DATA, source.position_of(&script[at..]), cause);
    }
    script
}

/// Quotes a string. PowerShell treats typographic single quotes as plain ones, so those are doubled too.
fn quote(text: &str) -> String {
    let is_quote = |found: char| matches!(found, '\'' | '\u{2018}'..='\u{201b}');
    let doubled = text.chars().flat_map(|found| std::iter::repeat_n(found, if is_quote(found) { 2 } else { 1 }));
    format!("'{}'", doubled.collect::<String>())
}
