//! The calls of `dovetail doctor`, as requests to the SDK.

use aws_sdk_eventbridge::types::{RuleState, Target};
use aws_sdk_sqs::types::QueueAttributeName;
use dovetail_aws::api::{Action, Diagnostics, DryRun, Error, Queue, Rule};

use crate::actions::WOULD_HAVE_SUCCEEDED;
use crate::transport::incomplete;
use crate::{Client, requests};

/// Sends a request to EC2 with `DryRun`, so that no arm of a `match` can leave the flag out.
macro_rules! dry_run {
    ($client:ident, $action:expr, $request:expr) => {{
        let request = $request.dry_run(true);
        match $client.transport.send($action, || request.clone().send()).await {
            Err(failure) if failure.error.code != WOULD_HAVE_SUCCEEDED => Err(failure.error),
            _ => Ok(()),
        }
    }};
}

impl Diagnostics for Client {
    async fn get_caller_identity(&self) -> Result<String, Error> {
        let action = Action::GetCallerIdentity;
        let reply = self.transport.send(action, || self.sts.get_caller_identity().send()).await?;
        reply.arn.ok_or_else(|| incomplete(action, "the ARN"))
    }

    async fn send_dry_run(&self, call: DryRun<'_>) -> Result<(), Error> {
        let ec2 = &self.ec2;
        match call {
            DryRun::Describe(action) => self.dry_run_describe(action).await,
            DryRun::CreateLaunchTemplate(request) => {
                dry_run!(self, Action::CreateLaunchTemplate, requests::template(ec2, request))
            }
            DryRun::DeleteLaunchTemplate(id) => {
                dry_run!(self, Action::DeleteLaunchTemplate, ec2.delete_launch_template().launch_template_id(id))
            }
            DryRun::RunInstances(request, data) => {
                dry_run!(self, Action::RunInstances, requests::dry_run_without_template(ec2, request, data))
            }
            DryRun::CreateTags(id, tags) => {
                dry_run!(self, Action::CreateTags, ec2.create_tags().resources(id).set_tags(requests::tags(tags)))
            }
            DryRun::RebootInstances(id) => {
                dry_run!(self, Action::RebootInstances, ec2.reboot_instances().instance_ids(id))
            }
            DryRun::TerminateInstances(id) => {
                dry_run!(self, Action::TerminateInstances, ec2.terminate_instances().instance_ids(id))
            }
        }
    }

    async fn get_role(&self, name: &str) -> Result<String, Error> {
        let reply = self.transport.send(Action::GetRole, || self.iam.get_role().role_name(name).send()).await?;
        let arn = reply.role.map(|role| role.arn).filter(|arn| !arn.is_empty());
        arn.ok_or_else(|| incomplete(Action::GetRole, "the role"))
    }

    async fn describe_access_entry(&self, cluster: &str, principal_arn: &str) -> Result<String, Error> {
        let action = Action::DescribeAccessEntry;
        let send = || self.eks.describe_access_entry().cluster_name(cluster).principal_arn(principal_arn).send();
        let reply = self.transport.send(action, send).await?;
        reply.access_entry.and_then(|entry| entry.r#type).ok_or_else(|| incomplete(action, "the entry's type"))
    }

    async fn get_queue_attributes(&self, queue_url: &str) -> Result<Queue, Error> {
        let action = Action::GetQueueAttributes;
        let request = self.sqs.get_queue_attributes().queue_url(queue_url).attribute_names(QueueAttributeName::All);
        let mut attributes =
            self.transport.send(action, || request.clone().send()).await?.attributes.unwrap_or_default();
        let mut take = |name| attributes.remove(&name).filter(|value| !value.is_empty());
        Ok(Queue {
            arn: take(QueueAttributeName::QueueArn).ok_or_else(|| incomplete(action, "the ARN"))?,
            policy: take(QueueAttributeName::Policy),
            kms_key: take(QueueAttributeName::KmsMasterKeyId),
        })
    }

    async fn rules_with_target(&self, arn: &str) -> Result<Vec<Rule>, Error> {
        let send = |token| self.events.list_rule_names_by_target().target_arn(arn).set_next_token(token).send();
        let names =
            self.transport.list(Action::ListRuleNamesByTarget, send, |it| (it.rule_names, it.next_token)).await?;
        futures::future::try_join_all(names.into_iter().map(|name| self.rule(name, arn))).await
    }

    async fn get_service_quota(&self, code: &str) -> Result<u32, Error> {
        let action = Action::GetServiceQuota;
        let send = || self.quotas.get_service_quota().service_code("ec2").quota_code(code).send();
        let value = self.transport.send(action, send).await?.quota.and_then(|quota| quota.value);
        value.map(|value| value as u32).ok_or_else(|| incomplete(action, "the value"))
    }
}

impl Client {
    async fn dry_run_describe(&self, action: Action) -> Result<(), Error> {
        let ec2 = &self.ec2;
        match action {
            Action::DescribeCapacityReservations => dry_run!(self, action, ec2.describe_capacity_reservations()),
            Action::DescribeImages => dry_run!(self, action, ec2.describe_images().owners("self")),
            Action::DescribeInstanceStatus => dry_run!(self, action, ec2.describe_instance_status()),
            Action::DescribeInstanceTypeOfferings => dry_run!(self, action, ec2.describe_instance_type_offerings()),
            Action::DescribeInstanceTypes => dry_run!(self, action, ec2.describe_instance_types()),
            Action::DescribeInstances => dry_run!(self, action, ec2.describe_instances()),
            Action::DescribeLaunchTemplates => dry_run!(self, action, ec2.describe_launch_templates()),
            Action::DescribePlacementGroups => dry_run!(self, action, ec2.describe_placement_groups()),
            Action::DescribeSecurityGroups => dry_run!(self, action, ec2.describe_security_groups()),
            Action::DescribeSpotPriceHistory => dry_run!(self, action, ec2.describe_spot_price_history()),
            Action::DescribeSubnets => dry_run!(self, action, ec2.describe_subnets()),
            _ => Err(Error::refused(action, "Unsupported", "Dovetail has no dry run of this action")),
        }
    }

    async fn rule(&self, name: String, target_arn: &str) -> Result<Rule, Error> {
        let rule = self.transport.send(Action::DescribeRule, || self.events.describe_rule().name(&name).send()).await?;
        let send = |token| self.events.list_targets_by_rule().rule(&name).set_next_token(token).send();
        let mut targets =
            self.transport.list(Action::ListTargetsByRule, send, |it| (it.targets, it.next_token)).await?;
        targets.retain(|target| target.arn == target_arn);
        let changes_event = |target: &Target| {
            let has_path = target.input_path.as_deref().is_some_and(|path| !["", "$"].contains(&path));
            has_path || target.input.is_some() || target.input_transformer.is_some()
        };
        Ok(Rule {
            arn: rule.arn.unwrap_or_default(),
            is_enabled: rule.state.is_some_and(|state| state != RuleState::Disabled),
            pattern: rule.event_pattern,
            has_role: rule.role_arn.is_some() || targets.iter().any(|target| target.role_arn.is_some()),
            changes_event: targets.iter().all(changes_event),
            name,
        })
    }
}
