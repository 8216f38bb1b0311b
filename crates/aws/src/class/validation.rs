//! Whether a class that has resolved can launch: its own faults first, then a dry run.

use dovetail_api::ec2::LABELS;
use dovetail_api::ec2::Spec;
use dovetail_aws_catalog::keys;
use dovetail_cloud::ProviderCondition;
use dovetail_model::{Catalog, Claim, InstanceType, Offering, keys as core};
use jiff::{SignedDuration, Timestamp};

use super::status::VALIDATION;
use crate::api::{Action, Aws, Error, FleetRequest, RunRequest, Subnet, TemplateRequest};
use crate::fault::{Fault, explain};
use crate::launch::{Choice, Order, is_missing_template};
use crate::{Class, Ec2};

const DRY_RUN_PERIOD: SignedDuration = SignedDuration::from_mins(30);
/// EC2 allows 50. Five are set at launch, and `Name` later.
const MOST_TAGS: usize = 44;

/// A dry run that passed.
#[derive(Debug, Clone)]
pub(super) struct DryRun {
    /// The name follows from the template's whole content.
    template: String,
    at: Timestamp,
    note: Option<String>,
}

/// What can be said without AWS. `Ok` holds notes.
pub(super) fn check_spec(spec: &Spec) -> Result<Vec<String>, Fault> {
    let words = |findings: Vec<dovetail_aws_userdata::Finding>| findings.iter().map(ToString::to_string).collect();
    let findings = dovetail_aws_userdata::check(spec);
    let (errors, notes): (Vec<String>, Vec<String>) = (words(findings.errors), words(findings.notes));
    if !errors.is_empty() {
        return Err(Fault::Refused { reason: "UserDataInvalid", message: errors.join("; ") });
    }
    let count = spec.tags.iter().flatten().filter(|(key, _)| *key != crate::tags::NAME).count();
    if count > MOST_TAGS {
        let message = format!("spec.tags: {count} tags and the controller's own 6 are over EC2's limit of 50");
        return Err(Fault::Refused { reason: "TagValidationFailed", message });
    }
    Ok(notes)
}

pub(super) fn verdict(outcome: Result<Vec<String>, Fault>) -> ProviderCondition {
    match outcome {
        Ok(notes) => ProviderCondition { message: notes.join("; "), ..ProviderCondition::holds(VALIDATION) },
        Err(Fault::Passing(message)) => {
            ProviderCondition { status: None, ..ProviderCondition::fails(VALIDATION, "DryRunPending", message) }
        }
        Err(Fault::Refused { reason, message } | Fault::Absent { reason, message }) => {
            ProviderCondition::fails(VALIDATION, reason, message)
        }
    }
}

impl<A: Aws> Ec2<A> {
    /// `held` is whether the status says that this spec is valid. A dry run that settles nothing does not undo that.
    pub(super) async fn validate(&self, class: &mut Class, held: bool) -> ProviderCondition {
        verdict(self.check(class, held).await)
    }

    async fn check(&self, class: &mut Class, held: bool) -> Result<Vec<String>, Fault> {
        let mut notes = check_spec(&class.spec)?;
        notes.extend(self.region.notes());
        let catalog = self.catalog_of(class);
        let Some((choice, subnet)) = sample(&catalog, &class.subnets.list) else {
            let message = "no instance type in the subnets' zones suits the class and one of its images".into();
            return Err(Fault::Refused { reason: "NoInstanceTypes", message });
        };
        let claim = Claim::default();
        let order = Order { class, claim: &claim, catalog: &catalog, settings: &self.settings };
        let (templates, fleet) = order.requests(&[choice], subnet)?;
        let Some(template) = templates.first().filter(|_| !self.settings.disable_dry_run) else { return Ok(notes) };
        let now = self.now();
        let is_current = |last: &DryRun| last.template == template.name && now < last.at + DRY_RUN_PERIOD;
        if !class.dry_run.as_ref().is_some_and(is_current) {
            let run = RunRequest {
                template_name: template.name.clone(),
                instance_type: choice.instance_type.name.to_string(),
                subnet_id: subnet.id.clone(),
                interfaces: template.data.interfaces.clone(),
                tags: fleet.tags.clone(),
            };
            let outcome = self.dry_run(template, FleetRequest { dry_run: true, ..fleet }, &run).await;
            if outcome.as_ref().is_err_and(|error| is_missing_template(&error.code)) {
                self.forget_template(&template.name).await;
            }
            match outcome.map_or_else(|error| weigh(error, &class.spec, &run.instance_type).map(Some), |()| Ok(None)) {
                Ok(note) => class.dry_run = Some(DryRun { template: template.name.clone(), at: now, note }),
                Err(Fault::Passing(error)) if held => tracing::debug!(error, "a dry run settled nothing"),
                Err(fault) => return Err(fault),
            }
        }
        notes.extend(class.dry_run.as_ref().and_then(|last| last.note.clone()));
        Ok(notes)
    }

    /// A fleet's dry run does not check the rights of the RunInstances call that the fleet makes for us.
    async fn dry_run(&self, template: &TemplateRequest, fleet: FleetRequest, run: &RunRequest) -> Result<(), Error> {
        self.ensure_template(template).await?;
        self.aws.create_fleet(&fleet).await?;
        self.aws.dry_run_instances(run).await
    }
}

/// `Ok` is a note: the error may concern only the type or subnet that was tried, which no pool need ever use.
fn weigh(error: Error, spec: &Spec, instance_type: &str) -> Result<String, Fault> {
    let is_of_template = error.action == Action::CreateLaunchTemplate;
    let note = format!("a dry run with {instance_type} failed, and launches may too: {}", explain(&error));
    let is_guardrail = ["service control policy", "explicit deny"].iter().any(|words| error.message.contains(words));
    if error.is_denied() && (is_of_template || !is_guardrail) {
        let reason = match error.action {
            Action::CreateLaunchTemplate => "CreateLaunchTemplateAuthCheckFailed",
            Action::CreateFleet => "CreateFleetAuthCheckFailed",
            _ => "RunInstancesAuthCheckFailed",
        };
        return Err(Fault::Refused { reason, message: explain(&error) });
    }
    let lacks_profile = error.message.contains("Invalid IAM Instance Profile");
    if lacks_profile && spec.instance_profile.is_some() {
        return Err(Fault::Refused { reason: "InstanceProfileNotFound", message: explain(&error) });
    }
    // The profile or template is new, and not yet visible throughout EC2.
    if lacks_profile || is_missing_template(&error.code) {
        return Err(Fault::Passing(explain(&error)));
    }
    let is_unsupported = error.code.starts_with("Unsupported") || error.code.starts_with("Insufficient");
    match Fault::from(error) {
        fault if is_of_template => Err(fault),
        fault @ Fault::Passing(_) if !is_unsupported => Err(fault),
        _ => Ok(note),
    }
}

/// An ordinary machine to try the class with. An accelerator's image may need a larger disk than the class has.
fn sample<'a>(catalog: &'a Catalog, subnets: &'a [Subnet]) -> Option<(Choice<'a>, &'a Subnet)> {
    let is_plain = |offering: &&Offering| {
        LABELS.is_on_sale_to(&offering.labels, [])
            && offering.labels.get(core::CAPACITY_TYPE).is_some_and(|kind| kind == core::ON_DEMAND)
    };
    let oddness = |each: &InstanceType| {
        let is_accelerated =
            [keys::GPU_COUNT, keys::ACCELERATOR_COUNT].iter().any(|key| each.labels.contains_key(*key));
        (is_accelerated, !matches!(&*each.name, "m5.large" | "m6g.large"), !each.name.ends_with(".large"))
    };
    let choices = catalog.types().iter().filter_map(|instance_type| {
        Some(Choice { instance_type, offering: instance_type.offerings.iter().find(is_plain)? })
    });
    let choice = choices.min_by_key(|choice| oddness(choice.instance_type))?;
    Some((choice, subnets.iter().find(|subnet| subnet.zone == choice.zone())?))
}
