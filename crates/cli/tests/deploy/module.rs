//! The Terraform module, with the real provider against the mock, compared with the template.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Result, bail};
use dovetail_testbed::aws::{AwsMock, AwsOptions};
use dovetail_testbed::objects::{items, text};
use dovetail_testbed::stdout_of;
use serde_json::{Map, Value, json};

use crate::cloudformation::Stack;
use crate::tofu::Tofu;
use crate::{deploy, policy};

const ISSUER: &str = "oidc.eks.us-east-1.amazonaws.com/id/0123ABCD";
/// The mock serves neither these APIs nor AWS's managed policies, so these are only planned.
const UNSERVED: [&str; 4] = [
    "aws_cloudwatch_event_rule.interruptions",
    "aws_eks_access_entry.node",
    "aws_eks_pod_identity_association.controller",
    "aws_iam_role_policy_attachment.node",
];

fn oidc_provider() -> String {
    format!("arn:aws:iam::123456789012:oidc-provider/{ISSUER}")
}

/// The template's parameters for each instance of the module, by its name.
fn variants() -> BTreeMap<&'static str, Value> {
    let unusual = json!({
        "ClusterName": "c".repeat(100), "NameSuffix": "s".repeat(45), "Namespace": "scaling", "ServiceAccount": "a.b",
        "Identity": "IRSA", "OidcProviderArn": oidc_provider(), "NodeAccess": "EC2_WINDOWS",
        "PermissionsBoundaryArn": "arn:aws:iam::123456789012:policy/boundary",
    });
    let aws_auth = json!({"ClusterName": "old", "NodeAccess": "NONE"});
    [("usual", json!({"ClusterName": "shop"})), ("unusual", unusual), ("aws_auth", aws_auth)].into()
}

#[test]
fn it_applies_and_makes_what_the_template_makes() -> Result<()> {
    let aws = AwsMock::start(AwsOptions::default())?;
    let tofu = with_module(&aws)?;
    let mut root = calling(&variants());
    // A cluster that is created in the same apply has no provider yet when the plan is made.
    root["resource"] = json!({"terraform_data": {"oidc": {"input": oidc_provider()}}});
    root["module"]["unusual"]["oidc_provider_arn"] = json!("${terraform_data.oidc.output}");
    tofu.write("main.tf.json", &root)?;
    tofu.run(&["init"])?;
    let exclusions = variants().into_keys().flat_map(|name| UNSERVED.map(|each| format!("module.{name}.{each}\n")));
    std::fs::write(tofu.root().join("unserved"), exclusions.collect::<String>())?;
    tofu.run(&["apply", "-auto-approve", "-exclude-file=unserved"])?;
    tofu.run(&["plan", "-out=plan"])?;
    let plan: Value = serde_json::from_str(&tofu.run(&["show", "-json", "plan"])?)?;

    for change in items(&plan["resource_changes"]) {
        let address = text(&change["address"]).replace("event_target", "event_rule");
        let expected = if UNSERVED.iter().any(|each| address.contains(each)) { "create" } else { "no-op" };
        assert_eq!(change["change"]["actions"], json!([expected]), "{change:#}");
    }
    for (name, parameters) in variants() {
        let stack = Stack::new(parameters)?;
        let (planned, declared) = (planned(&plan, name)?, declared(&stack)?);
        assert!(planned == declared, "{name}: the module makes {planned:#?}\nand the template {declared:#?}");
        let outputs: Value = stack.outputs()?.into_iter().map(|(name, value)| (snake_case(&name), value)).collect();
        assert_eq!(plan["planned_values"]["outputs"][name]["value"], outputs);
    }
    Ok(())
}

#[test]
fn the_template_makes_what_each_variant_asks_for() -> Result<()> {
    let variants = variants();
    let find = |variant: &str, kind: &str| -> Result<Vec<Value>> {
        let stack = Stack::new(variants[variant].clone())?;
        Ok(stack.resources()?.into_iter().filter(|(each, _)| *each == kind).map(|(_, found)| found).collect())
    };
    let expected = policy::for_cluster("shop", "DovetailNodeRole-shop", "Dovetail-shop")?;
    assert_eq!(document(&find("usual", "AWS::IAM::ManagedPolicy")?[0]["PolicyDocument"])?, expected);

    let role = |name: &str| format!("arn:aws:iam::123456789012:role/{name}-shop");
    let entry = json!({"ClusterName": "shop", "PrincipalArn": role("DovetailNodeRole"), "Type": "EC2_LINUX"});
    assert_eq!(find("usual", "AWS::EKS::AccessEntry")?, [entry]);
    assert_eq!(find("unusual", "AWS::EKS::AccessEntry")?[0]["Type"], "EC2_WINDOWS");
    assert!(find("aws_auth", "AWS::EKS::AccessEntry")?.is_empty());

    let association = json!({
        "ClusterName": "shop", "Namespace": "kube-system", "ServiceAccount": "dovetail",
        "RoleArn": role("DovetailController"),
    });
    assert_eq!(find("usual", "AWS::EKS::PodIdentityAssociation")?, [association]);
    assert!(find("unusual", "AWS::EKS::PodIdentityAssociation")?.is_empty());

    let mut roles = find("unusual", "AWS::IAM::Role")?;
    roles.retain(|role| text(&role["RoleName"]).starts_with("DovetailController-"));
    assert_eq!(text(&roles[0]["RoleName"]).len(), 64, "the longest suffix should reach IAM's limit");
    let trust = document(&roles[0]["AssumeRolePolicyDocument"])?;
    let subject = &trust["Statement"][0]["Condition"]["StringEquals"][format!("{ISSUER}:sub")];
    assert_eq!(subject, "system:serviceaccount:scaling:a.b");
    Ok(())
}

#[test]
fn wrong_values_are_named() -> Result<()> {
    let cases = [
        ("ClusterName", json!({"ClusterName": "shop\", \"x", "NameSuffix": "shop"})),
        ("NameSuffix", json!({"ClusterName": "shop", "NameSuffix": "s".repeat(46)})),
        ("Namespace", json!({"ClusterName": "shop", "Namespace": "*"})),
        ("ServiceAccount", json!({"ClusterName": "shop", "ServiceAccount": "Dovetail"})),
        ("Identity", json!({"ClusterName": "shop", "Identity": "irsa"})),
        ("OidcProviderArn", json!({"ClusterName": "shop", "Identity": "IRSA"})),
        ("OidcProviderArn", json!({"ClusterName": "shop", "OidcProviderArn": oidc_provider()})),
        ("OidcProviderArn", json!({"ClusterName": "shop", "Identity": "IRSA", "OidcProviderArn": ISSUER})),
        ("NodeAccess", json!({"ClusterName": "shop", "NodeAccess": "STANDARD"})),
        ("PermissionsBoundaryArn", json!({"ClusterName": "shop", "PermissionsBoundaryArn": "boundary"})),
    ];
    for (culprit, parameters) in &cases {
        let error = Stack::new(parameters.clone()).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(culprit), "the template says {error:?} of {parameters}");
    }

    // A template cannot tie one parameter's length to another's presence.
    let too_long = ("NameSuffix", json!({"ClusterName": "c".repeat(46)}));
    let cases: Vec<_> = cases.into_iter().chain([too_long]).collect();
    let names: Vec<_> = (0..cases.len()).map(|number| format!("case{number}")).collect();
    let aws = AwsMock::start(AwsOptions::default())?;
    let tofu = with_module(&aws)?;
    let calls = names.iter().zip(&cases).map(|(name, (_, parameters))| (name.as_str(), parameters.clone()));
    tofu.write("main.tf.json", &calling(&calls.collect()))?;
    tofu.run(&["init"])?;
    let log = String::from_utf8(tofu.command(&["plan", "-json"]).output()?.stdout)?;
    let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let errors = lines.iter().filter(|line| line["@level"] == "error").map(|line| text(&line["diagnostic"]["detail"]));
    let mut named: Vec<_> = errors.filter_map(|detail| detail.split(' ').next()).collect();
    let mut culprits: Vec<_> = cases.iter().map(|(culprit, _)| snake_case(culprit)).collect();
    named.sort_unstable();
    culprits.sort_unstable();
    assert_eq!(named, culprits, "{log}");
    Ok(())
}

fn with_module(aws: &AwsMock) -> Result<Tofu> {
    let tofu = Tofu::new()?.against(aws);
    stdout_of(Command::new("cp").arg("-R").args(["terraform", "controller-policy.json"].map(deploy)).arg(tofu.root()))?;
    Ok(tofu)
}

/// A root module with an instance of ours, and an output, for each set of the template's parameters.
fn calling(instances: &BTreeMap<&str, Value>) -> Value {
    let mut root = json!({});
    for (name, parameters) in instances {
        // A wrong literal would stop OpenTofu before the checks that involve two variables.
        root["variable"][name] = json!({"default": parameters});
        let keys = parameters.as_object().into_iter().flat_map(Map::keys);
        root["module"][name] = keys.map(|key| (snake_case(key), format!("${{var.{name}.{key}}}"))).collect();
        root["module"][name]["source"] = json!("./terraform");
        root["output"][name] = json!({"value": format!("${{module.{name}}}")});
    }
    root
}

fn snake_case(name: &str) -> String {
    let words = name.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter]));
    words.skip(1).collect::<String>().to_lowercase()
}

/// A policy or a pattern, which may be in a string.
fn document(value: &Value) -> Result<Value> {
    Ok(value.as_str().map_or_else(|| Ok(value.clone()), serde_json::from_str)?)
}

/// The resources by type, in the order of their names.
type Resources = BTreeMap<String, Vec<Value>>;

fn declared(stack: &Stack) -> Result<Resources> {
    let mut resources = Vec::new();
    for (kind, mut properties) in stack.resources()? {
        for key in ["AssumeRolePolicyDocument", "PolicyDocument"] {
            if let Some(policy) = properties.get_mut(key) {
                *policy = document(policy)?;
            }
        }
        resources.push((kind, properties));
    }
    Ok(by_type(resources))
}

/// One instance of the module, in CloudFormation's terms.
fn planned(plan: &Value, instance: &str) -> Result<Resources> {
    let changes = items(&plan["resource_changes"]).iter();
    let changes = changes.filter(|each| each["module_address"] == format!("module.{instance}"));
    let all: Vec<_> = changes.map(|each| (text(&each["type"]), &each["change"]["after"])).collect();
    let parts_of = |kind: &str, key: &str, owner: &Value| -> Vec<&Value> {
        all.iter().filter(|(each, part)| *each == kind && part[key] == owner["name"]).map(|(_, part)| *part).collect()
    };
    let mut resources = Vec::new();
    for &(kind, it) in &all {
        let same = |names: &[&str]| -> Value {
            names.iter().map(|&name| (name.to_owned(), it[snake_case(name)].clone())).collect::<Map<_, _>>().into()
        };
        resources.push(match kind {
            "aws_iam_role" => {
                let attachments = parts_of("aws_iam_role_policy_attachment", "role", it);
                let properties = json!({
                    "RoleName": it["name"],
                    "AssumeRolePolicyDocument": document(&it["assume_role_policy"])?,
                    "PermissionsBoundary": it["permissions_boundary"].as_str().filter(|arn| !arn.is_empty()),
                    "ManagedPolicyArns": attachments.iter().map(|each| &each["policy_arn"]).collect::<Vec<_>>(),
                });
                ("AWS::IAM::Role", properties)
            }
            "aws_iam_policy" => {
                let properties = json!({"ManagedPolicyName": it["name"], "PolicyDocument": document(&it["policy"])?});
                ("AWS::IAM::ManagedPolicy", properties)
            }
            "aws_eks_access_entry" => ("AWS::EKS::AccessEntry", same(&["ClusterName", "PrincipalArn", "Type"])),
            "aws_eks_pod_identity_association" => {
                ("AWS::EKS::PodIdentityAssociation", same(&["ClusterName", "Namespace", "ServiceAccount", "RoleArn"]))
            }
            "aws_sqs_queue" => {
                let mut properties = same(&["SqsManagedSseEnabled"]);
                properties["QueueName"] = it["name"].clone();
                properties["MessageRetentionPeriod"] = it["message_retention_seconds"].clone();
                ("AWS::SQS::Queue", properties)
            }
            "aws_sqs_queue_policy" => {
                let queue = text(&it["queue_url"]).rsplit('/').next();
                ("AWS::SQS::QueuePolicy", json!({"Queues": [queue], "PolicyDocument": document(&it["policy"])?}))
            }
            "aws_cloudwatch_event_rule" => {
                let targets = parts_of("aws_cloudwatch_event_target", "rule", it).into_iter();
                let targets: Value = targets.map(|each| json!({"Id": each["target_id"], "Arn": each["arn"]})).collect();
                let pattern = document(&it["event_pattern"])?;
                ("AWS::Events::Rule", json!({"Name": it["name"], "EventPattern": pattern, "Targets": targets}))
            }
            "aws_iam_role_policy_attachment" | "aws_cloudwatch_event_target" => continue,
            _ => bail!("the template has nothing like {kind}"),
        });
    }
    Ok(by_type(resources))
}

fn by_type(resources: Vec<(&str, Value)>) -> Resources {
    let mut grouped = Resources::new();
    for (kind, properties) in resources {
        grouped.entry(kind.into()).or_default().push(properties);
    }
    for group in grouped.values_mut() {
        group.sort_by_key(|each| each.get("Name").or(each.get("RoleName")).map(Value::to_string));
    }
    grouped
}
