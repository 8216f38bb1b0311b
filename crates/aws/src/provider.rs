use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::{ClassKind, Error, InUse, Inbox, Lookup, Presence, Provider, Resolution, Target, Termination};
use dovetail_model::{Attempt, Catalog, Claim, Instance, Launch, LaunchError, Pool};
use jiff::Timestamp;
use prometheus_client::registry::Registry;

use crate::addresses::Addresses;
use crate::api::Aws;
use crate::class::{self, Blocks, Samples};
use crate::cluster::KnownCluster;
use crate::failures::Failures;
use crate::garbage::NeededProfiles;
use crate::guarded::Guarded;
use crate::instances::Listing;
use crate::interruption::Metrics;
use crate::launch::Retries;
use crate::profiles::Profiles;
use crate::region::Region;
use crate::templates::Templates;
use crate::type_gauges::TypeGauges;
use crate::zones::Zones;
use crate::{Class, Settings, tags};

/// The provider of EC2 instances. All that it keeps is a cache, which a restart may lose.
pub struct Ec2<A> {
    pub(crate) aws: A,
    pub(crate) settings: Settings,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    pub(crate) region: Region,
    pub(crate) eks: KnownCluster,
    pub(crate) addresses: Guarded<Addresses>,
    pub(crate) zones: Guarded<Zones>,
    pub(crate) blocks: Guarded<Blocks>,
    pub(crate) listing: Guarded<Listing>,
    pub(crate) retries: Guarded<Retries>,
    pub(crate) samples: Guarded<Samples>,
    pub(crate) templates: Templates,
    pub(crate) profiles: Profiles,
    pub(crate) metrics: Metrics,
    pub(crate) failures: Failures,
    pub(crate) type_gauges: TypeGauges,
}

impl<A: Aws> Ec2<A> {
    /// Calls nothing.
    pub fn new(aws: A, settings: Settings) -> Self {
        Self::with_clock(aws, settings, Timestamp::now)
    }

    pub fn with_clock(aws: A, settings: Settings, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self {
            aws,
            settings,
            clock: Box::new(clock),
            region: Region::default(),
            eks: KnownCluster::default(),
            addresses: Guarded::default(),
            zones: Guarded::default(),
            blocks: Guarded::default(),
            listing: Guarded::default(),
            retries: Guarded::default(),
            samples: Guarded::default(),
            templates: Templates::default(),
            profiles: Profiles::default(),
            metrics: Metrics::default(),
            failures: Failures::default(),
            type_gauges: TypeGauges::default(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }
}

impl<A: Aws> Provider for Ec2<A> {
    type Class = Class;

    const NAME: &'static str = "aws";
    const CLASS_KIND: ClassKind = crate::CLASS_KIND;
    const CLASS_FINALIZER: Option<&'static str> = Some("karpenter.k8s.aws/termination");
    const TAGGED_ANNOTATIONS: &'static [&'static str] =
        &["karpenter.k8s.aws/tagged", "compatibility.karpenter.k8s.aws/cluster-name-tagged"];
    /// EC2 gives no bound. An instance that shows later still is collected as garbage.
    const VISIBILITY_LAG: Duration = Duration::from_secs(60);

    fn register_metrics(&self, registry: &mut Registry) {
        self.aws.register_metrics(registry);
        self.metrics.register(registry);
        self.failures.register(registry);
        self.type_gauges.register(registry);
    }

    async fn resolve(&self, lookup: Lookup<'_, Class>) -> Result<Resolution<Class>, Error> {
        self.look_up(lookup).await
    }

    fn see_pools(&self, class: &str, pools: &[&Pool]) -> bool {
        self.samples.lock().see_pools(class, pools) && !self.settings.disable_dry_run
    }

    fn catalog(&self, class: &Class) -> Arc<Catalog> {
        let catalog = self.catalog_of(class);
        self.type_gauges.show(&class.tags[tags::CLASS], catalog.clone());
        catalog
    }

    async fn release_class(&self, class: &str) -> Result<(), Error> {
        let class = class::parse(class)?;
        let name = class.metadata.name.as_deref().unwrap_or_default();
        self.type_gauges.forget(name);
        self.samples.lock().see_pools(name, &[]);
        self.delete_templates_of(name).await?;
        if !self.settings.isolated_vpc {
            self.delete_profiles_of(&class).await?;
        }
        Ok(())
    }

    async fn launch(&self, claim: &Claim, attempt: Attempt, class: &Class) -> Result<Launch, LaunchError> {
        self.buy(claim, attempt, class).await
    }

    async fn tag(&self, claim: &Claim) -> Result<(), Error> {
        self.name_instance(claim).await
    }

    async fn reboot(&self, provider_id: &str) -> Result<(), Error> {
        self.restart(provider_id).await
    }

    async fn terminate(&self, target: &Target) -> Result<Termination, Error> {
        self.end(target).await
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        self.list_instances().await
    }

    async fn look_up_instance(&self, provider_id: &str) -> Result<Presence, Error> {
        self.presence_of(provider_id).await
    }

    async fn watch(&self, inbox: Inbox) {
        self.run_watches(&inbox).await;
    }

    async fn collect_garbage(&self, in_use: &InUse<Class>) -> Result<(), Error> {
        let templates = self.delete_idle_templates().await;
        if let Some(needed) = NeededProfiles::of(in_use) {
            self.delete_unused_profiles(&needed).await?;
        }
        Ok(templates?)
    }
}
