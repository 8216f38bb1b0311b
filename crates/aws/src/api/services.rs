//! What the services other than EC2 return.

use jiff::Timestamp;

use super::Tags;

/// An EKS cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cluster {
    pub arn: String,
    pub endpoint: Option<String>,
    /// In base64.
    pub certificate_authority: Option<String>,
    /// Such as `1.34`.
    pub version: Option<String>,
    pub service_ipv4_cidr: Option<String>,
    pub service_ipv6_cidr: Option<String>,
    pub vpc_id: Option<String>,
    /// `API`, `API_AND_CONFIG_MAP` or `CONFIG_MAP`.
    pub authentication_mode: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ZonalShift {
    /// A zone ID.
    pub away_from: String,
    pub applied: bool,
    /// An autoshift has none.
    pub expiry: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InstanceProfile {
    pub name: String,
    pub path: String,
    pub created: Timestamp,
    /// The name of its role. IAM allows one.
    pub role: Option<String>,
    pub tags: Tags,
}

/// From SQS.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    pub body: String,
    pub receipt_handle: String,
}
