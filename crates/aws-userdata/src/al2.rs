//! Amazon Linux 2: the user's parts, then a call of `bootstrap.sh`.

use crate::node::NodeSettings;
use crate::source::Source;
use crate::{Error, Findings, mime};

pub(crate) fn render(source: &Source, node: &NodeSettings<'_>, findings: &mut Findings) -> Result<String, Error> {
    let script = script(node)?;
    let mut parts: Vec<_> = match mime::read(source, findings) {
        Some(parts) => parts.iter().map(mime::Part::verbatim).collect(),
        None => mime::plain(source, findings).into_iter().collect(),
    };
    parts.push(mime::script(&script));
    Ok(mime::write(parts))
}

fn script(node: &NodeSettings<'_>) -> Result<String, Error> {
    // `bootstrap.sh` puts the cluster's name and endpoint, unquoted, into a `sed` command that is delimited by commas.
    node.ensure_safe_for("AL2's bootstrap.sh", |found| found.is_whitespace() || ",&\\".contains(found))?;
    let options = [
        ("apiserver-endpoint", Some(node.endpoint.to_owned())),
        ("b64-cluster-ca", node.ca_bundle.clone()),
        ("ip-family", node.dns.filter(|address| address.is_ipv6()).map(|_| "ipv6".to_owned())),
        ("dns-cluster-ip", node.dns.map(|address| address.to_string())),
        ("use-max-pods", Some("false".to_owned())),
        ("kubelet-extra-args", Some(node.command_line())),
        ("local-disks", node.is_raid0.then(|| "raid0".to_owned())),
    ];

    let mut command = vec![format!("/etc/eks/bootstrap.sh {}", quote(node.cluster_name)?)];
    for (name, value) in options {
        if let Some(value) = value {
            command.push(format!("--{name} {}", quote(&value)?));
        }
    }
    Ok(format!("#!/bin/bash\nset -ex\nexec > >(tee /var/log/user-data.log) 2>&1\n{}\n", command.join(" \\\n  ")))
}

fn quote(text: &str) -> Result<String, Error> {
    shlex::try_quote(text).map(String::from).map_err(|cause| Error::Input(format!("{text:?}: {cause}")))
}
