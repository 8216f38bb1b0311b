use base64::prelude::{BASE64_STANDARD, Engine};
use dovetail_aws_userdata::Error;
use serde_json::{Value, json};

use super::*;

const HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";

fn our_config(spec: &Spec, inputs: &Inputs) -> Value {
    let (media_type, yaml) = parts(&render(spec, inputs).unwrap()).pop().unwrap();
    assert_eq!(media_type, "application/node.eks.aws");
    serde_saphyr::from_str(&yaml).unwrap()
}

/// The NodeConfig starts on line 6.
fn archived(config: &str) -> Spec {
    let text = format!(
        "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: application/node.eks.aws\n\n{config}\n--B--"
    );
    class("AL2023", &text)
}

#[test]
fn the_node_config_holds_the_cluster_and_every_kubelet_setting() {
    let mut config: Value = serde_saphyr::from_str(&KUBELET.replace("30s1m", "1m30s")).unwrap();
    config["registerWithTaints"] = json!([
        {"key": "example.com/gpu", "value": "true", "effect": "NoSchedule"},
        {"key": "example.com/gpu", "effect": "NoExecute"},
        {"key": "karpenter.sh/unregistered", "effect": "NoExecute"},
    ]);
    let expected = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {
        "cluster": {"name": "prod", "apiServerEndpoint": ENDPOINT, "certificateAuthority": CA, "cidr": "10.100.0.0/16"},
        "instance": {"localStorage": {"strategy": "RAID0"}},
        "kubelet": {"config": config, "flags": [format!("--node-labels={LABELS}")]},
    }});
    assert_eq!(our_config(&with_raid0(with_kubelet("AL2023", KUBELET)), &inputs()), expected);
}

#[test]
fn pods_and_dns_default_to_the_inputs() {
    let config = &our_config(&with_kubelet("AL2023", "{clusterDNS: []}"), &inputs())["spec"]["kubelet"]["config"];
    assert_eq!((&config["maxPods"], &config["clusterDNS"]), (&json!(58), &json!(["10.100.0.10"])));
}

#[test]
fn the_service_cidr_is_needed() {
    assert_eq!(render(&class("AL2023", ""), &Inputs { service_cidr: None, ..inputs() }), Err(Error::NoServiceCidr));
}

#[test]
fn a_cluster_name_stays_text() {
    for name in ["on", "1e3", "0o7", "null", "a: b # c", "it's \"x\"", "a\n--//--\nb", "*x", "café"] {
        assert_eq!(our_config(&class("AL2023", ""), &named(name))["spec"]["cluster"]["name"], name);
    }
}

#[test]
fn plain_user_data_is_told_apart_and_comes_first() {
    for (text, media_type) in [
        (HEAD.to_owned(), "application/node.eks.aws"),
        (format!("# Réglages\n---\n{HEAD}kind: NodeConfig\n---\n"), "application/node.eks.aws"),
        (r#"{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig"}"#.to_owned(), "application/node.eks.aws"),
        ("#!/bin/bash\necho note: valid YAML too\n".to_owned(), "text/x-shellscript"),
        ("#cloud-config\nruncmd: []\n".to_owned(), "text/cloud-config"),
    ] {
        let parts = parts(&rendered(&class("AL2023", &text)));
        assert_notes(&class("AL2023", &text), &[]);
        assert_eq!((parts.len(), &parts[0]), (2, &(media_type.to_owned(), text)));
    }
}

#[test]
fn a_node_config_that_nodeadm_cannot_read_is_refused_with_its_line() {
    for (config, line, words) in [
        (format!("{HEAD}spec:\n  kubelet: a: b\n"), 4, "not a valid NodeConfig"),
        (format!("{HEAD}spec:\n  kubelet:\n    flags: --v=2\n"), 5, "not a valid NodeConfig"),
        (format!("{HEAD}spec:\n  containerd:\n    config: '[open'\n"), 5, "not valid TOML"),
        (HEAD.replace("NodeConfig", "Nodeconfig"), 2, "expected `kind: NodeConfig`"),
        ("kind: NodeConfig".to_owned(), 1, "expected `apiVersion: node.eks.aws/v1alpha1`"),
    ] {
        assert_refused(&class("AL2023", &config), line, words);
        assert_refused(&archived(&config), line + 5, words);
        assert_refused(&archived(&BASE64_STANDARD.encode(&config)), 6, words);
    }
    assert_refused(&archived(""), 6, "empty");
    assert_notes(&archived(&BASE64_STANDARD.encode(HEAD)), &[]);
}

#[test]
fn what_will_not_take_effect_is_noted() {
    let config = format!(
        "{HEAD}spec:\n  kubelet:\n    config:\n      maxPods: 110\n      cpuManagerPolicy: static\n---\n{HEAD}"
    );
    assert_notes(&archived(&config), &[(11, "`maxPods` is replaced"), (14, "only the first YAML document")]);
}

#[test]
fn a_flag_that_wins_over_our_settings_is_noted() {
    let with = |flag: &str| class("AL2023", &format!("{HEAD}spec:\n  kubelet:\n    flags: ['{flag}']\n"));
    assert_notes(&with("--max-pods=110"), &[(5, "replaces the pod limit")]);
    assert_notes(&with("--cluster-dns 10.0.0.1"), &[(5, "replaces the DNS address")]);
    assert_notes(&with("--v=2 --register-with-taints=a=b:NoSchedule"), &[(5, "replaces the pool's taints")]);
    assert_notes(&with("--node-labels=max-pods=3"), &[]);
}

fn scripts_with(headers: &str) -> Spec {
    let part = format!("--B\n{headers}\n\n#!/bin/bash\necho hi\n");
    class("AL2023", &format!("Content-Type: multipart/mixed; boundary=B\n\n{part}{part}--B--"))
}

#[test]
fn a_content_type_is_held_to_nodeadms_rules() {
    for parameters in ["; charset=\"us-ascii", "; charset=“us-ascii”", "; charset", " charset=us-ascii"] {
        let spec = scripts_with(&format!("Content-Type: text/x-shellscript{parameters}"));
        assert_findings(&check(&spec).errors, &[(4, "expected a Content-Type"), (9, "expected a Content-Type")]);
    }
    for parameters in [";", " ; charset=us-ascii ", ";\n charset=\"us-ascii\"; a=b"] {
        assert_notes(&scripts_with(&format!("Content-Type: text/x-shellscript{parameters}")), &[]);
    }
}

#[test]
fn scripts_lose_the_file_names_by_which_one_would_overwrite_another() {
    let named = "Content-Disposition: attachment;\n filename=\"userdata.txt\"\nContent-Type: text/x-shellscript";
    assert_eq!(rendered(&scripts_with(named)), rendered(&scripts_with("Content-Type: text/x-shellscript")));
}
