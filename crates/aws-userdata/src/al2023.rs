//! Amazon Linux 2023: the user's parts, then a NodeConfig. nodeadm merges them, and the last wins.

use serde_json::{Value, json};

use crate::node::NodeSettings;
use crate::source::Source;
use crate::{Error, Findings, mime, node_config};

pub(crate) fn render(
    source: &Source,
    node: &NodeSettings<'_>,
    service_cidr: Option<&str>,
    findings: &mut Findings,
) -> Result<String, Error> {
    let ours = our_config(node, service_cidr.ok_or(Error::NoServiceCidr)?)?;
    let mut parts = Vec::new();
    if let Some(archive) = mime::read(source, findings) {
        for part in archive {
            part.check_content_type(source, findings);
            if part.media_type == mime::NODE_CONFIG && !part.is_quoted_printable {
                node_config::check(source, part.body, findings);
            }
            parts.push(part.unnamed());
        }
    } else if node_config::is_node_config(&source.text) {
        node_config::check(source, &source.text, findings);
        parts.push(mime::node_config(&source.text));
    } else {
        parts.extend(mime::plain(source, findings));
    }
    parts.push(mime::node_config(&ours));
    Ok(mime::write(parts))
}

fn our_config(node: &NodeSettings<'_>, service_cidr: &str) -> Result<String, Error> {
    let mut cluster = json!({"name": node.cluster_name, "apiServerEndpoint": node.endpoint, "cidr": service_cidr});
    if let Some(bundle) = &node.ca_bundle {
        cluster["certificateAuthority"] = json!(bundle);
    }
    // The class's fields have the names that the kubelet's own configuration has.
    let mut config = json!(node.kubelet);
    let taints = node.taints.iter().map(|taint| match taint.value.as_str() {
        "" => json!({"key": taint.key.as_str(), "effect": taint.effect.as_str()}),
        value => json!({"key": taint.key.as_str(), "value": value, "effect": taint.effect.as_str()}),
    });
    config["registerWithTaints"] = taints.collect::<Value>();

    let flags = [format!("--node-labels={}", node.labels_flag())];
    let mut spec = json!({"cluster": cluster, "kubelet": {"config": config, "flags": flags}});
    if node.is_raid0 {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    let document = json!({"apiVersion": node_config::API_VERSION, "kind": node_config::KIND, "spec": spec});
    // nodeadm reads YAML 1.1, where many more bare words are numbers or booleans.
    let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(&document, options)
        .map_err(|cause| Error::Input(format!("the NodeConfig cannot be written: {cause}")))
}
