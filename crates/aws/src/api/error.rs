//! The actions that can be called, and how they fail.

use std::fmt;

const THROTTLING_CODES: &[&str] = &[
    "EC2ThrottledException",
    "RequestLimitExceeded",
    "RequestResourceCountExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// Whether an error code, of a call or within a fleet's reply, says to slow down.
pub fn is_throttling(code: &str) -> bool {
    THROTTLING_CODES.contains(&code)
}

/// A call that failed, after any retries.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{action} failed: {code}: {message}")]
pub struct Error {
    pub action: Action,
    /// AWS's error code. Where AWS gave none, a word for what went wrong, such as `Timeout`.
    pub code: String,
    pub message: String,
    /// Some try of the call may have been carried out: its reply was lost, late or a server error.
    pub may_have_acted: bool,
}

impl Error {
    /// An answer from AWS that it did not carry out the call.
    pub fn refused(action: Action, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { action, code: code.into(), message: message.into(), may_have_acted: false }
    }

    /// As it displays, but without EC2's encoded reason for a denial.
    pub fn brief(&self) -> String {
        crate::fault::without_encoded_reason(&self.to_string()).into()
    }

    /// Whether IAM denied the call.
    pub fn is_denied(&self) -> bool {
        matches!(self.code.as_str(), "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException")
    }

    /// Whether the call named something that does not exist, or not yet.
    pub fn is_not_found(&self) -> bool {
        self.code.contains("NotFound") || matches!(self.code.as_str(), "NoSuchEntity" | "InvalidPlacementGroup.Unknown")
    }
}

macro_rules! actions {
    ($($action:ident: $service:literal,)*) => {
        /// An API action. It displays as IAM policies spell it: `ec2:CreateFleet`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Action {
            $($action,)*
        }

        impl Action {
            pub const ALL: &[Self] = &[$(Self::$action,)*];

            pub fn service(self) -> &'static str {
                match self {
                    $(Self::$action => $service,)*
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$action => stringify!($action),)*
                }
            }
        }
    };
}

actions! {
    CreateFleet: "ec2",
    CreateLaunchTemplate: "ec2",
    CreateTags: "ec2",
    DeleteLaunchTemplate: "ec2",
    DescribeCapacityReservations: "ec2",
    DescribeImages: "ec2",
    DescribeInstanceStatus: "ec2",
    DescribeInstanceTypeOfferings: "ec2",
    DescribeInstanceTypes: "ec2",
    DescribeInstances: "ec2",
    DescribeLaunchTemplates: "ec2",
    DescribePlacementGroups: "ec2",
    DescribeSecurityGroups: "ec2",
    DescribeSpotPriceHistory: "ec2",
    DescribeSubnets: "ec2",
    RebootInstances: "ec2",
    RunInstances: "ec2",
    TerminateInstances: "ec2",
    AddRoleToInstanceProfile: "iam",
    CreateInstanceProfile: "iam",
    DeleteInstanceProfile: "iam",
    GetInstanceProfile: "iam",
    ListInstanceProfiles: "iam",
    RemoveRoleFromInstanceProfile: "iam",
    DeleteMessage: "sqs",
    GetQueueUrl: "sqs",
    ReceiveMessage: "sqs",
    GetParameter: "ssm",
    GetProducts: "pricing",
    DescribeCluster: "eks",
    GetManagedResource: "arc-zonal-shift",
    // The controller calls none from here on.
    DescribeReservedInstances: "ec2",
    DescribeSavingsPlanRates: "savingsplans",
    DescribeSavingsPlans: "savingsplans",
    DescribeAccessEntry: "eks",
    DescribeRule: "events",
    GetCallerIdentity: "sts",
    GetQueueAttributes: "sqs",
    GetRole: "iam",
    GetServiceQuota: "servicequotas",
    ListRuleNamesByTarget: "events",
    ListTargetsByRule: "events",
}

impl Action {
    /// All but those that only [`Billing`](super::Billing) and [`Diagnostics`](super::Diagnostics) call.
    pub fn of_controller() -> impl Iterator<Item = &'static Self> {
        Self::ALL.iter().take_while(|&&action| action != Self::DescribeReservedInstances)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.service(), self.name())
    }
}
