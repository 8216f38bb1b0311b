//! What an EC2NodeClass's status says that a new machine is made of.

use dovetail_model::{BootImage, Operator, Requirement, ResolvedSelectors};

use crate::ec2::{Image, Status};

impl Status {
    /// If one image cannot be understood there are none, since a shorter list would read as drift.
    pub fn selected(&self) -> ResolvedSelectors {
        ResolvedSelectors {
            images: self.amis.iter().flatten().map(image).collect::<Option<_>>().unwrap_or_default(),
            subnets: self.subnets.iter().flatten().map(|each| ((&each.id).into(), (&each.zone).into())).collect(),
            security_groups: self.security_groups.iter().flatten().map(|each| (&each.id).into()).collect(),
            reservations: self.capacity_reservations.iter().flatten().map(|each| (&each.id).into()).collect(),
        }
    }
}

fn image(image: &Image) -> Option<BootImage> {
    let requirements = image.requirements.iter().map(|written| {
        Some(Requirement::new(&written.key, Operator::parse(&written.operator)?, written.values.iter().flatten()))
    });
    Some(BootImage { id: (&image.id).into(), requirements: requirements.collect::<Option<_>>()? })
}
