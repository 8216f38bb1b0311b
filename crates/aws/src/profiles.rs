//! Making and deleting the instance profiles of classes that name a role.

use std::collections::BTreeMap;

use dovetail_api::ec2::Ec2NodeClass;
use jiff::{SignedDuration, Timestamp};

use crate::api::{Aws, Error, InstanceProfile, Tags};
use crate::digest::digest;
use crate::fault::{Fault, explain, optional};
use crate::garbage::{NeededProfiles, is_our_profile};
use crate::guarded::Guarded;
use crate::{Ec2, tags};

const SWEEP_PERIOD: SignedDuration = SignedDuration::from_mins(30);
const GRACE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct Profiles {
    next_sweep: Guarded<Timestamp>,
    /// By profile name. The lock is held while a profile is deleted, so that no class starts to use it meanwhile.
    unused_since: tokio::sync::Mutex<BTreeMap<String, Timestamp>>,
}

impl<A: Aws> Ec2<A> {
    /// The name of a profile that holds the role: `current` if it does. Running machines keep their profile as it is.
    pub(crate) async fn ensure_profile(
        &self,
        class_uid: &str,
        role: &str,
        current: Option<&str>,
        class_tags: Tags,
    ) -> Result<String, Fault> {
        // IAM takes a role's name without its path.
        let role = role.rsplit('/').next().unwrap_or(role);
        let holds_role =
            |profile: &InstanceProfile| profile.role.as_ref().is_some_and(|r| r.eq_ignore_ascii_case(role));
        if let Some(current) = current
            && optional(self.aws.get_instance_profile(current).await)?.as_ref().is_some_and(holds_role)
        {
            return Ok(current.into());
        }
        // The name follows from the class and role, so a crash or a missing role leaves no trail of profiles.
        let region = self.aws.region();
        let number = digest(format!("{region}/{class_uid}/{role}").as_bytes());
        let name = format!("{}_{number}", self.settings.cluster_name);
        self.profiles.unused_since.lock().await.remove(&name);
        match optional(self.aws.get_instance_profile(&name).await)? {
            Some(profile) if holds_role(&profile) => return Ok(name),
            Some(profile) => self.empty_profile(&profile).await?,
            None => {
                let tags = tags::with(class_tags, tags::REGION, region);
                match self.aws.create_instance_profile(&name, &self.class_path(class_uid), &tags).await {
                    Ok(()) => tracing::info!(name, role, "created an instance profile"),
                    Err(error) if error.code == "EntityAlreadyExists" => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        match self.aws.add_role_to_instance_profile(&name, role).await {
            Ok(()) => Ok(name),
            // The same code stands for a profile that is too new to be found.
            Err(error) if error.is_not_found() && !error.message.to_lowercase().contains("instance profile") => {
                let message = format!("spec.role: IAM has no role {role:?}: {}", explain(&error));
                Err(Fault::Refused { reason: "RoleNotFound", message })
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn delete_unused_profiles(&self, needed: &NeededProfiles) -> Result<(), Error> {
        let now = self.now();
        if self.settings.isolated_vpc || now < *self.profiles.next_sweep.lock() {
            return Ok(());
        }
        *self.profiles.next_sweep.lock() = now + SWEEP_PERIOD;
        let mut unused = self.profiles_under(&self.cluster_path()).await?;
        unused.retain(|profile| !needed.includes(profile));
        let mut since = self.profiles.unused_since.lock().await;
        *since = unused.iter().map(|each| (each.name.clone(), since.get(&each.name).copied().unwrap_or(now))).collect();
        let mut outcome = Ok(());
        for (name, _) in since.iter().filter(|(_, since)| **since + GRACE <= now) {
            outcome = outcome.and(self.delete_profile(name, None).await);
        }
        outcome
    }

    pub(crate) async fn delete_profiles_of(&self, class: &Ec2NodeClass) -> Result<(), Error> {
        let (Some(name), Some(uid)) = (&class.metadata.name, &class.metadata.uid) else { return Ok(()) };
        let has_role = class.spec.as_ref().is_some_and(|spec| spec.role.is_some());
        let listed = match self.profiles_under(&self.class_path(uid)).await {
            // Users who bring their own profiles often grant nothing in IAM.
            Err(error) if error.is_denied() && !has_role => return Ok(()),
            listed => listed?,
        };
        // Older releases of Karpenter made profiles with no path.
        let in_status = class.status.as_ref().and_then(|status| status.instance_profile.clone()).filter(|_| has_role);
        let profiles: Vec<_> = listed.into_iter().map(|profile| profile.name).chain(in_status).collect();
        for profile in profiles {
            self.delete_profile(&profile, Some(name)).await?;
        }
        Ok(())
    }

    async fn profiles_under(&self, path: &str) -> Result<Vec<InstanceProfile>, Error> {
        let mut profiles = self.aws.list_instance_profiles(path).await?;
        profiles.retain(|profile| profile.path.starts_with(path));
        Ok(profiles)
    }

    /// Deletes the profile only if its tags say that it is this cluster's, and that class's if one is given.
    async fn delete_profile(&self, name: &str, class: Option<&str>) -> Result<(), Error> {
        let Some(profile) = optional(self.aws.get_instance_profile(name).await)? else { return Ok(()) };
        if is_our_profile(&profile, &self.settings.cluster_name, self.aws.region())
            && class.is_none_or(|class| tags::has(&profile.tags, tags::CLASS, class))
        {
            self.empty_profile(&profile).await?;
            optional(self.aws.delete_instance_profile(name).await)?;
            tracing::info!(name, "deleted an instance profile");
        }
        Ok(())
    }

    async fn empty_profile(&self, profile: &InstanceProfile) -> Result<(), Error> {
        if let Some(role) = &profile.role {
            optional(self.aws.remove_role_from_instance_profile(&profile.name, role).await)?;
        }
        Ok(())
    }

    pub(crate) fn cluster_path(&self) -> String {
        format!("/karpenter/{}/{}/", self.aws.region(), self.settings.cluster_name)
    }

    fn class_path(&self, uid: &str) -> String {
        format!("{}{uid}/", self.cluster_path())
    }
}
