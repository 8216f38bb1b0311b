//! EC2NodeClasses, from AWSNodeTemplates, provider blocks and v1beta1 classes.

use dovetail_api::ec2::Family;
use dovetail_manifest::Error;
use dovetail_model::{keys, parse_quantity};
use serde_json::{Value, json};

use crate::old::{Draft, Fields, OldObject, set};
use crate::selectors::{self, Selected};

const COMMON: [&str; 4] = ["userData", "instanceProfile", "detailedMonitoring", "context"];
const HOP_LIMIT: &str = "httpPutResponseHopLimit";
const OWN_TAGS: [&str; 4] =
    ["eks:eks-cluster-name", "karpenter.sh/nodepool", "karpenter.sh/nodeclaim", "karpenter.k8s.aws/ec2nodeclass"];

pub(crate) fn of_template(old: &mut OldObject<'_>) -> Result<Vec<Draft>, Error> {
    let metadata = old.metadata()?;
    Ok(vec![of_alpha(old, "spec", metadata)?])
}

pub(crate) fn of_provider(old: &mut OldObject<'_>, name: &str) -> Result<Draft, Error> {
    of_alpha(old, "spec.provider", Fields::from_iter([("name".into(), name.into())]))
}

fn of_alpha(old: &mut OldObject<'_>, path: &str, metadata: Fields) -> Result<Draft, Error> {
    let at = |key: &str| format!("{path}.{key}");
    old.take_each(path, &["apiVersion", "kind"])?;
    if old.take::<Value>(&at("launchTemplate"))?.is_some() {
        let cause = "left out: v1 makes its own launch templates. Copy the image, user data, disks and security \
                     groups of this one into the class";
        old.note(&at("launchTemplate"), cause);
    }
    let mut spec = old.take_each(path, &COMMON)?;
    let subnets = selectors::terms(old, &at("subnetSelector"), Selected::Network)?;
    set(&mut spec, "subnetSelectorTerms", or_placeholder(old, &at("subnetSelector"), subnets, "subnet"));
    let groups = selectors::terms(old, &at("securityGroupSelector"), Selected::Network)?;
    set(&mut spec, "securityGroupSelectorTerms", or_placeholder(old, &at("securityGroupSelector"), groups, "sg"));
    // The old API applied its defaults only if the whole block was absent. If the block was present, EC2's defaults
    // applied.
    let (mut options, default) = match old.take::<Fields>(&at("metadataOptions"))? {
        Some(options) => (options, ("httpTokens", json!("optional"))),
        None => (Fields::new(), (HOP_LIMIT, json!(2))),
    };
    options.entry(default.0).or_insert(default.1);
    set(&mut spec, "metadataOptions", options);
    let images = selectors::terms(old, &at("amiSelector"), Selected::Images)?;
    let mut draft = assemble(old, path, metadata, spec, images)?;
    draft.uses_globals = true;
    Ok(draft)
}

pub(crate) fn of_beta(old: &mut OldObject<'_>) -> Result<Vec<Draft>, Error> {
    let mut spec = old.take_each("spec", &COMMON)?;
    spec.extend(old.take_each("spec", &["role", "subnetSelectorTerms", "securityGroupSelectorTerms"])?);
    spec.extend(old.take_each("spec", &["associatePublicIPAddress", "instanceStorePolicy"])?);
    let mut options: Fields = old.take("spec.metadataOptions")?.unwrap_or_default();
    options.entry(HOP_LIMIT).or_insert(2.into());
    set(&mut spec, "metadataOptions", options);
    let (metadata, images) = (old.metadata()?, old.take("spec.amiSelectorTerms")?.unwrap_or_default());
    Ok(vec![assemble(old, "spec", metadata, spec, images)?])
}

fn assemble(
    old: &mut OldObject<'_>,
    path: &str,
    metadata: Fields,
    mut spec: Fields,
    images: Vec<Value>,
) -> Result<Draft, Error> {
    let at = |key: &str| format!("{path}.{key}");
    let mut tags: Fields = old.take(&at("tags"))?.unwrap_or_default();
    tags.retain(|key, _| {
        let is_own = key.starts_with("kubernetes.io/cluster") || OWN_TAGS.contains(&key.as_str());
        if is_own {
            old.note(&at("tags"), format_args!("{key} is left out: the controller sets that tag itself"));
        }
        !is_own
    });
    set(&mut spec, "tags", tags);
    set(&mut spec, "blockDeviceMappings", disks(old, &at("blockDeviceMappings"))?);
    set_images(old, &at("amiFamily"), &mut spec, images)?;
    Ok(old.draft("karpenter.k8s.aws/v1", "EC2NodeClass", metadata, spec))
}

fn set_images(old: &mut OldObject<'_>, path: &str, spec: &mut Fields, images: Vec<Value>) -> Result<(), Error> {
    let written = old.take::<String>(path)?.unwrap_or_else(|| Family::Al2.to_string());
    let is_ubuntu = written == "Ubuntu";
    let family = Family::ALL.into_iter().find(|family| family.as_str() == written);
    let family =
        family.or(is_ubuntu.then_some(Family::Al2)).ok_or_else(|| old.error(path, "there is no such family"))?;
    match family {
        _ if is_ubuntu => {
            old.note(path, "v1 has no family Ubuntu. Its images boot as AL2's do, so that stands in for it");
            let ebs = json!({"volumeSize": "20Gi", "volumeType": "gp3", "encrypted": true});
            spec.entry("blockDeviceMappings")
                .or_insert(json!([{"deviceName": "/dev/sda1", "rootVolume": true, "ebs": ebs}]));
        }
        Family::Custom => {
            let taint = keys::UNREGISTERED_TAINT;
            old.note(path, format_args!("in v1 the user data must register the node with the taint {taint}:NoExecute"));
        }
        Family::Al2023 if spec.contains_key("userData") => {
            old.note(
                path,
                "in v1 the generated NodeConfig wins over one in userData; move such settings to spec.kubelet",
            );
        }
        _ => {}
    }
    if images.is_empty() && !is_ubuntu && family != Family::Custom {
        old.general_note(
            "an alias that ends in @latest replaces its nodes at each new release of the image; pin a version",
        );
        if family == Family::Al2 {
            old.general_note("EKS has no AL2 images after Kubernetes 1.32; move to AL2023");
        }
        set(spec, "amiSelectorTerms", json!([{"alias": format!("{}@latest", written.to_lowercase())}]));
    } else {
        set(spec, "amiFamily", family.as_str());
        set(spec, "amiSelectorTerms", or_placeholder(old, path, images, "ami"));
    }
    Ok(())
}

/// Returns the terms or, since v1 requires one, a placeholder. The placeholder matches nothing, so the class launches
/// nothing until the user replaces it.
fn or_placeholder(old: &mut OldObject<'_>, path: &str, terms: Vec<Value>, prefix: &str) -> Vec<Value> {
    if !terms.is_empty() {
        return terms;
    }
    let id = format!("{prefix}-placeholder");
    old.note(path, format_args!("v1 needs a selector that the input lacks: replace {id} in the class"));
    vec![json!({"id": id})]
}

/// Converts the disks. v1 accepts sizes only in whole G, Gi, T or Ti, so any other is rounded up to Gi, as it was for
/// EC2 before.
fn disks(old: &mut OldObject<'_>, path: &str) -> Result<Vec<Value>, Error> {
    let mut disks: Vec<Value> = old.take(path)?.unwrap_or_default();
    for (index, disk) in disks.iter_mut().enumerate() {
        let Some(size) = disk.pointer_mut("/ebs/volumeSize") else { continue };
        let text = size.as_str().map_or_else(|| size.to_string(), str::to_owned);
        if !matches!(text.trim_start_matches(|it: char| it.is_ascii_digit()), "G" | "Gi" | "T" | "Ti") {
            let bytes = parse_quantity(keys::EPHEMERAL_STORAGE, &text)
                .map_err(|cause| old.error(&format!("{path}[{index}].ebs.volumeSize"), cause))?;
            *size = format!("{}Gi", bytes.unsigned_abs().div_ceil(1 << 30)).into();
        }
    }
    Ok(disks)
}
