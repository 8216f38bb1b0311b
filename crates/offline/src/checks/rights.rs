//! Whether the controller's service account has the rights that it needs.

use dovetail_aws::CLASS_KIND;
use dovetail_controller::{Connection, Error, Settings};
use dovetail_model::{ClassKind, ObjectId};

use super::{Findings, Severity, Topic};
use crate::input::Input;

/// The answer of the API server about one account.
pub(crate) struct Rights<'a> {
    account: &'a ObjectId,
    missing: Result<Vec<String>, Error>,
}

/// The kind of the input's classes, or EC2's if it has none.
pub(crate) fn class_kind_in(input: &Input) -> ClassKind {
    let is_used = |kind: &ClassKind| input.cluster().classes.keys().any(|class| kind.includes(class));
    input.class_kinds().into_iter().find(is_used).unwrap_or(CLASS_KIND)
}

pub(crate) async fn review<'a>(
    connection: &Connection,
    account: Option<&'a ObjectId>,
    class: ClassKind,
    settings: &Settings,
) -> Option<Rights<'a>> {
    let account = account?;
    let namespace = settings.lease.namespace.as_deref().unwrap_or(&account.namespace);
    let lease = settings.has_election.then(|| ObjectId::new(namespace, settings.lease.name.as_str()));
    let kinds = (class, settings.gated);
    let missing = connection.missing_rights(account, kinds, settings.reconciler.steering, lease.as_ref()).await;
    Some(Rights { account, missing })
}

/// `severity` is that of a missing right.
pub(crate) fn check(rights: Option<Rights<'_>>, severity: Severity, findings: &mut Findings) {
    let topic = Topic::Permission;
    let Some(Rights { account, missing }) = rights else {
        return findings.unknown(topic, "the service account", "none is known", "Name it with --service-account");
    };
    let subject = format!("ServiceAccount {account}");
    match missing {
        Ok(missing) if missing.is_empty() => {
            findings.pass(topic, subject, "it has the rights that the controller needs")
        }
        Ok(missing) => {
            let detail = format!("it may not {}", missing.join(", "));
            findings.add(severity, topic, subject, detail, "Dovetail's chart grants that");
        }
        Err(error) => findings.unknown(topic, subject, error, "This check needs `create` on subjectaccessreviews"),
    }
}
