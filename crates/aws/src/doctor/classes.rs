//! What one class refers to, and what its pools can buy.

use std::collections::BTreeMap;

use dovetail_api::ec2::Spec;
use dovetail_cloud::{ClusterFacts, Lookup, ProviderCondition};
use dovetail_model::{Claim, Name, Pool, Price};
use serde_json::Value;

use super::small_launch::{NO_TYPES, SmallLaunch, requirements_of};
use super::{NodeRole, Quota};
use crate::api::{Diagnostics, Error, SecurityGroup, Subnet};
use crate::class::{self, check_spec};
use crate::fault::Fault;
use crate::launch::allowed;
use crate::takeover::{LookupFault, faults_of};
use crate::{CLASS_KIND, Class, Ec2};

/// Stands in for a trial's name in a dry run.
const DRY_RUN_NAME: &str = "dovetail-doctor";

#[derive(Debug)]
pub struct ClassSurvey {
    pub name: String,
    pub spec: Spec,
    /// Why the class would not be ready. An error if AWS failed in a way that may pass.
    pub faults: Result<Vec<LookupFault>, String>,
    /// This list and the next two are empty if their lookup failed, and `faults` says why.
    pub subnets: Vec<Subnet>,
    /// Other subnets, from which the VPC CNI also gives pods their addresses.
    pub pod_subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    pub pods_share_subnet: bool,
    pub role: Result<NodeRole, Error>,
    /// Empty unless the class resolved.
    pub pools: Vec<PoolSurvey>,
    /// The requests for its dry runs.
    pub(super) launch: Option<SmallLaunch>,
}

#[derive(Debug)]
pub struct PoolSurvey {
    pub name: Name,
    pub allows_some_type: bool,
    /// For each quota that the pool draws on, the vCPUs of the smallest type that it allows.
    pub smallest: BTreeMap<Quota, u32>,
    /// The most that a trial's instance would cost.
    pub trial_price: Option<Price>,
}

fn invalid(reason: &str, message: String) -> Vec<LookupFault> {
    vec![LookupFault(ProviderCondition::fails(class::status::VALIDATION, reason, message))]
}

impl<A: Diagnostics> Ec2<A> {
    pub(super) async fn survey_class(&self, object: &Value, pools: &[&Pool], facts: &ClusterFacts) -> ClassSurvey {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let json = object.to_string();
        let spec = class::parse(&json).ok().and_then(|class| class.spec).unwrap_or_default();
        // A lookup gives no part unless it has all, and one fault should not hide the state of the network.
        let (resolved, subnets, groups, role) = futures::join!(
            self.resolve_for_launch(&json, facts),
            self.find_subnets(&spec, None),
            self.find_security_groups(&spec, None),
            self.survey_role(&spec),
        );
        let (subnets, pod_subnets) = subnets.map(|found| (found.list, found.for_pods)).unwrap_or_default();
        let (class, faults) = match resolved {
            Ok((class, faults)) => (class, Ok(faults)),
            Err(cause) => (None, Err(cause)),
        };
        let mut survey = ClassSurvey {
            name: name.into(),
            pods_share_subnet: class.as_ref().is_none_or(|it| it.pods_share_subnet(self.settings.reserved_enis)),
            security_groups: groups.map(|found| found.list).unwrap_or_default(),
            pools: Vec::new(),
            launch: None,
            spec,
            faults,
            subnets,
            pod_subnets,
            role,
        };
        let Some(class) = class else { return survey };
        for pool in pools.iter().filter(|pool| pool.template.class == CLASS_KIND.named(name)) {
            let launch = self.small_launch(&class, pool, DRY_RUN_NAME).ok();
            survey.pools.push(self.survey_pool(&class, pool, launch.as_ref()));
            survey.launch = survey.launch.or(launch);
        }
        if survey.launch.is_none() {
            match self.small_launch(&class, &Pool::default(), DRY_RUN_NAME) {
                Ok(launch) => survey.launch = Some(launch),
                // Some faults show only once the template is built, such as user data that is too large.
                Err(Fault::Refused { reason, message }) if reason != NO_TYPES => {
                    survey.faults = Ok(invalid(reason, message))
                }
                Err(_) => {}
            }
        }
        survey
    }

    /// A read-only lookup, and the part of validation that needs no launch template.
    async fn resolve_for_launch(
        &self,
        json: &str,
        facts: &ClusterFacts,
    ) -> Result<(Option<Class>, Vec<LookupFault>), String> {
        let reading = match self.look_up(Lookup { json, previous: None, cluster: facts, read_only: true }).await {
            Ok(reading) => reading,
            Err(dovetail_cloud::Error::Unavailable(cause)) => return Err(cause),
            Err(error) => return Ok((None, invalid("InvalidClass", error.to_string()))),
        };
        let Some(mut class) = reading.class else { return Ok((None, faults_of(&reading.findings))) };
        let checked = check_spec(&class.spec, self.settings.sizing(), &self.region.inventory().types);
        match checked.and(self.join_details(class.spec.family(), facts).await) {
            Ok(join) => class.join = join,
            Err(Fault::Passing(cause)) => return Err(cause),
            Err(Fault::Refused { reason, message } | Fault::Absent { reason, message }) => {
                return Ok((None, invalid(reason, message)));
            }
        }
        Ok((Some(class), Vec::new()))
    }

    fn survey_pool(&self, class: &Class, pool: &Pool, launch: Option<&SmallLaunch>) -> PoolSurvey {
        let (catalog, mut claim) = (self.catalog_of(class), Claim::default());
        claim.spec.requirements = requirements_of(pool).collect();
        let mut choices = allowed(&catalog, &claim);
        // A pool that merely does not rule out accelerators needs no quota for them.
        if choices.iter().any(|choice| !choice.instance_type.is_last_resort) {
            choices.retain(|choice| !choice.instance_type.is_last_resort);
        }
        let mut smallest = BTreeMap::new();
        for choice in &choices {
            let Some(quota) = Quota::of(&choice.instance_type.name, choice.capacity_type()) else { continue };
            let vcpus = u32::try_from(choice.instance_type.capacity.cpu / 1000).unwrap_or_default();
            smallest.entry(quota).and_modify(|least: &mut u32| *least = vcpus.min(*least)).or_insert(vcpus);
        }
        PoolSurvey {
            name: pool.meta.name.clone(),
            allows_some_type: !choices.is_empty(),
            smallest,
            trial_price: launch.map(|launch| launch.highest_price),
        }
    }
}
