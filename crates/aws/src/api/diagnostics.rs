//! The calls that only `dovetail doctor` makes. None changes anything, and the controller's policy need allow none of
//! the reads.

use super::{Action, Aws, Reply, RunRequest, Tags, TemplateData, TemplateRequest};

pub trait Diagnostics: Aws {
    /// The caller's ARN.
    fn get_caller_identity(&self) -> impl Reply<String>;

    /// Sends the call with `DryRun`. `Ok` means that it would have succeeded.
    fn send_dry_run(&self, call: DryRun<'_>) -> impl Reply<()>;

    /// The role's ARN, with its path.
    fn get_role(&self, name: &str) -> impl Reply<String>;

    /// The entry's type, such as `EC2_LINUX`.
    fn describe_access_entry(&self, cluster: &str, principal_arn: &str) -> impl Reply<String>;

    fn get_queue_attributes(&self, queue_url: &str) -> impl Reply<Queue>;

    /// The rules of the default event bus that send to the target.
    fn rules_with_target(&self, arn: &str) -> impl Reply<Vec<Rule>>;

    /// The value that applies to the account, of one of EC2's quotas.
    fn get_service_quota(&self, code: &str) -> impl Reply<u32>;
}

/// A call to EC2. Each `&str` is the ID of the resource.
#[derive(Debug, Clone, Copy)]
pub enum DryRun<'a> {
    /// One of the controller's Describe actions.
    Describe(Action),
    CreateLaunchTemplate(&'a TemplateRequest),
    DeleteLaunchTemplate(&'a str),
    /// The data takes the place of the request's template, which need not exist.
    RunInstances(&'a RunRequest, &'a TemplateData),
    CreateTags(&'a str, &'a Tags),
    RebootInstances(&'a str),
    TerminateInstances(&'a str),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Queue {
    pub arn: String,
    /// As JSON.
    pub policy: Option<String>,
    /// `None` if SQS manages the key, or nothing is encrypted.
    pub kms_key: Option<String>,
}

/// An EventBridge rule, and how it sends to one target.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rule {
    pub name: String,
    pub arn: String,
    pub is_enabled: bool,
    /// As JSON. A rule that runs on a schedule has none.
    pub pattern: Option<String>,
    /// It sends as an IAM role, and not as EventBridge.
    pub has_role: bool,
    /// It sends something other than the whole event.
    pub changes_event: bool,
}
