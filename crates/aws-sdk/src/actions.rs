//! Each call of the provider, as a request to the SDK.

use std::time::{Duration, SystemTime};

use aws_sdk_ec2::types::LocationType;
use aws_sdk_pricing::types::FilterType;
use aws_smithy_types::error::operation::BuildError;
use dovetail_aws::api::{
    Action, Aws, Cluster, Error, Filter, Fleet, FleetRequest, Image, Instance, InstanceProfile, InstanceState,
    InstanceStatus, Message, PlacementGroup, Reservation, RunRequest, SecurityGroup, SpotPrice, Subnet, Tags, Template,
    TemplateRequest, TypeOffering, ZonalShift, is_throttling,
};
use dovetail_aws_catalog::TypeFacts;
use prometheus_client::registry::Registry;

use crate::requests::{self, unless_empty};
use crate::transport::{Call, incomplete};
use crate::{Client, replies};

/// The largest page that most actions allow.
const PAGE: i32 = 1000;
const PAGE_OF_TYPES: i32 = 100;
const PAGE_OF_TEMPLATES: i32 = 200;
const PAGE_OF_PRODUCTS: i32 = 100;

const MAX_MESSAGES: i32 = 10;
const LONGEST_POLL: Duration = Duration::from_secs(20);
const LONGEST_VISIBILITY: Duration = Duration::from_secs(12 * 60 * 60);

/// The error code that EC2 returns when a dry run would have succeeded.
pub(crate) const WOULD_HAVE_SUCCEEDED: &str = "DryRunOperation";

/// Every page of an EC2 Describe action that takes filters, given the fields that hold its items and their IDs.
macro_rules! search {
    ($client:ident, $action:ident, $request:expr, $filters:ident, $items:ident, $id:ident) => {
        $client.transport.search(
            Action::$action,
            $filters,
            |filters, token| $request.set_filters(filters).set_next_token(token).send(),
            |page| (page.$items, page.next_token),
            |item| item.$id(),
        )
    };
}

impl Aws for Client {
    fn region(&self) -> &str {
        &self.region
    }

    fn register_metrics(&self, registry: &mut Registry) {
        self.transport.metrics.register(registry);
    }

    async fn describe_instance_types(&self) -> Result<Vec<TypeFacts>, Error> {
        let send = |token| self.ec2.describe_instance_types().max_results(PAGE_OF_TYPES).set_next_token(token).send();
        let types = self.transport.list(Action::DescribeInstanceTypes, send, |it| (it.instance_types, it.next_token));
        Ok(types.await?.iter().filter_map(replies::type_facts).collect())
    }

    async fn describe_instance_type_offerings(&self) -> Result<Vec<TypeOffering>, Error> {
        let request = self.ec2.describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
        let offerings = self.transport.list(
            Action::DescribeInstanceTypeOfferings,
            |token| request.clone().max_results(PAGE).set_next_token(token).send(),
            |page| (page.instance_type_offerings, page.next_token),
        );
        Ok(offerings.await?.into_iter().map(replies::offering).collect())
    }

    async fn describe_spot_price_history(&self) -> Result<Vec<SpotPrice>, Error> {
        // A history that starts now contains only the current price of each offering.
        let request = self
            .ec2
            .describe_spot_price_history()
            .product_descriptions("Linux/UNIX")
            .product_descriptions("Linux/UNIX (Amazon VPC)")
            .start_time(SystemTime::now().into());
        let prices = self.transport.list(
            Action::DescribeSpotPriceHistory,
            |token| request.clone().max_results(PAGE).set_next_token(token).send(),
            |page| (page.spot_price_history, page.next_token),
        );
        Ok(prices.await?.into_iter().map(replies::spot_price).collect())
    }

    async fn describe_subnets(&self, filters: &[Filter]) -> Result<Vec<Subnet>, Error> {
        let request = self.ec2.describe_subnets().max_results(PAGE);
        let found = search!(self, DescribeSubnets, request.clone(), filters, subnets, subnet_id);
        Ok(found.await?.into_iter().map(replies::subnet).collect())
    }

    async fn describe_security_groups(&self, filters: &[Filter]) -> Result<Vec<SecurityGroup>, Error> {
        let request = self.ec2.describe_security_groups().max_results(PAGE);
        let found = search!(self, DescribeSecurityGroups, request.clone(), filters, security_groups, group_id);
        Ok(found.await?.into_iter().map(replies::security_group).collect())
    }

    async fn describe_images(&self, owners: &[String], filters: &[Filter]) -> Result<Vec<Image>, Error> {
        let owners = unless_empty(owners.to_vec());
        let request = self.ec2.describe_images().set_owners(owners).include_deprecated(true).max_results(PAGE);
        let found = search!(self, DescribeImages, request.clone(), filters, images, image_id);
        Ok(found.await?.into_iter().map(replies::image).collect())
    }

    async fn describe_capacity_reservations(
        &self,
        ids: &[String],
        filters: &[Filter],
    ) -> Result<Vec<Reservation>, Error> {
        // EC2 refuses a page size beside IDs.
        let request = self
            .ec2
            .describe_capacity_reservations()
            .set_capacity_reservation_ids(unless_empty(ids.to_vec()))
            .set_max_results(ids.is_empty().then_some(PAGE));
        let found = search!(
            self,
            DescribeCapacityReservations,
            request.clone(),
            filters,
            capacity_reservations,
            capacity_reservation_id
        );
        Ok(found.await?.into_iter().map(replies::reservation).collect())
    }

    async fn describe_placement_groups(&self, ids: &[String], names: &[String]) -> Result<Vec<PlacementGroup>, Error> {
        let (ids, names) = (unless_empty(ids.to_vec()), unless_empty(names.to_vec()));
        let request = self.ec2.describe_placement_groups().set_group_ids(ids).set_group_names(names);
        let reply = self.transport.send(Action::DescribePlacementGroups, || request.clone().send()).await?;
        Ok(reply.placement_groups.into_iter().flatten().map(replies::placement_group).collect())
    }

    async fn describe_launch_templates(&self, filters: &[Filter]) -> Result<Vec<Template>, Error> {
        let request = self.ec2.describe_launch_templates().max_results(PAGE_OF_TEMPLATES);
        let found =
            search!(self, DescribeLaunchTemplates, request.clone(), filters, launch_templates, launch_template_id);
        Ok(found.await?.into_iter().map(replies::template).collect())
    }

    async fn create_launch_template(&self, request: &TemplateRequest) -> Result<Template, Error> {
        let (action, request) = (Action::CreateLaunchTemplate, requests::template(&self.ec2, request));
        let reply = self.transport.send(action, || request.clone().send()).await?;
        reply.launch_template.map(replies::template).ok_or_else(|| incomplete(action, "the template"))
    }

    async fn delete_launch_template(&self, id: &str) -> Result<(), Error> {
        let send = || self.ec2.delete_launch_template().launch_template_id(id).send();
        self.transport.send(Action::DeleteLaunchTemplate, send).await?;
        Ok(())
    }

    async fn create_fleet(&self, request: &FleetRequest) -> Result<Fleet, Error> {
        let fleet = requests::fleet(&self.ec2, request);
        let call = Call { launches: (!request.dry_run).into(), ..Action::CreateFleet.into() };
        match self.transport.send(call, || fleet.clone().send()).await {
            Ok(reply) => {
                let fleet = replies::fleet(reply);
                if fleet.errors.iter().any(|error| is_throttling(&error.code)) {
                    self.transport.slow_launches();
                }
                Ok(fleet)
            }
            Err(failure) if request.dry_run && failure.error.code == WOULD_HAVE_SUCCEEDED => Ok(Fleet::default()),
            Err(failure) => Err(failure.error),
        }
    }

    async fn dry_run_instances(&self, request: &RunRequest) -> Result<(), Error> {
        let request = requests::dry_run(&self.ec2, request);
        match self.transport.send(Action::RunInstances, || request.clone().send()).await {
            Err(failure) if failure.error.code != WOULD_HAVE_SUCCEEDED => Err(failure.error),
            _ => Ok(()),
        }
    }

    async fn describe_instances(&self, filters: &[Filter]) -> Result<Vec<Instance>, Error> {
        let found = self.transport.search(
            Action::DescribeInstances,
            filters,
            |filters, token| {
                self.ec2.describe_instances().max_results(PAGE).set_filters(filters).set_next_token(token).send()
            },
            replies::page_of_instances,
            |instance| instance.instance_id(),
        );
        Ok(found.await?.into_iter().map(replies::instance).collect())
    }

    async fn describe_instance(&self, id: &str) -> Result<Option<Instance>, Error> {
        self.by_id.describe(id).await
    }

    async fn describe_instance_status(&self, filters: &[Filter]) -> Result<Vec<InstanceStatus>, Error> {
        let request = self.ec2.describe_instance_status().max_results(PAGE);
        let found = search!(self, DescribeInstanceStatus, request.clone(), filters, instance_statuses, instance_id);
        Ok(found.await?.into_iter().map(replies::instance_status).collect())
    }

    async fn terminate_instance(&self, id: &str) -> Result<Option<InstanceState>, Error> {
        self.by_id.terminate(id).await
    }

    async fn reboot_instance(&self, id: &str) -> Result<(), Error> {
        self.transport.send(Action::RebootInstances, || self.ec2.reboot_instances().instance_ids(id).send()).await?;
        Ok(())
    }

    async fn create_tags(&self, instance_id: &str, tags: &Tags) -> Result<(), Error> {
        let send = || self.ec2.create_tags().resources(instance_id).set_tags(requests::tags(tags)).send();
        self.transport.send(Action::CreateTags, send).await?;
        Ok(())
    }

    async fn get_parameter(&self, name: &str) -> Result<String, Error> {
        let reply = self.transport.send(Action::GetParameter, || self.ssm.get_parameter().name(name).send()).await?;
        reply.parameter.and_then(|it| it.value).ok_or_else(|| incomplete(Action::GetParameter, "the value"))
    }

    async fn get_products(&self, terms: &[(&str, &str)]) -> Result<Vec<String>, Error> {
        let action = Action::GetProducts;
        let Some(pricing) = &self.pricing else {
            return Err(Error::refused(action, "Unsupported", format!("{} has no Price List API", self.region)));
        };
        let mut request = pricing.get_products().service_code("AmazonEC2").max_results(PAGE_OF_PRODUCTS);
        for &(field, value) in terms {
            let term =
                aws_sdk_pricing::types::Filter::builder().r#type(FilterType::TermMatch).field(field).value(value);
            request = request.filters(term.build().map_err(|error| invalid(action, &error))?);
        }
        let send = |token| request.clone().set_next_token(token).send();
        self.transport.list(action, send, |page| (page.price_list, page.next_token)).await
    }

    async fn describe_cluster(&self, name: &str) -> Result<Cluster, Error> {
        let action = Action::DescribeCluster;
        let reply = self.transport.send(action, || self.eks.describe_cluster().name(name).send()).await?;
        reply.cluster.map(replies::cluster).ok_or_else(|| incomplete(action, "the cluster"))
    }

    async fn get_managed_resource(&self, arn: &str) -> Result<Vec<ZonalShift>, Error> {
        let send = || self.zonal_shift.get_managed_resource().resource_identifier(arn).send();
        Ok(replies::zonal_shifts(self.transport.send(Action::GetManagedResource, send).await?))
    }

    async fn get_instance_profile(&self, name: &str) -> Result<InstanceProfile, Error> {
        let action = Action::GetInstanceProfile;
        let send = || self.iam.get_instance_profile().instance_profile_name(name).send();
        let reply = self.transport.send(action, send).await?;
        // The SDK fills in missing required fields with empty values.
        let profile = reply.instance_profile.map(replies::instance_profile).filter(|it| !it.name.is_empty());
        profile.ok_or_else(|| incomplete(action, "the profile"))
    }

    async fn list_instance_profiles(&self, path_prefix: &str) -> Result<Vec<InstanceProfile>, Error> {
        let action = Action::ListInstanceProfiles;
        let request = self.iam.list_instance_profiles().path_prefix(path_prefix).max_items(PAGE);
        let pages = self.transport.list(
            action,
            |token| request.clone().set_marker(token).send(),
            |page| (Some(vec![(page.instance_profiles, page.is_truncated)]), page.marker.filter(|_| page.is_truncated)),
        );
        let pages = pages.await?;
        if pages.last().is_some_and(|&(_, is_truncated)| is_truncated) {
            return Err(incomplete(action, "the marker of the next page"));
        }
        Ok(pages.into_iter().flat_map(|(profiles, _)| profiles).map(replies::instance_profile).collect())
    }

    async fn create_instance_profile(&self, name: &str, path: &str, tags: &Tags) -> Result<(), Error> {
        let action = Action::CreateInstanceProfile;
        let mut request = self.iam.create_instance_profile().instance_profile_name(name).path(path);
        for (key, value) in tags {
            let tag = aws_sdk_iam::types::Tag::builder().key(key).value(value);
            request = request.tags(tag.build().map_err(|error| invalid(action, &error))?);
        }
        self.transport.send(action, || request.clone().send()).await?;
        Ok(())
    }

    async fn add_role_to_instance_profile(&self, profile: &str, role: &str) -> Result<(), Error> {
        let send = || self.iam.add_role_to_instance_profile().instance_profile_name(profile).role_name(role).send();
        self.transport.send(Action::AddRoleToInstanceProfile, send).await?;
        Ok(())
    }

    async fn remove_role_from_instance_profile(&self, profile: &str, role: &str) -> Result<(), Error> {
        let request = self.iam.remove_role_from_instance_profile().instance_profile_name(profile).role_name(role);
        self.transport.send(Action::RemoveRoleFromInstanceProfile, || request.clone().send()).await?;
        Ok(())
    }

    async fn delete_instance_profile(&self, name: &str) -> Result<(), Error> {
        let send = || self.iam.delete_instance_profile().instance_profile_name(name).send();
        self.transport.send(Action::DeleteInstanceProfile, send).await?;
        Ok(())
    }

    async fn get_queue_url(&self, name: &str) -> Result<String, Error> {
        let action = Action::GetQueueUrl;
        let reply = self.transport.send(action, || self.sqs.get_queue_url().queue_name(name).send()).await?;
        reply.queue_url.ok_or_else(|| incomplete(action, "the URL"))
    }

    async fn receive_message(
        &self,
        queue_url: &str,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Message>, Error> {
        let call = Call { long_poll: wait.min(LONGEST_POLL), ..Action::ReceiveMessage.into() };
        let request = self
            .sqs
            .receive_message()
            .queue_url(queue_url)
            .max_number_of_messages(MAX_MESSAGES)
            .wait_time_seconds(call.long_poll.as_secs() as i32)
            .visibility_timeout(visibility.min(LONGEST_VISIBILITY).as_secs() as i32);
        let reply = self.transport.send(call, || request.clone().send()).await?;
        Ok(reply.messages.into_iter().flatten().map(replies::message).collect())
    }

    async fn delete_message(&self, queue_url: &str, receipt_handle: &str) -> Result<(), Error> {
        let send = || self.sqs.delete_message().queue_url(queue_url).receipt_handle(receipt_handle).send();
        self.transport.send(Action::DeleteMessage, send).await?;
        Ok(())
    }
}

fn invalid(action: Action, error: &BuildError) -> Error {
    Error::refused(action, "InvalidRequest", error.to_string())
}
