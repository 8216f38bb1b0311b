//! What the values make of the objects.

use anyhow::Result;
use dovetail_testbed::helm::{self, Helm, Version};
use dovetail_testbed::manifests::with;
use dovetail_testbed::objects::{items, name_of, text};
use serde_json::{Value, json};

/// The objects of a release for the cluster `shop`, in a cluster with the Prometheus Operator.
async fn render(values: Value) -> Result<Vec<Value>> {
    let values = with(with(values, "settings/clusterName", json!("shop")), "crds/install", json!(false));
    let template = ["template", "dovetail", "--api-versions=monitoring.coreos.com/v1"];
    helm::objects(&Helm::offline(Version::Four).await?.with_chart(&template, &values).await?)
}

/// The matching object, or null.
fn first<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

fn pod(objects: &[Value]) -> &Value {
    &first(objects, "Deployment")["spec"]["template"]["spec"]
}

fn variable<'a>(objects: &'a [Value], name: &str) -> Vec<&'a str> {
    let env = items(&pod(objects)["containers"][0]["env"]).iter();
    env.filter(|each| each["name"] == name).map(|each| text(&each["value"])).collect()
}

#[tokio::test]
async fn the_clusters_dns_is_used_only_where_the_pod_may_need_it() -> Result<()> {
    let with_variable = |name| json!({"controller": {"env": [{"name": name, "value": "x"}]}});
    for (values, policy) in [
        (with_variable("AWS_REGION"), "Default"),
        (with_variable("https_proxy"), "ClusterFirst"),
        (json!({"controller": {"sidecarContainer": [{"name": "logs", "image": "logs"}]}}), "ClusterFirst"),
        (json!({"dnsPolicy": "ClusterFirst"}), "ClusterFirst"),
    ] {
        assert_eq!(pod(&render(values.clone()).await?)["dnsPolicy"], policy, "{values}");
    }
    Ok(())
}

#[tokio::test]
async fn the_defaults_are_fit_for_production() -> Result<()> {
    let objects = render(json!({})).await?;
    let (pod, deployment) = (pod(&objects), first(&objects, "Deployment"));
    assert_eq!(pod["dnsPolicy"], "Default");
    assert_eq!(pod["priorityClassName"], "system-cluster-critical");
    let container = &pod["containers"][0];
    assert_eq!(container["image"], concat!("registry.invalid/dovetail:", env!("CARGO_PKG_VERSION")));
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    let budget = &first(&objects, "PodDisruptionBudget")["spec"];
    assert_eq!((&budget["maxUnavailable"], &budget["selector"]), (&json!(1), &deployment["spec"]["selector"]));
    assert_eq!(first(&objects, "Service")["spec"]["selector"], deployment["spec"]["selector"]["matchLabels"]);
    assert!(first(&objects, "ServiceMonitor").is_null());
    Ok(())
}

#[tokio::test]
async fn any_resources_of_the_users_replace_the_default_requests() -> Result<()> {
    let resources =
        async |values| Ok::<_, anyhow::Error>(pod(&render(values).await?)["containers"][0]["resources"].clone());
    assert_eq!(resources(json!({})).await?, json!({"requests": {"cpu": "250m", "memory": "192Mi"}}));
    let limits = json!({"limits": {"memory": "100Mi"}});
    assert_eq!(resources(json!({"controller": {"resources": limits}})).await?, limits);
    Ok(())
}

#[tokio::test]
async fn settings_become_variables_and_env_wins() -> Result<()> {
    let objects = render(json!({
        "global": {"queue": "events"},
        "settings": {
            "interruptionQueue": "{{ .Values.global.queue }}", "vmMemoryOverheadPercent": 0, "reservedENIs": 1,
            "legacyNodeRepair": true,
            "isolatedVPC": "true", "steering": false, "featureGates": {"spotToSpotConsolidation": true, "capacityBuffer": true},
        },
        "logOutputPaths": ["stdout", "/logs/\"a\"\nb: c"],
        "controller": {"metrics": {"port": 8000}, "env": [
            {"name": "BATCH_MAX_DURATION", "value": "45s"}, {"name": "LEADER_ELECTION_NAMESPACE", "value": "karpenter"},
        ]},
    }))
    .await?;
    for (name, value) in [
        ("CLUSTER_NAME", "shop"),
        ("INTERRUPTION_QUEUE", "events"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "0"),
        ("RESERVED_ENIS", "1"),
        ("ISOLATED_VPC", "true"),
        ("LEGACY_NODE_REPAIR", "true"),
        ("STEERING", "off"),
        (
            "FEATURE_GATES",
            "CapacityBuffer=true,NodeOverlay=false,NodeRepair=false,ReservedCapacity=true,SpotToSpotConsolidation=true,\
             StaticCapacity=false",
        ),
        ("LOG_OUTPUT_PATHS", "stdout,/logs/\"a\"\nb: c"),
        ("METRICS_PORT", "8000"),
        ("BATCH_MAX_DURATION", "45s"),
        ("LEADER_ELECTION_NAMESPACE", "karpenter"),
    ] {
        assert_eq!(variable(&objects, name), [value], "{name}");
    }
    let for_the_lease = objects.iter().filter(|object| name_of(object) == "dovetail-lease");
    assert_eq!(for_the_lease.map(|each| text(&each["metadata"]["namespace"])).collect::<Vec<_>>(), ["karpenter"; 2]);
    Ok(())
}

#[tokio::test]
async fn overrides_reach_the_pod() -> Result<()> {
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/{name}")});
    let values = json!({
        "dnsPolicy": "Default", "dnsConfig": {"options": [{"name": "ndots", "value": "1"}]}, "hostNetwork": true,
        "initContainers": [{"name": "wait", "image": "wait"}], "imagePullSecrets": [{"name": "registry"}],
        "terminationGracePeriodSeconds": 5, "extraVolumes": [{"name": "shared"}],
        "topologySpreadConstraints": [], "affinity": null, "additionalLabels": {"team": "platform"},
        "controller": {
            "image": {"repository": "example.com/dovetail", "tag": "1", "digest": "sha256:abc"},
            "sidecarContainer": [{"name": "proxy", "image": "proxy", "volumeMounts": [mount("own")]}],
            "extraVolumeMounts": [mount("shared")], "sidecarVolumeMounts": [mount("sidecars")],
        },
    });
    let objects = render(values.clone()).await?;
    let pod = pod(&objects);
    for key in
        ["dnsPolicy", "dnsConfig", "hostNetwork", "initContainers", "imagePullSecrets", "terminationGracePeriodSeconds"]
    {
        assert_eq!(pod[key], values[key], "{key}");
    }
    assert_eq!(pod["volumes"], values["extraVolumes"]);
    assert!(pod["topologySpreadConstraints"].is_null() && pod["affinity"].is_null());
    assert_eq!(pod["containers"][0]["image"], "example.com/dovetail:1@sha256:abc");
    assert_eq!(pod["containers"][0]["volumeMounts"], json!([mount("shared")]));
    assert_eq!(pod["containers"][1]["volumeMounts"], json!(["own", "shared", "sidecars"].map(mount)));
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["team"] == "platform"));
    Ok(())
}

#[tokio::test]
async fn the_service_monitor_finds_the_service() -> Result<()> {
    let relabelings = json!([{"action": "labeldrop", "regex": "pod"}]);
    let values =
        json!({"enabled": true, "relabelings": relabelings, "endpointConfig": {"interval": "15s"}, "sampleLimit": 0});
    let objects = render(json!({"serviceMonitor": values})).await?;
    let (monitor, service) = (&first(&objects, "ServiceMonitor")["spec"], first(&objects, "Service"));
    let port = &service["spec"]["ports"][0]["name"];
    let endpoint = json!({"port": port, "path": "/metrics", "interval": "15s", "relabelings": relabelings});
    assert_eq!((&monitor["endpoints"], &monitor["sampleLimit"]), (&json!([endpoint]), &json!(0)));
    let selected = monitor["selector"]["matchLabels"].as_object().expect("the monitor selects by labels");
    assert!(selected.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value));
    Ok(())
}

#[tokio::test]
async fn a_dry_run_is_one_reader_under_karpenters_account() -> Result<()> {
    let objects = render(json!({
        "dryRun": true, "serviceAccount": {"create": false, "name": "karpenter"},
        "controller": {"image": {"repository": "example.com/dovetail"}},
    }))
    .await?;
    assert_eq!(
        (variable(&objects, "DRY_RUN"), &first(&objects, "Deployment")["spec"]["replicas"]),
        (vec!["true"], &json!(1))
    );
    assert_eq!(pod(&objects)["serviceAccountName"], "karpenter");
    for kind in ["ServiceAccount", "Job", "ValidatingAdmissionPolicy"] {
        assert!(first(&objects, kind).is_null(), "{kind}");
    }
    let verbs = objects.iter().flat_map(|role| items(&role["rules"])).flat_map(|rule| items(&rule["verbs"]));
    assert_eq!(verbs.map(text).collect::<std::collections::BTreeSet<_>>(), ["get", "list", "watch"].into());
    Ok(())
}

#[tokio::test]
async fn each_account_that_may_patch_pods_has_a_policy() -> Result<()> {
    let helm = Helm::offline(Version::Four).await?;
    let policy_api = "--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy";
    for (steering, flags, expected) in [
        (true, &[][..], &["dovetail", "dovetail-sweep"][..]),
        (false, &[policy_api], &["dovetail-sweep"]),
        (false, &[], &[]),
    ] {
        let values = json!({
            "settings": {"clusterName": "shop", "steering": steering}, "crds": {"install": false},
            "controller": {"image": {"repository": "example.com/dovetail"}},
        });
        let objects = helm::objects(&helm.with_chart(&[&["template", "dovetail"], flags].concat(), &values).await?)?;
        let patches_pods = |rule: &Value| {
            items(&rule["resources"]).contains(&json!("pods")) && items(&rule["verbs"]).contains(&json!("patch"))
        };
        // Each of these roles has the name of its account.
        let roles = objects.iter().filter(|role| items(&role["rules"]).iter().any(patches_pods));
        assert_eq!(roles.map(name_of).collect::<Vec<_>>(), expected);
        let conditions = objects.iter().flat_map(|policy| items(&policy["spec"]["matchConditions"]));
        let accounts = conditions.filter_map(|each| text(&each["expression"]).trim_end_matches('"').rsplit(':').next());
        assert_eq!(accounts.collect::<Vec<_>>(), expected);
    }
    Ok(())
}
