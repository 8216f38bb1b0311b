//! One instance that is launched from a copy of a class, and all that it needs.

use std::collections::BTreeSet;

use dovetail_api::ec2::Family;
use dovetail_cloud::{ClusterFacts, Lookup, Provider};
use dovetail_model::Pool;
use serde_json::{Value, json};

use super::TRIAL_KEY;
use super::small_launch::SmallLaunch;
use crate::api::{Aws, Error, FleetRequest, InstanceState, is_throttling};
use crate::fault::without_encoded_reason;
use crate::launch::is_missing_template;
use crate::takeover::faults_of;
use crate::{Class, Ec2, class, tags};

/// It remembers what it may have made. No call may be dropped before it returns, or that record would be incomplete.
pub struct Trial<'a, A> {
    ec2: &'a Ec2<A>,
    pool: &'a Pool,
    name: String,
    /// The class under the trial's name, so that cleaning up cannot touch what belongs to the original.
    copy: Value,
    launch: Option<SmallLaunch>,
    attempts: u32,
    instances: BTreeSet<String>,
    /// A request for a fleet got no clear answer.
    is_in_doubt: bool,
}

#[derive(Debug)]
pub struct TrialInstance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct TrialError {
    pub cause: String,
    /// Nothing was launched, and the same call may succeed soon.
    pub may_pass: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    NeverLaunched,
    /// An instance may exist, but EC2 does not show it yet.
    Unseen,
    ShuttingDown,
    Terminated,
}

fn lasting(cause: impl ToString) -> TrialError {
    TrialError { cause: cause.to_string(), may_pass: false }
}

/// A new profile or template takes some seconds to be visible throughout EC2.
fn may_pass(code: &str, message: &str) -> bool {
    let lacks_profile =
        ["Invalid IAM Instance Profile", "no associated IAM Roles"].iter().any(|it| message.contains(it));
    lacks_profile || is_missing_template(code) || is_throttling(code)
}

impl<'a, A: Aws> Trial<'a, A> {
    /// Calls nothing. `name` must be unique. Fails if the node might register without the trial's taint.
    pub fn new(ec2: &'a Ec2<A>, pool: &'a Pool, class: &Value, name: &str) -> Result<Self, TrialError> {
        let spec = class::parse(&class.to_string()).map_err(lasting)?.spec.unwrap_or_default();
        let sets_taints = spec.user_data.as_deref().is_some_and(|text| text.contains("register-with-taints"));
        if spec.family() == Family::Custom || sets_taints {
            return Err(lasting("the class's own user data decides the node's taints, so other pods could land on it"));
        }
        let status = json!({"instanceProfile": class["status"]["instanceProfile"]});
        let metadata = json!({"name": name, "uid": name});
        let mut copy = json!({"metadata": metadata, "spec": class["spec"], "status": status});
        for field in ["apiVersion", "kind"] {
            copy[field] = class[field].clone();
        }
        let (launch, attempts, instances, is_in_doubt) = Default::default();
        Ok(Self { ec2, pool, name: name.into(), copy, launch, attempts, instances, is_in_doubt })
    }

    /// Resolves the class as the controller does. That makes an instance profile, unless the class has one already.
    /// Returns the profile's name.
    pub async fn prepare(&mut self, facts: &ClusterFacts) -> Result<String, TrialError> {
        self.ec2.see_pools(&self.name, &[self.pool]);
        let lookup = Lookup { json: &self.copy.to_string(), previous: None, cluster: facts, read_only: false };
        let mut reading =
            self.ec2.look_up(lookup).await.map_err(|error| TrialError { cause: error.to_string(), may_pass: true })?;
        // IAM may not list a new profile yet, and this is how `release` still finds it.
        if let Some(profile) = reading.status.as_ref().and_then(|status| status.get("instanceProfile")) {
            self.copy["status"]["instanceProfile"] = profile.clone();
        }
        // A dry run that waits for a new profile settles nothing, and the launch waits for that too.
        reading.findings.retain(|condition| condition.status.is_some());
        if let Some(fault) = faults_of(&reading.findings).first() {
            return Err(lasting(fault.for_caller()));
        }
        let class: Class = reading.class.ok_or_else(|| lasting("the class did not resolve"))?;
        let mut launch = self.ec2.small_launch(&class, self.pool, &self.name).map_err(|it| lasting(it.message()))?;
        // A controller would terminate an instance that has a class's tag and no claim. IAM does not ask for that tag.
        launch.fleet.tags.remove(tags::CLASS);
        launch.fleet.tags.extend([TRIAL_KEY, tags::NAME].map(|key| (key.into(), self.name.clone())));
        self.launch = Some(launch);
        Ok(class.profile.name)
    }

    /// Makes one attempt. It may be repeated only after an error that may pass.
    pub async fn launch(&mut self) -> Result<TrialInstance, TrialError> {
        let launch = self.launch.as_ref().ok_or_else(|| lasting("the class has not been resolved"))?;
        let failed = |error: Error| TrialError {
            may_pass: !error.may_have_acted && may_pass(&error.code, &error.message),
            cause: error.brief(),
        };
        for template in &launch.templates {
            self.ec2.ensure_template(template).await.map_err(failed)?;
        }
        self.attempts += 1;
        let request =
            FleetRequest { client_token: Some(format!("{}-{}", self.name, self.attempts)), ..launch.fleet.clone() };
        let answer = self.ec2.aws.create_fleet(&request).await;
        self.is_in_doubt |= answer.as_ref().is_err_and(|error| error.may_have_acted);
        let fleet = answer.map_err(failed)?;
        self.instances.extend(fleet.instances.iter().map(|instance| instance.id.clone()));
        if let Some(first) = fleet.instances.into_iter().next() {
            let zone = first.zone.unwrap_or_default();
            return Ok(TrialInstance { id: first.id, instance_type: first.instance_type, zone });
        }
        let causes = fleet.errors.iter().map(|it| format!("{}: {}", it.code, without_encoded_reason(&it.message)));
        let causes = Vec::from_iter(causes.collect::<BTreeSet<_>>()).join("; ");
        Err(TrialError {
            cause: format!("ec2:CreateFleet launched nothing: {causes}"),
            may_pass: fleet.errors.iter().any(|error| may_pass(&error.code, &error.message)),
        })
    }

    /// The IDs of the instances that are known to have been launched.
    pub fn instances(&self) -> impl Iterator<Item = &str> {
        self.instances.iter().map(String::as_str)
    }

    /// Tells the instance to end, unless it is ending. Call it until it says `Terminated` or `NeverLaunched`.
    pub async fn terminate(&mut self) -> Result<Ending, TrialError> {
        let aws = &self.ec2.aws;
        if self.is_in_doubt && self.instances.is_empty() {
            let found = aws.describe_instances(&[tags::filter(TRIAL_KEY, &self.name)]).await;
            let found = found.map_err(|error| TrialError { may_pass: !error.is_denied(), cause: error.brief() })?;
            let own = found.into_iter().filter(|instance| tags::has(&instance.tags, TRIAL_KEY, &self.name));
            self.instances.extend(own.map(|instance| instance.id));
        }
        let mut states = Vec::new();
        for id in &self.instances {
            let seen = aws.describe_instance(id).await.ok().flatten().map(|instance| instance.state);
            if matches!(seen, Some(InstanceState::ShuttingDown | InstanceState::Terminated)) {
                states.push(seen);
                continue;
            }
            // IAM denies a call on an instance whose tags it cannot see yet.
            let failed = |it: Error| TrialError { may_pass: seen.is_none() || !it.is_denied(), cause: it.brief() };
            states.push(aws.terminate_instance(id).await.map_err(failed)?);
        }
        Ok(match states.as_slice() {
            [] if !self.is_in_doubt => Ending::NeverLaunched,
            all if all.is_empty() || all.contains(&None) => Ending::Unseen,
            all if all.iter().all(|state| *state == Some(InstanceState::Terminated)) => Ending::Terminated,
            _ => Ending::ShuttingDown,
        })
    }

    /// Deletes the launch templates and the instance profile that the trial made.
    pub async fn release(&self) -> Result<(), TrialError> {
        let copy = class::parse(&self.copy.to_string()).map_err(lasting)?;
        // EC2 may not list a new template yet, and a request whose reply was lost may have made one.
        let made = self.ec2.delete_templates_made_here().await;
        let listed = self.ec2.delete_templates_of(&self.name).await;
        let has_role = copy.spec.as_ref().is_some_and(|spec| spec.role.is_some());
        let profiles = if has_role { self.ec2.delete_profiles_of(&copy).await } else { Ok(()) };
        made.and(listed).and(profiles).map_err(|error| lasting(error.brief()))
    }
}
