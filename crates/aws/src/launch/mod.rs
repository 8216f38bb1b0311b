//! Buying a claim's instance: one fleet request for each attempt, under a token that no other attempt has.

mod choices;
mod errors;
mod hardware;
mod order;
mod retries;

pub(crate) use choices::{Choice, allowed, on_sale};
use dovetail_aws_catalog::Zone;
use dovetail_model::{Attempt, Claim, Instance, Launch, LaunchError, OfferingKey, Resources, keys};
pub(crate) use errors::is_missing_template;
use errors::{Diagnosis, diagnose};
use jiff::Timestamp;
pub(crate) use order::{Order, TEMPLATE_PREFIX};
pub(crate) use retries::Retries;

use crate::api::{Aws, Fleet, FleetError, FleetRequest, InstanceState, Subnet, is_throttling};
use crate::fault::explain;
use crate::instances::provider_id;
use crate::{Class, Ec2};

/// The annotation that names a claim's profile, and so keeps that from being collected.
pub(crate) const PROFILE_ANNOTATION: &str = "karpenter.k8s.aws/instance-profile-name";
/// The annotation that names the type that came first, on a claim whose instance costs more than that.
const FALLBACK_ANNOTATION: &str = "dovetail.dev/fallback-from";

impl<A: Aws> Ec2<A> {
    pub(crate) async fn buy(&self, claim: &Claim, attempt: Attempt, class: &Class) -> Result<Launch, LaunchError> {
        let catalog = self.catalog_of(class);
        let types = &self.region.inventory().types;
        let order = Order { class, claim, catalog: &catalog, types, settings: &self.settings };
        if attempt.may_be_repeat
            && let Some(launch) = self.adopt(&order).await?
        {
            return Ok(launch);
        }
        let outcome = self.order_fleet(&order, attempt).await;
        if outcome.as_ref().is_err_and(LaunchError::launched_nothing) {
            self.addresses.lock().release(&claim.meta.uid);
        }
        outcome
    }

    async fn order_fleet(&self, order: &Order<'_>, attempt: Attempt) -> Result<Launch, LaunchError> {
        // Until EC2 has answered for the token, an earlier call may have launched something.
        let unsent = |error: LaunchError| match attempt.may_be_repeat {
            true => LaunchError::Other(error.to_string()),
            false => error,
        };
        let claim = order.claim;
        let mut choices = choices::on_sale(order.catalog, claim);
        let best = &choices.first().copied().ok_or_else(|| unsent(self.nothing_on_sale(order)))?;
        let left_out = self.retries.lock().of(&claim.meta.uid);
        choices.retain(|choice| !choice.is_among(left_out.as_deref().unwrap_or_default()));
        if choices.is_empty() {
            return Err(unsent(LaunchError::OutOfCapacity(left_out.unwrap_or_default())));
        }
        let subnet = self.take_addresses(order, best.zone(), attempt).map_err(unsent)?;
        let (listed, unlisted) = choices.split_at(choices::listed(&choices, claim, left_out.is_some()));
        let (templates, request) = order.requests(listed, subnet).map_err(|fault| unsent(refused(fault.message())))?;
        let made = futures::future::join_all(templates.iter().map(|template| self.ensure_template(template))).await;
        made.into_iter().collect::<Result<(), _>>().map_err(|error| match is_throttling(&error.code) {
            true => unsent(LaunchError::Throttled(explain(&error))),
            false => unsent(refused(&explain(&error))),
        })?;

        let request = FleetRequest { client_token: Some(format!("{}-{}", claim.meta.uid, attempt.number)), ..request };
        let fleet = match self.aws.create_fleet(&request).await {
            Ok(fleet) => fleet,
            Err(error) if error.code == "IdempotentParameterMismatch" => {
                let unseen = || LaunchError::Other("an earlier request was accepted, and shows no instance yet".into());
                return self.adopt(order).await?.ok_or_else(unseen);
            }
            Err(error) if error.may_have_acted || attempt.may_be_repeat => {
                if is_missing_template(&error.code) {
                    self.forget_templates(&request).await;
                }
                return Err(LaunchError::Other(explain(&error)));
            }
            Err(error) if error.is_denied() => return Err(refused(&explain(&error))),
            Err(error) => {
                let error = FleetError { code: error.code, message: error.message, ..FleetError::default() };
                Fleet { instances: Vec::new(), errors: vec![error] }
            }
        };

        fleet.errors.iter().for_each(|error| self.count_failed_launch(best.zone(), best.capacity_type(), &error.code));
        let diagnosis = diagnose(&fleet.errors, listed, order.catalog);
        let Some(instance) = fleet.instances.first() else {
            if diagnosis.template_is_missing {
                self.forget_templates(&request).await;
            }
            return Err(self.failure(order, diagnosis, subnet, listed, unlisted));
        };
        let unasked = || LaunchError::Other(format!("EC2 launched {} as a type that was not listed", instance.id));
        let choice =
            listed.iter().find(|each| each.instance_type.name == instance.instance_type).ok_or_else(unasked)?;
        let image = order.image(choice).map(|image| image.id.as_str());
        let mut launch = launch_of(order, choice, &instance.id, image, self.now());
        // The class can launch, so what failed did so for its type.
        let failed = diagnosis.shortages.union(&diagnosis.suspects);
        launch.shortages = failed.filter(|key| !key.covers(&choice.key())).cloned().collect();
        note_fallback(&mut launch, best, choice);
        Ok(launch)
    }

    /// The instance that an earlier call launched, if EC2 shows it yet.
    async fn adopt(&self, order: &Order<'_>) -> Result<Option<Launch>, LaunchError> {
        let found = self.our_instances(Some(&order.claim.meta.name)).await;
        let found = found.map_err(|error| LaunchError::Other(explain(&error)))?;
        let alive = found.iter().filter(|instance| instance.state != InstanceState::ShuttingDown);
        let Some(instance) = alive.min_by_key(|instance| (instance.launched, &instance.id)) else { return Ok(None) };
        let Some(choice) = choices::of_instance(order.catalog, order.claim, instance) else {
            let (id, instance_type, zone) = (&instance.id, &instance.instance_type, &instance.zone);
            return Err(LaunchError::Other(format!("the class no longer allows {id}, a {instance_type} in {zone}")));
        };
        let mut launch = launch_of(order, &choice, &instance.id, Some(&instance.image_id), instance.launched);
        if let Some(best) = choices::on_sale(order.catalog, order.claim).first() {
            note_fallback(&mut launch, best, &choice);
        }
        Ok(Some(launch))
    }

    /// The claim may have been planned just before its zone was turned off for the class.
    fn nothing_on_sale(&self, order: &Order<'_>) -> LaunchError {
        let on_zone = || order.claim.requirements().filter(|each| each.key == keys::ZONE);
        let is_allowed = |zone: &Zone| on_zone().all(|each| each.allows(Some(&zone.name)));
        match self.zones_of(order.class).into_iter().filter(is_allowed).collect::<Vec<_>>().as_slice() {
            [only] if only.turned_off => LaunchError::NoRoom(format!("the class cannot use {} for now", only.name)),
            _ => LaunchError::OutOfCapacity(Vec::new()),
        }
    }

    /// Chooses the subnet, and holds addresses in it for the node and its pods.
    fn take_addresses<'a>(&self, order: &Order<'a>, zone: &str, attempt: Attempt) -> Result<&'a Subnet, LaunchError> {
        let Order { class, claim, .. } = *order;
        let subnets = &class.subnets.list;
        let pods = match class.pods_share_subnet(self.settings.reserved_enis) {
            true => u32::try_from(claim.spec.requests.pods).unwrap_or_default(),
            false => 0,
        };
        let mut addresses = self.addresses.lock();
        // EC2 replays a token only for the same subnet.
        let held = addresses.release(&claim.meta.uid);
        let earlier = subnets.iter().find(|it| attempt.may_be_repeat && it.zone == zone && held.contains(&it.id));
        let subnet = earlier.or(addresses.roomiest(subnets, zone)).ok_or(LaunchError::OutOfCapacity(Vec::new()))?;
        let for_pods =
            |zone: &str| addresses.roomiest(&class.subnets.for_pods, zone).filter(|it| addresses.room(it) >= pods);
        let needed_in = |zone: &str| if for_pods(zone).is_some() { 1 } else { pods.saturating_add(1) };
        let (room, needed, pods_subnet) = (addresses.room(subnet), needed_in(zone), for_pods(zone));
        // With no better zone to send them to, the pods that do get an address are better than none.
        let has_better = subnets.iter().any(|other| addresses.room(other) >= needed_in(&other.zone));
        if room < needed && !attempt.may_be_repeat && has_better && addresses.should_divert(subnet, self.now()) {
            let id = &subnet.id;
            return Err(LaunchError::NoRoom(format!(
                "it needs {needed} addresses, and {id} in {zone} has {room} free"
            )));
        }
        addresses.hold(subnet, &claim.meta.uid, needed, self.now());
        if let Some(pods_subnet) = pods_subnet {
            addresses.hold(pods_subnet, &claim.meta.uid, pods, self.now());
        }
        Ok(subnet)
    }

    /// Learns from a fleet that has no instance, and says whether another attempt is worth making.
    fn failure(
        &self,
        &Order { class, claim, .. }: &Order<'_>,
        diagnosis: Diagnosis,
        subnet: &Subnet,
        listed: &[Choice<'_>],
        unlisted: &[Choice<'_>],
    ) -> LaunchError {
        if let Some(cause) = diagnosis.throttled {
            return LaunchError::Throttled(cause);
        }
        let mut shortages: Vec<OfferingKey> = diagnosis.shortages.into_iter().collect();
        if diagnosis.subnet_is_full {
            let mut addresses = self.addresses.lock();
            addresses.exhaust(subnet);
            let cause = format!("{} has no free addresses", subnet.id);
            return match addresses.room_in(&class.subnets.list, &subnet.zone) {
                0 => LaunchError::NoRoom(cause),
                _ => LaunchError::Refused { cause, shortages },
            };
        }
        if let Some(group) = class.placement_group.as_ref().filter(|_| diagnosis.group_is_full) {
            self.zones.lock().fill_group(&group.id, &subnet.zone, self.now());
            return LaunchError::NoRoom(format!("placement group {} is full in {}", group.id, subnet.zone));
        }
        if diagnosis.spot_is_barred {
            tracing::warn!("EC2 sells no spot until the account has the service-linked role AWSServiceRoleForEC2Spot");
            return LaunchError::OutOfCapacity(shortages);
        }
        if shortages.is_empty() && diagnosis.suspects.is_empty() {
            return refused(
                diagnosis.other.as_deref().unwrap_or("ec2:CreateFleet gave neither an instance nor an error"),
            );
        }
        // In a plain shortage, EC2 need not name every type that it passed over.
        if diagnosis.other.is_none() && !diagnosis.has_untried {
            let unnamed: Vec<_> = listed.iter().filter(|it| !it.is_among(&shortages)).map(Choice::key).collect();
            shortages.extend(unnamed);
            shortages.sort();
        }
        if listed.iter().chain(unlisted).all(|choice| choice.is_among(&shortages)) {
            if let Some(error) = diagnosis.other {
                tracing::warn!(claim = %claim.meta.name, error, "EC2 refused every type of a claim");
            }
            return LaunchError::OutOfCapacity(shortages);
        }
        self.retries.lock().widen(&claim.meta.uid, &shortages, self.now());
        let cause = diagnosis.other.unwrap_or("the planned types are out of stock, so the fallbacks are next".into());
        LaunchError::Refused { cause, shortages }
    }

    async fn forget_templates(&self, request: &FleetRequest) {
        for template in &request.templates {
            self.forget_template(&template.name).await;
        }
    }
}

fn refused(cause: &str) -> LaunchError {
    LaunchError::Refused { cause: cause.into(), shortages: Vec::new() }
}

fn launch_of(order: &Order<'_>, choice: &Choice<'_>, id: &str, image: Option<&str>, launched: Timestamp) -> Launch {
    // A type lists the EFAs that it can have, and the instance has only those of its template.
    let with_attached_efas = |resources: &Resources| {
        let mut resources = resources.clone();
        if !order.attaches_efas() {
            resources.set(dovetail_aws_catalog::keys::EFA, 0);
        }
        resources
    };
    let instance = Instance {
        provider_id: provider_id(choice.zone(), id),
        claim: order.claim.meta.name.clone(),
        labels: choice.labels(),
        capacity: with_attached_efas(&choice.instance_type.capacity),
        allocatable: with_attached_efas(&choice.instance_type.allocatable),
        image: image.map(Into::into),
        launched,
        network: None,
    };
    let hash = &order.class.class_hash;
    let mut annotations = hash.annotations(hash.keys.shared.karpenters);
    annotations.insert(PROFILE_ANNOTATION.into(), order.class.profile.name.as_str().into());
    Launch { instance, annotations, shortages: Vec::new() }
}

fn note_fallback(launch: &mut Launch, best: &Choice<'_>, bought: &Choice<'_>) {
    if bought.instance_type.name != best.instance_type.name && bought.offering.price > best.offering.price {
        launch.annotations.insert(FALLBACK_ANNOTATION.into(), best.instance_type.name.clone());
        tracing::info!(
            claim = %launch.instance.claim,
            planned = %best.instance_type.name,
            planned_price = %best.offering.price,
            bought = %bought.instance_type.name,
            price = %bought.offering.price,
            "launched a dearer type than planned",
        );
    }
}
