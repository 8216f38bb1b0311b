//! Tries each IAM action of the controller's, with a read or a dry run.

use dovetail_cloud::ClusterFacts;
use futures::future::{OptionFuture, join_all};

use super::ClassSurvey;
use super::small_launch::SmallLaunch;
use crate::api::{Action, Cluster, Diagnostics, DryRun, Error, FleetRequest, Instance, RunRequest, Tags, Template};
use crate::fault::optional;
use crate::launch::is_missing_template;
use crate::{Ec2, tags};

const INSTANCE: &str = "an instance that was launched for a pool";
const TEMPLATE: &str = "a launch template that was made for a class";
const PASS_ROLE: &str = "iam:PassRole";
const PROFILE_WRITES: [&str; 5] = [
    "iam:AddRoleToInstanceProfile",
    "iam:CreateInstanceProfile",
    "iam:DeleteInstanceProfile",
    "iam:RemoveRoleFromInstanceProfile",
    "iam:TagInstanceProfile",
];

#[derive(Debug)]
pub struct Probe {
    /// As IAM policies spell it.
    pub action: String,
    /// The class whose launch was tried. A policy's conditions can allow one and not another.
    pub class: Option<String>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Allowed,
    Failed(Error),
    Untried(Untried),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Untried {
    /// The call would hide or delete real messages.
    WouldTakeMessages,
    /// The action has no dry run.
    WouldWrite,
    /// The call needs this, and none was found.
    Lacks(&'static str),
}

fn probe(action: impl ToString, outcome: Outcome) -> Probe {
    Probe { action: action.to_string(), class: None, outcome }
}

impl<T> From<Result<T, Error>> for Outcome {
    fn from(answer: Result<T, Error>) -> Self {
        answer.map_or_else(Self::Failed, |_| Self::Allowed)
    }
}

/// `None` is a call that was not made for want of `needed`.
fn outcome_with<T>(answer: Option<Result<T, Error>>, needed: &'static str) -> Outcome {
    answer.map_or(Outcome::Untried(Untried::Lacks(needed)), Outcome::from)
}

impl<A: Diagnostics> Ec2<A> {
    /// Actions that these settings and classes never need are left out.
    pub(super) async fn probe_actions(
        &self,
        classes: &[ClassSurvey],
        cluster: &Result<Cluster, Error>,
        instances: &[Instance],
        facts: &ClusterFacts,
        reboots: bool,
    ) -> Vec<Probe> {
        let templates = self.our_templates().await.unwrap_or_default();
        let (of_ec2, of_services, of_existing, of_launches) = futures::join!(
            self.probe_describes(),
            self.probe_services(cluster, facts),
            self.probe_existing(instances, templates.first(), reboots),
            join_all(classes.iter().map(|class| self.probe_launch(class, &templates))),
        );
        let mut probes: Vec<_> = [of_ec2, of_services, of_existing].into_iter().chain(of_launches).flatten().collect();
        if classes.is_empty() {
            probes.extend(unlaunched());
        }
        if classes.is_empty() || classes.iter().any(|class| class.spec.role.is_some()) {
            probes.extend(self.probe_profiles().await);
        }
        probes.sort_by(|a, b| a.action.cmp(&b.action));
        probes
    }

    async fn probe_describes(&self) -> Vec<Probe> {
        let describes = Action::of_controller().filter(|it| it.service() == "ec2" && it.name().starts_with("Describe"));
        let send = async |action: Action| probe(action, self.aws.send_dry_run(DryRun::Describe(action)).await.into());
        join_all(describes.map(|&action| send(action))).await
    }

    async fn probe_services(&self, cluster: &Result<Cluster, Error>, facts: &ClusterFacts) -> Vec<Probe> {
        let (aws, version) = (&self.aws, &facts.version);
        let alias =
            format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/x86_64/standard/recommended/image_id");
        let mut probes = vec![
            probe(Action::DescribeCluster, optional(cluster.clone()).into()),
            probe(Action::GetParameter, optional(aws.get_parameter(&alias).await).into()),
        ];
        if self.asks_for_prices() {
            let terms = [("regionCode", aws.region()), ("instanceType", "m5.large"), ("operatingSystem", "Linux")];
            probes.push(probe(Action::GetProducts, aws.get_products(&terms).await.into()));
        }
        if self.settings.enable_zonal_shift {
            let shifts = OptionFuture::from(cluster.as_ref().ok().map(|it| aws.get_managed_resource(&it.arn))).await;
            probes.push(probe(Action::GetManagedResource, outcome_with(shifts.map(optional), "the cluster's ARN")));
        }
        if let Some(name) = &self.settings.interruption_queue {
            // SQS gives one answer for a queue that is absent and one that the caller may not see.
            probes.push(probe(Action::GetQueueUrl, aws.get_queue_url(name).await.into()));
            let untried = Outcome::Untried(Untried::WouldTakeMessages);
            probes.extend([Action::DeleteMessage, Action::ReceiveMessage].map(|it| probe(it, untried.clone())));
        }
        probes
    }

    /// For a call that needs the name of a profile. IAM checks the right before it looks for the profile, and a policy
    /// may allow only names like the controller's.
    fn absent_profile(&self) -> String {
        format!("{}_0", self.settings.cluster_name)
    }

    async fn probe_profiles(&self) -> Vec<Probe> {
        let mut probes = Vec::from(PROFILE_WRITES.map(|it| probe(it, Outcome::Untried(Untried::WouldWrite))));
        let (one, all) = (self.absent_profile(), self.cluster_path());
        probes.push(probe(Action::GetInstanceProfile, optional(self.aws.get_instance_profile(&one).await).into()));
        probes.push(probe(Action::ListInstanceProfiles, self.aws.list_instance_profiles(&all).await.into()));
        probes
    }

    /// The policy allows these actions only on resources with the cluster's tags, so a made-up ID would prove nothing.
    async fn probe_existing(&self, instances: &[Instance], template: Option<&Template>, reboots: bool) -> Vec<Probe> {
        let cluster = &self.settings.cluster_name;
        let is_ours = |it: &&Instance| tags::is_owned_by(&it.tags, cluster) && it.tags.contains_key(tags::POOL);
        let id = instances.iter().find(is_ours).map(|it| it.id.as_str());
        let tag = Tags::from([(tags::CLUSTER.into(), cluster.clone())]);
        let calls = [
            (Action::CreateTags, id.map(|id| DryRun::CreateTags(id, &tag)), INSTANCE),
            (Action::RebootInstances, id.map(DryRun::RebootInstances), INSTANCE),
            (Action::TerminateInstances, id.map(DryRun::TerminateInstances), INSTANCE),
            (Action::DeleteLaunchTemplate, template.map(|it| DryRun::DeleteLaunchTemplate(&it.id)), TEMPLATE),
        ];
        let send = async |(action, call, needed): (Action, Option<DryRun<'_>>, _)| {
            probe(action, outcome_with(OptionFuture::from(call.map(|it| self.aws.send_dry_run(it))).await, needed))
        };
        let needed = calls.into_iter().filter(|(action, ..)| reboots || *action != Action::RebootInstances);
        join_all(needed.map(send)).await
    }

    async fn probe_launch(&self, class: &ClassSurvey, templates: &[Template]) -> Vec<Probe> {
        // Another class's template has another profile, so its verdict would not be this class's.
        let existing = templates.iter().find(|it| tags::has(&it.tags, tags::CLASS, &class.name));
        let probes = match &class.launch {
            Some(launch) => self.dry_run_launch(launch, existing).await,
            None => None,
        };
        let of_class = |probe| Probe { class: Some(class.name.clone()), ..probe };
        probes.unwrap_or_else(unlaunched).into_iter().map(of_class).collect()
    }

    async fn dry_run_launch(&self, launch: &SmallLaunch, existing: Option<&Template>) -> Option<Vec<Probe>> {
        let (template, mut config) = (launch.templates.first()?, launch.fleet.templates.first()?.clone());
        let (first, has_profile) = (config.overrides.first()?, !template.data.instance_profile.is_empty());
        let run = RunRequest {
            template_name: String::new(),
            instance_type: first.instance_type.clone(),
            subnet_id: first.subnet_id.clone(),
            interfaces: template.data.interfaces.clone(),
            tags: launch.fleet.tags.clone(),
        };
        let mut named = template.clone();
        if !has_profile {
            named.data.instance_profile = self.absent_profile();
        }
        if let Some(existing) = existing {
            config.name.clone_from(&existing.name);
        }
        let fleet = FleetRequest { dry_run: true, templates: vec![config], ..launch.fleet.clone() };
        let (of_template, of_run, of_fleet) = futures::join!(
            self.aws.send_dry_run(DryRun::CreateLaunchTemplate(&named)),
            self.aws.send_dry_run(DryRun::RunInstances(&run, &template.data)),
            self.aws.create_fleet(&fleet),
        );
        let of_fleet = Some(of_fleet).filter(|answer| match answer {
            Err(error) if is_missing_template(&error.code) => false,
            // A fleet must name a template. One that does not exist lacks the tags that a sound policy asks for, so
            // then only a denial on the fleet itself says anything.
            Err(error) if existing.is_none() && error.is_denied() => error.message.contains("fleet/"),
            Err(_) => true,
            Ok(_) => existing.is_some(),
        });
        let passes_role = match &of_run {
            Ok(()) if has_profile => Outcome::Allowed,
            Err(error) if error.message.contains(PASS_ROLE) => Outcome::Failed(error.clone()),
            _ => Outcome::Untried(Untried::Lacks("an instance profile, and a dry run of RunInstances that passes")),
        };
        Some(vec![
            probe(Action::CreateLaunchTemplate, of_template.into()),
            probe(Action::RunInstances, of_run.into()),
            probe(Action::CreateFleet, outcome_with(of_fleet, TEMPLATE)),
            probe(PASS_ROLE, passes_role),
        ])
    }
}

fn unlaunched() -> Vec<Probe> {
    let actions = [Action::CreateFleet, Action::CreateLaunchTemplate, Action::RunInstances].map(|it| it.to_string());
    let untried = Outcome::Untried(Untried::Lacks("a class that can launch"));
    actions.into_iter().chain([PASS_ROLE.into()]).map(|action| probe(action, untried.clone())).collect()
}
