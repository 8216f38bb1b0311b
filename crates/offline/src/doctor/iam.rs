//! Whose credentials were used, and which of the controller's IAM actions they allow.

use dovetail_aws::api::Action;
use dovetail_aws::doctor::{Outcome, Probe, Survey, Untried};
use dovetail_model::ObjectId;

use super::{subject_of_class, unanswered};
use crate::checks::{Findings, Installation, Topic};

const GRANT: &str = "Allow it as deploy/controller-policy.json does, and look for a service control policy or a \
                     permissions boundary that denies it";

pub(super) fn check_identity(survey: &Survey, installation: &Installation, findings: &mut Findings) {
    match &survey.identity {
        Ok(arn) => findings.pass(Topic::Aws, "AWS identity", format!("it is {arn}, in {}", survey.region)),
        Err(error) => unanswered(Topic::Aws, "AWS identity", error, findings),
    }
    let remedy = match &installation.deployment {
        Some(ObjectId { namespace, name }) => {
            format!(
                "Unless the caller is that role, run `kubectl -n {namespace} exec deploy/{name} -- dovetail doctor`"
            )
        }
        None => "Once it is installed, run `kubectl -n kube-system exec deploy/dovetail -- dovetail doctor`".into(),
    };
    findings.unknown(
        Topic::Aws,
        "the controller's IAM role",
        "actions were tried as the caller, which may have other rights than that role",
        remedy,
    );
}

pub(super) fn check_actions(survey: &Survey, findings: &mut Findings) {
    for Probe { action, class, outcome } in &survey.probes {
        let scope = class.as_deref().map(|name| format!("for {}, ", subject_of_class(name))).unwrap_or_default();
        match outcome {
            Outcome::Allowed => findings.pass(Topic::Iam, action, format!("{scope}the caller is allowed")),
            Outcome::Failed(error) if error.is_denied() && error.action == Action::GetProducts => {
                let detail = format!("built-in prices would be used, since {}", error.brief());
                findings.warn(Topic::Iam, action, detail, GRANT);
            }
            Outcome::Failed(error) if error.is_denied() => {
                findings.fail(Topic::Iam, action, format!("{scope}{}", error.brief()), GRANT);
            }
            Outcome::Failed(error) => {
                let remedy = "That error does not say whether it is allowed. Remove its cause, and run this again";
                findings.unknown(Topic::Iam, action, format!("{scope}{}", error.brief()), remedy);
            }
            Outcome::Untried(why) => {
                let (detail, remedy) = explain(*why);
                findings.unknown(Topic::Iam, action, format!("{scope}{detail}"), remedy);
            }
        }
    }
}

fn explain(why: Untried) -> (String, &'static str) {
    match why {
        Untried::WouldTakeMessages => (
            "trying would hide or delete real interruption messages".into(),
            "Look for errors about the queue in the controller's log",
        ),
        Untried::WouldWrite => ("IAM has no dry runs".into(), "--launch tries them, if the class has no profile yet"),
        Untried::Lacks(needed) => (
            format!("trying it needs {needed}"),
            "Run this again once the controller has launched a node. --launch tries those that a launch needs",
        ),
    }
}

pub(super) fn check_spot_role(survey: &Survey, findings: &mut Findings) {
    const SUBJECT: &str = "AWSServiceRoleForEC2Spot";
    match &survey.has_spot_role {
        None => {}
        Some(Ok(true)) => findings.pass(Topic::Aws, SUBJECT, "the service-linked role exists"),
        Some(Ok(false)) => findings.warn(
            Topic::Aws,
            SUBJECT,
            "a pool allows spot, and EC2 sells none until the account has this service-linked role",
            "Run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`",
        ),
        Some(Err(error)) => unanswered(Topic::Aws, SUBJECT, error, findings),
    }
}
