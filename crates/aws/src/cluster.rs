//! What a machine must know of the cluster, from the settings, the API server and EKS.

use dovetail_api::ec2::Family;
use dovetail_aws_userdata::Inputs;
use dovetail_cloud::ClusterFacts;
use jiff::{SignedDuration, Timestamp};

use crate::Ec2;
use crate::api::{Aws, Cluster, Error};
use crate::fault::Fault;

const PERIOD: SignedDuration = SignedDuration::from_mins(5);

pub(crate) type KnownCluster = tokio::sync::Mutex<Option<(Cluster, Timestamp)>>;

impl<A: Aws> Ec2<A> {
    /// Once EKS has answered, that answer outlives any failure.
    pub(crate) async fn eks_cluster(&self) -> Result<Cluster, Error> {
        let mut known = self.eks.lock().await;
        let now = self.now();
        let cluster = match known.clone() {
            Some((cluster, asked)) if now < asked + PERIOD => return Ok(cluster),
            last => {
                let answer = self.aws.describe_cluster(&self.settings.cluster_name).await;
                answer.or_else(|error| last.map(|(cluster, _)| cluster).ok_or(error))?
            }
        };
        *known = Some((cluster.clone(), now));
        Ok(cluster)
    }

    pub(crate) async fn kubernetes_version(&self, facts: &ClusterFacts) -> Result<String, Fault> {
        let of_eks = if self.settings.eks_control_plane { self.eks_cluster().await?.version } else { None };
        Ok(of_eks.unwrap_or_else(|| facts.version.clone()))
    }

    /// The part of user data that all of a class's machines share. EKS is asked only for what is not known otherwise,
    /// since the cluster may not be one of its.
    pub(crate) async fn join_details(&self, family: Family, facts: &ClusterFacts) -> Result<Inputs, Fault> {
        let settings = &self.settings;
        let needs_eks = family == Family::Al2023 || (settings.cluster_endpoint.is_none() && family != Family::Custom);
        let eks = if needs_eks { self.eks_cluster().await? } else { Cluster::default() };
        let endpoint = settings.cluster_endpoint.clone().or(eks.endpoint);
        if needs_eks && endpoint.is_none() {
            return Err(Fault::Passing(
                "EKS gives no endpoint for the cluster, and CLUSTER_ENDPOINT is not set".into(),
            ));
        }
        Ok(Inputs {
            cluster_name: settings.cluster_name.clone(),
            endpoint: endpoint.unwrap_or_default(),
            ca_bundle: settings.cluster_ca_bundle.clone().or(facts.ca_bundle.clone()).or(eks.certificate_authority),
            service_cidr: eks.service_ipv4_cidr.or(eks.service_ipv6_cidr),
            cluster_dns: facts.dns,
            ..Inputs::default()
        })
    }
}
