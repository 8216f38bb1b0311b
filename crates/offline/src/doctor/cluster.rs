//! The cluster's version and CRDs, the controller's replicas, and whether the cluster is the one that EKS describes.

use dovetail_api::crd::{self, Definition};
use dovetail_aws::doctor::Survey;
use dovetail_cloud::ClusterFacts;
use dovetail_controller::Error;
use dovetail_model::ClassKind;
use dovetail_state::GatedKinds;

use super::unanswered;
use crate::checks::{Findings, Installation, Severity, Topic};

/// The CRDs' validation rules need this version.
const OLDEST: (u32, u32) = (1, 30);
/// The version whose scheduler Dovetail models.
const TESTED: (u32, u32) = (1, 34);

pub(super) fn check_version(facts: &Result<ClusterFacts, Error>, findings: &mut Findings) {
    let (topic, subject) = (Topic::Version, "Kubernetes");
    let version = match facts {
        Ok(facts) => &facts.version,
        Err(error) => return findings.unknown(topic, subject, error, "Run this again once the API server answers"),
    };
    let [oldest, tested] = [OLDEST, TESTED].map(|(major, minor)| format!("{major}.{minor}"));
    match version.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok())) {
        None => {
            let remedy = format!("Make sure that it is {oldest} or later");
            findings.unknown(topic, subject, format!("its version reads {version:?}"), remedy);
        }
        Some(found) if found < OLDEST => {
            findings.fail(topic, subject, format!("it is {version}"), format!("Upgrade it to {oldest} or later"));
        }
        Some(found) if found > TESTED => {
            let detail = format!("it is {version}, and Dovetail plans by the scheduling rules of {tested}");
            findings.warn(topic, subject, detail, "If pods use newer scheduling features, try --dry-run first");
        }
        Some(_) => findings.pass(topic, subject, format!("it is {version}")),
    }
}

pub(super) fn check_replicas(installation: &Installation, findings: &mut Findings) {
    let Some(id) = &installation.deployment else { return };
    let (subject, namespace, name) = (format!("Deployment {id}"), &id.namespace, &id.name);
    let (wanted, available) = (installation.wanted_replicas, installation.available_replicas);
    let detail = format!("replicas available: {available} of {wanted}");
    if wanted == 0 {
        let remedy = format!("Run `kubectl -n {namespace} scale deploy/{name} --replicas 2`");
        findings.warn(Topic::Object, subject, "it is scaled to 0, so it launches and removes nothing", remedy);
    } else if available < wanted {
        let severity = if available == 0 { Severity::Failed } else { Severity::Warning };
        let remedy = format!("Describe its pods, and read `kubectl -n {namespace} logs deploy/{name}`");
        findings.add(severity, Topic::Object, subject, detail, remedy);
    } else {
        findings.pass(Topic::Object, subject, detail);
    }
}

/// A CRD, and whether the controller refuses to start without it.
pub(super) type Crd = (&'static Definition, bool);

pub(super) fn crds_for(class: ClassKind, gated: GatedKinds) -> Vec<Crd> {
    let is_required = |definition: &Definition| match definition.kind {
        "NodePool" | "NodeClaim" => Some(true),
        "NodeOverlay" => gated.overlays.then_some(true),
        "CapacityBuffer" => gated.buffers.then_some(true),
        "DisruptionPolicy" | "PricingPolicy" => Some(false),
        kind => (kind == class.kind).then_some(true),
    };
    crd::all().iter().filter_map(|definition| Some((definition, is_required(definition)?))).collect()
}

pub(super) fn groups_of(crds: &[Crd]) -> Vec<&'static str> {
    crds.iter().map(|(definition, _)| group(definition.api_version)).collect()
}

fn group(api_version: &str) -> &str {
    api_version.split('/').next().unwrap_or_default()
}

/// `served` has API versions and kinds.
pub(super) fn check_crds(
    crds: &[Crd],
    served: &Result<Vec<(String, String)>, Error>,
    is_installed: bool,
    findings: &mut Findings,
) {
    // Applying all of `dovetail crds` would also replace the CRDs of a Karpenter that still runs.
    const INSTALL: &str = "Install or upgrade the chart, without dryRun. If you manage CRDs yourself, \
                           `dovetail crds | kubectl create -f -` adds only those that are missing";
    let served = match served {
        Ok(served) => served,
        Err(error) => return findings.unknown(Topic::Kind, "CRDs", error, "This check needs `get` on /apis"),
    };
    for &(ours, is_required) in crds {
        let same_kind =
            served.iter().filter(|(version, kind)| kind == ours.kind && group(version) == group(ours.api_version));
        let (name, versions) = (ours.crd_name(), same_kind.map(|(version, _)| version.as_str()).collect::<Vec<_>>());
        if versions.contains(&ours.api_version) {
            findings.pass(Topic::Kind, name, "the CRD is installed");
        } else if versions.is_empty() {
            let severity = if is_required && is_installed { Severity::Failed } else { Severity::Warning };
            findings.add(severity, Topic::Kind, name, "the CRD is not installed", INSTALL);
        } else {
            let detail = format!("it is served as {}, and Dovetail reads {}", versions.join(", "), ours.api_version);
            findings.fail(Topic::Kind, name, detail, "Upgrade the CRD. `dovetail convert` rewrites older manifests");
        }
    }
}

/// Whether nodes would be given a certificate authority other than that of the EKS cluster that they are sent to.
pub(super) fn has_other_authority(survey: &Survey, facts: &ClusterFacts) -> bool {
    let ours = survey.settings.cluster_ca_bundle.as_deref().or(facts.ca_bundle.as_deref());
    let of_eks = survey.cluster.as_ref().ok().and_then(|cluster| cluster.certificate_authority.as_deref());
    ours.zip(of_eks).is_some_and(|(ours, of_eks)| ours.trim() != of_eks.trim())
}

pub(super) fn check_eks(survey: &Survey, facts: &ClusterFacts, findings: &mut Findings) {
    let (topic, subject) = (Topic::Aws, format!("EKS cluster {}", survey.settings.cluster_name));
    match &survey.cluster {
        Err(error) if error.is_not_found() => {
            // With an endpoint, the cluster need not be one of EKS's.
            let severity =
                if survey.settings.cluster_endpoint.is_some() { Severity::Warning } else { Severity::Failed };
            let detail = format!("this account has none of that name in {}", survey.region);
            findings.add(severity, topic, subject, detail, "Check --cluster-name, --region and your credentials");
        }
        Err(error) => unanswered(topic, &subject, error, findings),
        Ok(_) if has_other_authority(survey, facts) => findings.warn(
            topic,
            subject,
            "its certificate authority differs from the one that nodes would get, so this may be another cluster",
            "Check --context and --cluster-name. Behind a proxy, pass EKS's with -- --cluster-ca-bundle=BASE64",
        ),
        Ok(cluster) => findings.pass(topic, subject, format!("it is {}", cluster.arn)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_version_fails_and_a_new_one_warns() {
        use Severity::*;
        for (version, expected) in
            [("1.9", Failed), ("1.29", Failed), ("1.30", Passed), ("1.35", Warning), ("2.0", Warning), (".", Unknown)]
        {
            let mut findings = Findings::default();
            check_version(&Ok(ClusterFacts { version: version.into(), ..ClusterFacts::default() }), &mut findings);
            assert_eq!(findings.into_sorted()[0].severity, expected, "{version}");
        }
    }

    #[test]
    fn a_controller_with_no_available_replica_fails() {
        use Severity::*;
        for (available_replicas, wanted_replicas, expected) in
            [(0, 2, Failed), (1, 2, Warning), (0, 0, Warning), (2, 2, Passed), (3, 2, Passed)]
        {
            let deployment = Some(dovetail_model::ObjectId::new("kube-system", "dovetail"));
            let installation = Installation { deployment, wanted_replicas, available_replicas, ..Default::default() };
            let mut findings = Findings::default();
            check_replicas(&installation, &mut findings);
            assert_eq!(findings.into_sorted()[0].severity, expected, "{installation:?}");
        }
    }

    #[test]
    fn a_crd_of_an_earlier_api_fails_even_before_the_installation() {
        let (crds, mut findings) = (crds_for(dovetail_aws::CLASS_KIND, GatedKinds::default()), Findings::default());
        check_crds(&crds, &Ok(vec![("karpenter.sh/v1beta1".into(), "NodePool".into())]), false, &mut findings);
        let found = findings.into_sorted();
        assert_eq!((found[0].severity, &*found[0].subject), (Severity::Failed, "nodepools.karpenter.sh"));
        assert_eq!(found[1].severity, Severity::Warning);
    }
}
