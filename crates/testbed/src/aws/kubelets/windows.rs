//! Windows, where a PowerShell block calls `Start-EKSBootstrap.ps1`.

use anyhow::{Context, Result, bail, ensure};

use super::boot::Boot;

pub(super) fn read(user_data: &str) -> Result<Boot> {
    let (_, rest) = user_data.split_once("<powershell>").context("the user data has no <powershell> block")?;
    let (script, _) = rest.split_once("</powershell>").context("the <powershell> block does not end")?;
    ensure!(script.contains(r"\Amazon\EKS\Start-EKSBootstrap.ps1"), "the script does not name Start-EKSBootstrap.ps1");
    let call = script.lines().find(|line| line.starts_with("& ") && line.contains("-EKSClusterName"));
    let mut words = words(call.context("the script does not call Start-EKSBootstrap.ps1")?)?.into_iter().skip(2);

    let mut boot = Boot::default();
    while let Some(parameter) = words.next() {
        let value = words.next().with_context(|| format!("{parameter} lacks a value"))?;
        match parameter.as_str() {
            "-EKSClusterName" => boot.cluster_name = value,
            "-APIServerEndpoint" => boot.endpoint = value,
            "-Base64ClusterCA" => boot.certificate_authority = value,
            "-DNSClusterIP" => boot.cluster_dns = vec![value],
            "-ServiceCIDR" => boot.service_cidr = Some(value),
            "-KubeletExtraArgs" => boot.take_flags(&value)?,
            _ => bail!("Start-EKSBootstrap.ps1 does not take {parameter:?}"),
        }
    }
    Ok(boot)
}

/// Splits a command as PowerShell does: within quotes, that quote is doubled to stand for itself.
fn words(line: &str) -> Result<Vec<String>> {
    let mut characters = line.chars().peekable();
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    while let Some(character) = characters.next() {
        match quote {
            None if character.is_whitespace() => words.extend(word.take()),
            None if matches!(character, '\'' | '"') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            Some(open) if character == open && characters.next_if_eq(&open).is_none() => quote = None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    ensure!(quote.is_none(), "unbalanced quotes in {line:?}");
    words.extend(word);
    Ok(words)
}
