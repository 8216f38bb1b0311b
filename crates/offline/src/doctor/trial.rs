//! Whether a trial launch is safe and which pool it uses, and what earlier ones left behind.

use dovetail_aws::api::{Action, InstanceState};
use dovetail_aws::doctor::{Outcome, Survey, TRIAL_KEY};
use dovetail_cloud::ClusterFacts;
use dovetail_model::{Name, Price};

use super::cluster::has_other_authority;
use crate::checks::{Findings, Topic};

/// In dollars an hour. A dearer node is launched only from a pool that the user has named.
const MOST_UNASKED: f64 = 1.0;
const NEEDED_TO_CLEAN_UP: [Action; 6] = [
    Action::DeleteLaunchTemplate,
    Action::DescribeInstances,
    Action::DescribeLaunchTemplates,
    Action::GetInstanceProfile,
    Action::ListInstanceProfiles,
    Action::TerminateInstances,
];

/// The named pool, or else the one with the cheapest small node. An error is why nothing may be launched, and the remedy.
pub fn choose_pool<'a>(
    survey: &'a Survey,
    facts: &ClusterFacts,
    named: Option<&str>,
) -> Result<(&'a Name, Price), (String, &'static str)> {
    for probe in &survey.probes {
        if let Outcome::Failed(error) = &probe.outcome
            && error.is_denied()
            && NEEDED_TO_CLEAN_UP.contains(&error.action)
        {
            return Err((
                format!("cleaning up needs {}, which is denied", error.action),
                "Use credentials that allow it",
            ));
        }
    }
    if has_other_authority(survey, facts) {
        let detail = "the node might join another cluster than the kubeconfig's".into();
        return Err((detail, "See the warning about the EKS cluster"));
    }
    let pools = survey.classes.iter().flat_map(|class| &class.pools);
    let pools = pools.filter(|pool| named.is_none_or(|name| pool.name == name));
    match pools.filter_map(|pool| Some((&pool.name, pool.trial_price?))).min_by_key(|&(_, price)| price) {
        Some((name, price)) if named.is_none() && price.per_hour() > MOST_UNASKED => Err((
            format!("the cheapest node, of NodePool {name}, costs {price}"),
            "To accept that, name it with --pool",
        )),
        Some(found) => Ok(found),
        None => {
            let which = named.map(|name| format!(" named {name}")).unwrap_or_default();
            let remedy = "Correct what was found about the pool and its class, or pass others with -f";
            Err((format!("no NodePool{which} can launch a node on demand"), remedy))
        }
    }
}

/// A process that was killed cannot clean up.
pub(super) fn check_leftovers(survey: &Survey, findings: &mut Findings) {
    let alive = survey.instances.iter().flatten().filter(|instance| instance.state != InstanceState::ShuttingDown);
    for (instance, trial) in alive.filter_map(|instance| Some((instance, instance.tags.get(TRIAL_KEY)?))) {
        let detail = format!("the trial {trial} launched it at {:.0}, and has not removed it", instance.launched);
        let remedy = format!("Unless that trial still runs: {}", remove_by_hand(&survey.region, &instance.id));
        findings.warn(Topic::Aws, format!("instance {}", instance.id), detail, remedy);
    }
}

pub fn remove_by_hand(region: &str, instance_ids: &str) -> String {
    format!("`aws ec2 terminate-instances --region {region} --instance-ids {instance_ids}`")
}
