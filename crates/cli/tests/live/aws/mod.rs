//! `dovetail run` on AWS: the real SDK against the mock, under Karpenter's stock IAM policy. Each Node is built from
//! the user data that was sent. Scenarios share control planes, and each has a class, a pool and an app of its name.

mod capacity;
mod classes;
mod doctor;
mod drift;
mod families;
mod faults;
mod garbage;
mod interruptions;
mod manifests;
mod newer_fields;
mod release;
mod takeover;

use std::collections::BTreeSet;
use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use dovetail_testbed::aws::{AwsMock, AwsOptions, Instance};
use dovetail_testbed::objects::{condition, text};
use dovetail_testbed::{Options, Program, ProgramBuilder, Release, TestCluster};
use serde_json::Value;

use crate::DOVETAIL;

const POOL_TAG: &str = "karpenter.sh/nodepool";
const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";
const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

#[tokio::test]
async fn classes_resolve_and_each_family_joins() -> Result<()> {
    let (cloud, controller) = AwsCluster::start().await?;
    families::each_joins_as_its_claim_says(&cloud).await?;
    classes::metrics_describe_the_types(&controller).await?;
    classes::status_lists_what_was_found(&cloud).await?;
    classes::the_dry_run_follows_the_pools(&cloud).await?;
    classes::a_faulty_class_says_why_and_launches_nothing(&cloud).await?;
    classes::deletion_waits_for_claims_and_cleans_up(&cloud).await?;
    newer_fields::only_their_defaults_are_ignored(&cloud).await?;
    cloud.audit(&[]).await
}

#[tokio::test]
async fn pods_move_when_capacity_goes() -> Result<()> {
    let (cloud, controller) = AwsCluster::start().await?;
    interruptions::a_spot_warning_replaces_the_node(&cloud, &controller).await?;
    capacity::a_reservation_is_filled_first(&cloud).await?;
    capacity::a_throttled_fleet_keeps_its_claim_and_its_type(&cloud).await?;
    capacity::an_empty_zone_is_passed_over(&cloud).await?;
    capacity::without_spot_pods_run_on_demand(&cloud).await?;
    cloud.audit(&[]).await
}

#[tokio::test]
async fn no_failure_doubles_or_leaks_an_instance() -> Result<()> {
    let (cloud, mut controller) = AwsCluster::start().await?;
    let denied = classes::a_missing_permission_is_named(&cloud).await?;
    faults::failed_calls_are_repeated_safely(&cloud).await?;
    faults::a_crash_after_the_launch_finds_the_instance(&cloud, &mut controller).await?;
    garbage::only_this_clusters_orphans_go(&cloud, &mut controller).await?;
    cloud.audit(&denied).await
}

#[tokio::test]
async fn claims_drift_from_their_class() -> Result<()> {
    let (cloud, mut controller) = AwsCluster::start().await?;
    drift::only_real_changes_mark_a_claim(&cloud, &mut controller).await?;
    cloud.audit(&["ec2:DescribeSecurityGroups"]).await
}

#[tokio::test]
async fn karpenters_fleet_is_taken_over() -> Result<()> {
    takeover::a_fleet_of_karpenters_is_watched_and_adopted(&AwsCluster::empty().await?).await
}

struct AwsCluster {
    aws: AwsMock,
    cluster: TestCluster,
}

impl Deref for AwsCluster {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.cluster
    }
}

impl AwsCluster {
    async fn start() -> Result<(Self, Program)> {
        let cloud = Self::empty().await?;
        let controller = cloud.dovetail().start().await?;
        Ok((cloud, controller))
    }

    async fn empty() -> Result<Self> {
        Self::on(TestCluster::start(DOVETAIL, Options::default()).await?).await
    }

    async fn on(cluster: TestCluster) -> Result<Self> {
        // With small pages, a listing that stops at the first would miss types and prices.
        let aws = cluster.start_aws(AwsOptions { stock_policy: true, page_size: Some(15) }).await?;
        cluster.apply_all(&[manifests::kube_dns()]).await?;
        Ok(Self { aws, cluster })
    }

    fn dovetail(&self) -> ProgramBuilder {
        let (eks, program) = (self.aws.cluster(), self.controller_of(Release::Aws).aws(&self.aws));
        program.env("CLUSTER_NAME", &eks.name).env("INTERRUPTION_QUEUE", &eks.queue_name)
    }

    /// Every instance that was ever launched for the pool.
    fn launched_for(&self, pool: &str) -> Result<Vec<Instance>> {
        let is_in_pool = |instance: &Instance| instance.tags.get(POOL_TAG).is_some_and(|name| name == pool);
        Ok(self.aws.instances()?.into_iter().filter(is_in_pool).collect())
    }

    fn instance_of(&self, node: &Value) -> Result<Instance> {
        let id = text(&node["spec"]["providerID"]);
        self.aws.instances()?.into_iter().find(|each| each.provider_id() == id).context("the node has no instance")
    }

    /// Waits for the app's pods to run, and returns their nodes. It gives up at once if an instance cannot boot.
    async fn until_app_runs(&self, app: &str, replicas: usize) -> Result<Vec<Value>> {
        let selector = format!("app={app}");
        self.until(&format!("{replicas} pods of {app} to run"), async || {
            let counts = [self.pods(&selector).await?.len(), self.running_pods(&selector).await?.len()];
            Ok(counts == [replicas; 2] || !self.aws.boot_failures().is_empty())
        })
        .await?;
        ensure!(self.aws.boot_failures().is_empty(), "instances did not join: {:#?}", self.aws.boot_failures());
        self.hosts(&selector).await
    }

    /// Waits for a condition of a class to have this status, and returns the class.
    async fn until_class(&self, name: &str, kind: &str, status: &str) -> Result<Value> {
        self.until(&format!("{kind} of class {name} to be {status}"), async || {
            let class = self.get("ec2nodeclasses", name).await?;
            ensure!(condition(&class, kind)["status"] == status, "its status is {:#}", class["status"]);
            Ok(true)
        })
        .await?;
        self.get("ec2nodeclasses", name).await
    }

    /// Checks what must hold after any scenario. `denied` are the permissions that the test took away for a while.
    async fn audit(&self, denied: &[&str]) -> Result<()> {
        self.until_nodes_ready().await?;
        let claims = self.list("nodeclaims", "").await?;
        let claimed: BTreeSet<_> = claims.iter().map(|claim| text(&claim["status"]["providerID"]).to_owned()).collect();
        let live = self.aws.instances()?.into_iter().filter(Instance::is_live);
        assert_eq!(live.map(|instance| instance.provider_id()).collect::<BTreeSet<_>>(), claimed);
        assert_eq!(self.aws.boot_failures(), [""; 0]);

        // An instance is tagged some time after its node is Ready.
        self.until("an instance to be named", async || Ok(!self.aws.requests_for("ec2:CreateTags")?.is_empty()))
            .await?;
        for request in self.aws.requests()? {
            let error = request.error.as_deref().unwrap_or_default();
            let was_denied = denied.iter().any(|action| error.contains(&format!("perform: {action} ")));
            assert!(was_denied || !error.contains("not authorized"), "beyond the stock policy: {request:#?}");
            assert!(request.fault.is_some() || !request.failed_with("RequestLimitExceeded"), "too fast: {request:#?}");
            assert!(!request.failed_with("MockFailure"), "{request:#?}");
            let tagged = request.params["Resources"].as_array().into_iter().flatten();
            assert!(tagged.map(text).all(|id| id.starts_with("i-")), "only instances may be tagged: {request:#?}");
        }
        Ok(())
    }
}
