//! What `dovetail doctor` asks of AWS. A [`Survey`] only reads, and a [`Trial`] launches one instance and removes it.

mod access;
mod classes;
mod probes;
mod quotas;
mod small_launch;
mod trial;

use std::collections::BTreeMap;

pub use access::NodeRole;
pub use classes::{ClassSurvey, PoolSurvey};
use dovetail_cloud::ClusterFacts;
use dovetail_model::Pool;
use futures::future::{OptionFuture, join_all};
pub use probes::{Outcome, Probe, Untried};
pub use quotas::{Quota, QuotaUse};
use serde_json::Value;
pub use small_launch::TRIAL_KEY;
pub use trial::{Ending, Trial, TrialError, TrialInstance};

use crate::api::{Cluster, Diagnostics, Error, Filter, Instance, Queue, Rule};
use crate::fault::optional;
use crate::instances::NOT_ENDED;
use crate::{Ec2, Settings};

const SPOT_ROLE: &str = "AWSServiceRoleForEC2Spot";

/// The answers of one account, each with its own error.
#[derive(Debug)]
pub struct Survey {
    pub region: String,
    pub settings: Settings,
    /// The caller's ARN.
    pub identity: Result<String, Error>,
    pub cluster: Result<Cluster, Error>,
    /// All of the region that have not ended, whoever launched them.
    pub instances: Result<Vec<Instance>, Error>,
    pub probes: Vec<Probe>,
    /// `None` if the settings name no queue.
    pub queue: Option<Result<QueueSurvey, Error>>,
    pub classes: Vec<ClassSurvey>,
    /// Those that some pool draws on.
    pub quotas: BTreeMap<Quota, Result<QuotaUse, Error>>,
    /// Whether the service-linked role for spot exists. `None` if no pool allows spot.
    pub has_spot_role: Option<Result<bool, Error>>,
}

#[derive(Debug)]
pub struct QueueSurvey {
    pub queue: Queue,
    pub rules: Result<Vec<Rule>, Error>,
}

impl<A: Diagnostics> Ec2<A> {
    /// Fails only if AWS cannot be asked at all. `reboots` says whether repair may reboot a node.
    pub async fn survey(
        &self,
        classes: &[&Value],
        pools: &[&Pool],
        facts: &ClusterFacts,
        reboots: bool,
    ) -> Result<Survey, Error> {
        let not_ended = [Filter::new("instance-state-name", NOT_ENDED)];
        let (identity, instances) =
            futures::join!(self.aws.get_caller_identity(), self.aws.describe_instances(&not_ended));
        // A private VPC may reach EC2 and not STS.
        if let (Err(error), Err(of_ec2)) = (&identity, &instances)
            && !of_ec2.is_denied()
        {
            return Err(error.clone());
        }
        let queue = self.settings.interruption_queue.as_deref().map(|name| self.survey_queue(name));
        let (cluster, queue, classes) = futures::join!(
            self.eks_cluster(),
            OptionFuture::from(queue),
            join_all(classes.iter().map(|class| self.survey_class(class, pools, facts))),
        );
        let mut offers = classes.iter().flat_map(|class| &class.pools).flat_map(|pool| pool.smallest.keys());
        let spot_role = offers.any(|quota| quota.is_spot).then(|| self.aws.get_role(SPOT_ROLE));
        let (probes, quotas, spot_role) = futures::join!(
            self.probe_actions(&classes, &cluster, instances.as_deref().unwrap_or_default(), facts, reboots),
            self.survey_quotas(&classes, &instances),
            OptionFuture::from(spot_role),
        );
        Ok(Survey {
            region: self.aws.region().into(),
            settings: self.settings.clone(),
            has_spot_role: spot_role.map(|role| optional(role).map(|role| role.is_some())),
            identity,
            cluster,
            instances,
            probes,
            queue,
            classes,
            quotas,
        })
    }

    async fn survey_queue(&self, name: &str) -> Result<QueueSurvey, Error> {
        let queue = self.aws.get_queue_attributes(&self.aws.get_queue_url(name).await?).await?;
        Ok(QueueSurvey { rules: self.aws.rules_with_target(&queue.arn).await, queue })
    }
}
