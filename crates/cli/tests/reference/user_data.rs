//! Public users' classes give user data.

use anyhow::{Context, Result};
use dovetail_api::Ec2NodeClass;
use dovetail_api::ec2::Family;
use dovetail_aws_userdata::{Inputs, check, render};
use dovetail_manifest as manifest;

use crate::crds::karpenter_directory;

#[test]
fn every_accepted_real_class_renders() -> Result<()> {
    let inputs = Inputs {
        cluster_name: "reference-cluster".into(),
        endpoint: "https://api.example.com".into(),
        // As long as EKS's.
        ca_bundle: Some("AAAA".repeat(370)),
        service_cidr: Some("10.100.0.0/16".into()),
        cluster_dns: Some("10.100.0.10".parse()?),
        max_pods: 58,
        ..Inputs::default()
    };
    let directory = karpenter_directory().join("manifests");
    let index = std::fs::read_to_string(directory.join("index.csv"))?;
    let files = index.lines().filter_map(|row| Some(row.split_once(",accept,")?.0));
    let (mut with_user_data, mut noted) = (0, Vec::new());
    for file in files.filter(|file| file.starts_with("real/")) {
        manifest::read(&[directory.join(file)], |document| -> Result<()> {
            if !document.is::<Ec2NodeClass>() {
                return Ok(());
            }
            let spec = document.parse::<Ec2NodeClass>()?.spec.context(file.to_owned())?;
            let findings = check(&spec);
            assert_eq!(findings.errors, [], "{file}");
            noted.extend(findings.notes.iter().map(|note| format!("{file}: {note}")));
            let text = render(&spec, &inputs).context(file.to_owned())?;
            match spec.family() {
                Family::Custom => assert_eq!(text, spec.user_data.clone().unwrap_or_default(), "{file}"),
                _ => assert!(text.contains(&inputs.cluster_name), "{file}"),
            }
            with_user_data += usize::from(spec.user_data.is_some());
            Ok(())
        })?;
    }
    assert!(with_user_data > 0);
    // Karpenter replaces it too.
    assert!(noted.iter().all(|note| note.contains("`maxPods` is replaced")), "{noted:#?}");
    Ok(())
}
