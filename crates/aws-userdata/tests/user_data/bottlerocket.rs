use dovetail_api::ec2::ImageTerm;
use toml::{Table, Value};

use super::*;

fn settings(spec: &Spec, inputs: &Inputs) -> Value {
    let mut document: Table = render(spec, inputs).unwrap().parse().unwrap();
    assert_eq!(document.keys().collect::<Vec<_>>(), ["settings"]);
    document.remove("settings").unwrap()
}

fn rocket(user_data: &str) -> Spec {
    class("Bottlerocket", user_data)
}

#[test]
fn the_settings_hold_the_cluster_and_every_kubelet_setting() {
    let expected = toml::toml! {
        cluster-name = "prod"
        api-server = ENDPOINT
        cluster-certificate = CA
        cluster-dns-ip = "10.0.0.10"
        max-pods = 20
        cpu-cfs-quota-enforced = false
        eviction-max-pod-grace-period = 60
        image-gc-high-threshold-percent = "85"
        image-gc-low-threshold-percent = "0"
        system-reserved = { cpu = "100m", memory = "1Gi" }
        kube-reserved = { cpu = "1" }
        eviction-hard = { "memory.available" = "5%", "nodefs.available" = "10%" }
        eviction-soft = { "memory.available" = "500Mi" }
        eviction-soft-grace-period = { "memory.available" = "1m30s" }
        node-labels = { "example.com/team" = "007", "karpenter.sh/do-not-sync-taints" = "true" }
        node-taints = { "example.com/gpu" = ["true:NoSchedule", ":NoExecute"], "karpenter.sh/unregistered" = [":NoExecute"] }
    };
    let spec = with_kubelet("Bottlerocket", KUBELET);
    assert_eq!(settings(&spec, &inputs())["kubernetes"], Value::Table(expected));
    assert_notes(&spec, &[(0, "Bottlerocket has no such setting")]);
}

#[test]
fn an_ipv6_address_is_plain() {
    let text = rendered(&with_kubelet("Bottlerocket", "{clusterDNS: ['fd00::a', 'fd00::b']}"));
    assert!(text.contains("\ncluster-dns-ip = \"fd00::a\"\n"), "{text}");
}

#[test]
fn a_cluster_name_stays_text() {
    for name in ["a\"\n[settings.x]", "'''\"\"\"", "a\\b", "\u{1b}"] {
        assert_eq!(settings(&rocket(""), &named(name))["kubernetes"]["cluster-name"].as_str(), Some(name));
    }
}

#[test]
fn defined_settings_pass_through() {
    let spec = rocket(
        r#"
        [settings.kubernetes]
        reserved-cpus = "0-1"
        image-maximum-gc-age = "12h"
        kube-reserved = { cpu = "1" }
        node-labels = { mine = "kept", "example.com/team" = "loses" }
        memory-manager-reserved-memory.0 = { enabled = true, memory = "1Gi" }
        [settings.kernel.sysctl]
        "vm.max_map_count" = "262144"
        [settings.container-registry.mirrors]
        "docker.io" = ["https://mirror.example.com"]
        [[settings.container-registry.credentials]]
        registry = "docker.io"
        "#,
    );
    assert_notes(&spec, &[]);
    let sent = settings(&spec, &inputs());
    let written: Table = spec.user_data.unwrap().parse().unwrap();
    for group in ["kernel", "container-registry"] {
        assert_eq!(sent[group], written["settings"][group]);
    }
    for key in ["reserved-cpus", "image-maximum-gc-age", "kube-reserved", "memory-manager-reserved-memory"] {
        assert_eq!(sent["kubernetes"][key], written["settings"]["kubernetes"][key]);
    }
    let labels = &sent["kubernetes"]["node-labels"];
    assert_eq!((labels["mine"].as_str(), labels["example.com/team"].as_str()), (Some("kept"), Some("007")));
}

#[test]
fn each_key_that_is_unknown_or_replaced_is_named_with_its_fate() {
    let spec = rocket(
        "[settings.kubernetes]
        kube-api-qsp = 30
        max-pods = 5
        node-taints = { mine = ['a:NoSchedule'] }
        [settings.kernel]
        novelty = true
        [[settings.container-registry.mirrors]]
        endpoints = []
        [setings.ntp]",
    );
    let expected = [
        (
            2,
            "`settings.kubernetes.kube-api-qsp` is not a Bottlerocket setting that Dovetail knows, so it is not sent; did you mean `kube-api-qps`?",
        ),
        (3, "`settings.kubernetes.max-pods` is replaced"),
        (4, "`settings.kubernetes.node-taints` is replaced"),
        (6, "`settings.kernel.novelty` is not a Bottlerocket setting that Dovetail knows; it is sent"),
        (8, "`settings.container-registry.mirrors[0].endpoints`"),
        (9, "`setings` is outside `settings`, so it is not sent; did you mean `settings`?"),
    ];
    assert_notes(&spec, &expected);

    let sent = settings(&spec, &inputs());
    assert_eq!(sent["kubernetes"], settings(&rocket(""), &inputs())["kubernetes"]);
    assert_eq!(sent["kernel"]["novelty"].as_bool(), Some(true));
}

#[test]
fn toml_that_would_fail_the_boot_is_refused_with_its_line() {
    for (text, line, words) in [
        ("[settings]\nmotd = hello", 2, "not valid TOML"),
        ("[settings.ntp]\n\n[settings.ntp]", 3, "duplicate key"),
        ("#!/bin/bash\necho hi", 2, "not valid TOML"),
        ("settings = 1", 1, "must be of type table"),
        ("[settings.kubernetes]\nkube-api-qps = '30'", 2, "remove the quotes"),
        (
            "[settings.kernel.sysctl]\n'vm.swappiness' = 1",
            2,
            "`settings.kernel.sysctl.\"vm.swappiness\"` must be of type string",
        ),
        ("[settings.kubernetes.node-labels]\nexample.team = 'a'", 2, "put a key that has dots in quotes"),
        ("[settings.novelty]\nat = [07:30]", 1, "a date or a time"),
    ] {
        assert_refused(&rocket(text), line, words);
    }
}

#[test]
fn toml_1_1_is_rewritten_as_1_0() {
    let text = rendered(&rocket("[settings]\nmotd = \"\\e\\x41\"\nnovelty = [1, {\n  a = 1,\n}]"));
    assert!(text.starts_with("[settings]\nmotd = \"\\u001BA\"\nnovelty = [1, { a = 1 }]\n"), "{text}");
}

#[test]
fn raid0_binds_as_the_version_allows() {
    let aliased = |alias: &str| {
        let term = ImageTerm { alias: Some(format!("bottlerocket@{alias}")), ..ImageTerm::default() };
        with_raid0(Spec { ami_selector_terms: vec![term], ..Spec::default() })
    };
    let (all, listed) = ("bind", "bind --dirs /var/lib/containerd /var/lib/kubelet /var/log/pods");
    for (spec, image_name, bind) in [
        (aliased("latest"), None, all),
        (aliased("v1.46.0"), None, all),
        (aliased("v1.45.2"), None, listed),
        (with_raid0(rocket("")), Some("bottlerocket-aws-k8s-1.33-x86_64-v1.50.0-431fe75a"), all),
        (with_raid0(rocket("")), Some("ours-v2.0"), listed),
    ] {
        let settings = settings(&spec, &Inputs { image_name: image_name.map(Into::into), ..inputs() });
        let commands = &settings["bootstrap-commands"]["000-mount-instance-storage"]["commands"];
        let commands: Vec<Vec<String>> = commands.clone().try_into().unwrap();
        let commands: Vec<_> = commands.iter().map(|words| words.join(" ")).collect();
        assert_eq!(commands, ["init", bind].map(|verb| format!("apiclient ephemeral-storage {verb}")));
    }
    assert_refused(&aliased("v1.21.1"), 0, "1.22 or later");
}
