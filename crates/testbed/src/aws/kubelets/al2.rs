//! Amazon Linux 2, where a shell script calls `bootstrap.sh`.

use anyhow::{Context, Result, bail, ensure};

use super::boot::Boot;
use super::mime;

const BOOTSTRAP: &str = "/etc/eks/bootstrap.sh";

pub(super) fn read(user_data: &str) -> Result<Boot> {
    let mut calls = Vec::new();
    // cloud-init cannot run a script that does not name its interpreter.
    for script in mime::parts(user_data, "text/x-shellscript")?.iter().filter(|script| script.starts_with("#!")) {
        calls.extend(script.replace("\\\n", "").lines().filter(|line| line.starts_with(BOOTSTRAP)).map(String::from));
    }
    let [call] = &calls[..] else { bail!("{BOOTSTRAP} is called {} times", calls.len()) };
    ensure!(!call.contains('\r'), "the call of {BOOTSTRAP} holds a carriage return");

    let mut words = shlex::split(call).with_context(|| format!("unbalanced quotes in {call:?}"))?.into_iter().skip(1);
    let mut boot = Boot::default();
    let mut kubelet_flags = String::new();
    while let Some(word) = words.next() {
        let mut value = || words.next().with_context(|| format!("{word} lacks a value"));
        match word.as_str() {
            "--apiserver-endpoint" => boot.endpoint = value()?,
            "--b64-cluster-ca" => boot.certificate_authority = value()?,
            "--dns-cluster-ip" => boot.cluster_dns = vec![value()?],
            "--kubelet-extra-args" => kubelet_flags = value()?,
            "--container-runtime" | "--ip-family" | "--local-disks" | "--service-ipv6-cidr" | "--use-max-pods" => {
                value()?;
            }
            _ if word.starts_with("--") || !boot.cluster_name.is_empty() => bail!("{BOOTSTRAP} does not take {word:?}"),
            _ => boot.cluster_name = word,
        }
    }
    boot.take_flags(&kubelet_flags)?;
    Ok(boot)
}
