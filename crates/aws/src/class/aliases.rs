//! The SSM parameters behind an AMI alias.

use dovetail_api::ec2::{Alias, Family};

use super::image_choice::Variant::{self, Neuron, Nvidia, Standard, Windows};
use crate::fault::Fault;

/// A parameter's name, and the machines that its image serves.
pub(super) type Parameter = (String, Vec<Variant>);

/// `kubernetes` is a version such as `1.34`.
pub(super) fn parameters(alias: Alias<'_>, kubernetes: &str) -> Result<Vec<Parameter>, Fault> {
    let Alias { family, version } = alias;
    let minor = kubernetes.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    let unsupported = |why: &str| Fault::Refused {
        reason: "UnsupportedAlias",
        message: format!("{why}, and the cluster runs {kubernetes}"),
    };
    let eks = |directory: &str, image: &str| match version {
        "latest" => format!("eks/optimized-ami/{kubernetes}/{directory}/recommended"),
        _ => format!("eks/optimized-ami/{kubernetes}/{directory}/amazon-eks-{image}-{kubernetes}-{version}"),
    };
    let al2023 = |architecture: &str, kind: &str| {
        eks(&format!("amazon-linux-2023/{architecture}/{kind}"), &format!("node-al2023-{architecture}-{kind}"))
    };
    let bottlerocket = |flavour: &str, architecture: &str| {
        format!("bottlerocket/aws-k8s-{kubernetes}{flavour}/{architecture}/{}", version.trim_start_matches('v'))
    };
    let windows = |year: &str| {
        let path = format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}");
        vec![(path, vec![Windows(family)])]
    };
    let paths = match family {
        Family::Al2 if minor >= Some(33) => return Err(unsupported("EKS has no AL2 images after Kubernetes 1.32")),
        Family::Windows2025 if minor.is_some_and(|minor| minor < 35) => {
            return Err(unsupported("EKS has no Windows Server 2025 images before Kubernetes 1.35"));
        }
        Family::Al2 => vec![
            (eks("amazon-linux-2", "node"), vec![Standard]),
            (eks("amazon-linux-2-arm64", "arm64-node"), vec![Standard]),
            (eks("amazon-linux-2-gpu", "gpu-node"), vec![Nvidia, Neuron]),
        ],
        Family::Al2023 => vec![
            (al2023("x86_64", "standard"), vec![Standard]),
            (al2023("x86_64", "nvidia"), vec![Nvidia]),
            (al2023("x86_64", "neuron"), vec![Neuron]),
            (al2023("arm64", "standard"), vec![Standard]),
            (al2023("arm64", "nvidia"), vec![Nvidia]),
        ],
        Family::Bottlerocket => vec![
            (bottlerocket("", "x86_64"), vec![Standard, Neuron]),
            (bottlerocket("", "arm64"), vec![Standard]),
            (bottlerocket("-nvidia", "x86_64"), vec![Nvidia]),
            (bottlerocket("-nvidia", "arm64"), vec![Nvidia]),
        ],
        Family::Windows2019 => windows("2019"),
        Family::Windows2022 => windows("2022"),
        Family::Windows2025 => windows("2025"),
        Family::Custom => Vec::new(),
    };
    Ok(paths.into_iter().map(|(path, variants)| (format!("/aws/service/{path}/image_id"), variants)).collect())
}
