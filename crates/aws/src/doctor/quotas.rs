//! EC2's quotas on the vCPUs of running instances.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::keys;
use futures::future::join_all;

use super::ClassSurvey;
use crate::Ec2;
use crate::api::{Diagnostics, Error, Instance, InstanceState};
use crate::instances::capacity_type;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quota {
    pub is_spot: bool,
    /// The families that share it, as AWS names them.
    pub families: &'static str,
    pub code: &'static str,
}

/// In vCPUs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QuotaUse {
    pub limit: u32,
    /// By instances. Unused capacity reservations count against the quota too, and are left out.
    pub used: u32,
}

impl Quota {
    /// `None` for a reservation, and for the few families whose quota is not listed here.
    pub(super) fn of(instance_type: &str, capacity_type: &str) -> Option<Self> {
        let series = instance_type.split(|each: char| !each.is_ascii_alphabetic()).next()?;
        let is_spot = match capacity_type {
            keys::SPOT => true,
            keys::ON_DEMAND => false,
            _ => return None,
        };
        let (families, on_demand, spot) = match series {
            "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => {
                ("Standard", "L-1216C47A", "L-34B43A08")
            }
            "dl" => ("DL", "L-6E869C2A", "L-85EED4F7"),
            "f" => ("F", "L-74FC7D96", "L-88CF9481"),
            "g" | "gr" | "vt" => ("G and VT", "L-DB2E81BA", "L-3819A6DF"),
            "inf" => ("Inf", "L-1945791B", "L-B5D1601B"),
            "p" if is_spot && instance_type.starts_with("p5") => ("P5", "L-417A185B", "L-C4BD4855"),
            "p" => ("P", "L-417A185B", "L-7212CCBC"),
            "trn" => ("Trn", "L-2C3B7624", "L-6B0D517C"),
            "x" => ("X", "L-7295265B", "L-E3A00192"),
            _ => return None,
        };
        Some(Self { is_spot, families, code: if is_spot { spot } else { on_demand } })
    }
}

impl<A: Diagnostics> Ec2<A> {
    pub(super) async fn survey_quotas(
        &self,
        classes: &[ClassSurvey],
        instances: &Result<Vec<Instance>, Error>,
    ) -> BTreeMap<Quota, Result<QuotaUse, Error>> {
        let pools = classes.iter().flat_map(|class| &class.pools);
        let quotas: BTreeSet<_> = pools.flat_map(|pool| pool.smallest.keys().copied()).collect();
        let read = async |quota: Quota| {
            let used = self.vcpus_under(quota, instances.as_ref().map_err(Clone::clone)?);
            Ok(QuotaUse { limit: self.aws.get_service_quota(quota.code).await?, used })
        };
        let answers = join_all(quotas.iter().map(|&quota| read(quota))).await;
        quotas.into_iter().zip(answers).collect()
    }

    fn vcpus_under(&self, quota: Quota, instances: &[Instance]) -> u32 {
        let inventory = self.region.inventory();
        let vcpus: BTreeMap<_, _> = inventory.types.iter().map(|facts| (facts.name.as_str(), facts.vcpus)).collect();
        let counts = |instance: &&Instance| {
            // An instance in an ordinary reservation counts as on demand. One in a Capacity Block does not.
            let market = if instance.lifecycle.is_none() { keys::ON_DEMAND } else { capacity_type(instance) };
            matches!(instance.state, InstanceState::Pending | InstanceState::Running)
                && Quota::of(&instance.instance_type, market) == Some(quota)
        };
        instances.iter().filter(counts).filter_map(|instance| vcpus.get(instance.instance_type.as_str())).sum()
    }
}
