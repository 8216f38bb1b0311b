//! An EC2NodeClass, and all that it refers to.

mod aliases;
mod catalog;
mod image_choice;
mod images;
mod lookup;
mod network;
mod reservations;
mod sample;
mod selectors;
pub(crate) mod status;
mod validation;

use dovetail_api::ec2::{Ec2NodeClass, Family, Spec};
use dovetail_aws_catalog::PlacementGroup;
use dovetail_aws_userdata::Inputs;
use dovetail_cloud::Error;
use dovetail_model::ClassHash;
use jiff::Timestamp;
pub(crate) use reservations::Blocks;
pub(crate) use sample::{Samples, is_of_market};
pub(crate) use validation::check_spec;

use crate::api::Tags;
use crate::guarded::Guarded;

/// One version of a class, as one lookup found it.
#[derive(Debug)]
pub struct Class {
    pub(crate) spec: Spec,
    pub(crate) class_hash: ClassHash,
    /// The tags of everything that is made for the class.
    pub(crate) tags: Tags,
    pub(crate) subnets: network::Subnets,
    pub(crate) security_groups: network::SecurityGroups,
    pub(crate) images: images::Images,
    pub(crate) placement_group: Option<PlacementGroup>,
    pub(crate) profile: Profile,
    /// The part of user data that no claim changes.
    pub(crate) join: Inputs,
    reservations: Vec<reservations::Reserved>,
    dry_run: Option<validation::DryRun>,
    catalog: Guarded<Option<catalog::Built>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Profile {
    pub name: String,
    checked: Timestamp,
}

impl Class {
    pub(crate) fn is_ipv6(&self) -> bool {
        self.join.cluster_dns.is_some_and(|address| address.is_ipv6())
    }

    /// Whether pods surely take their addresses from the node's subnet. A class with a pod limit of its own may be
    /// for an overlay network, and reserved interfaces mean that pods have subnets of their own.
    pub(crate) fn pods_share_subnet(&self, reserved_enis: u32) -> bool {
        let has_own_limit = self.spec.kubelet.as_ref().is_some_and(|kubelet| kubelet.max_pods.is_some());
        let uses_vpc_cni =
            self.spec.ip_prefix_count.is_some() || !(has_own_limit || self.spec.family() == Family::Custom);
        uses_vpc_cni && reserved_enis == 0 && !self.is_ipv6()
    }
}

pub(crate) fn parse(json: &str) -> Result<Ec2NodeClass, Error> {
    serde_json::from_str(json).map_err(|error| Error::InvalidClass { field: "spec".into(), cause: error.to_string() })
}
