//! Launches, boots and ends simulated machines.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dovetail_cloud::{ClassKind, Error, Lookup, Presence, Provider, Resolution, Target, Termination};
use dovetail_model::{Attempt, Catalog, Claim, Instance, Launch, LaunchError, Name, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::{Class, launch, node};

const RETRY: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// Each request takes a connection of its own, and a large batch boots all at once.
const CONCURRENT_REGISTRATIONS: usize = 16;
const PAGE_SIZE: u32 = 200;

/// The provider whose machines are Nodes with nothing behind them.
#[derive(Clone)]
pub struct Kwok {
    nodes: Api<Node>,
    catalog: Arc<Catalog>,
    /// By provider ID, the machines that have no Node yet.
    booting: Arc<Mutex<BTreeMap<Name, Arc<Boot>>>>,
    registrations: Arc<Semaphore>,
    /// Machines boot here, whichever thread resumes them.
    runtime: Handle,
}

struct Boot {
    instance: Instance,
    /// Held while the Node is being created, so that a termination comes wholly before that or wholly after.
    terminated: tokio::sync::Mutex<bool>,
}

impl Kwok {
    /// Must be called inside the runtime that does the I/O.
    pub fn new(client: Client, catalog: Catalog) -> Self {
        Self {
            nodes: Api::all(client),
            catalog: Arc::new(catalog),
            booting: Arc::default(),
            registrations: Arc::new(Semaphore::new(CONCURRENT_REGISTRATIONS)),
            runtime: Handle::current(),
        }
    }

    fn booting(&self) -> MutexGuard<'_, BTreeMap<Name, Arc<Boot>>> {
        self.booting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn boot(&self, instance: Instance, claim: &Claim, class: &Class) {
        let left = class.boot_time.saturating_sub(Timestamp::now().duration_since(instance.launched));
        let node = node::of_instance(&instance, claim);
        let boot = Arc::new(Boot { instance, terminated: false.into() });
        self.booting().insert(boot.instance.provider_id.clone(), boot.clone());
        if !class.never_registers.include(&boot.instance.labels) {
            self.runtime.spawn(self.clone().register(boot, node, left.try_into().unwrap_or_default()));
        }
    }

    /// Registration is retried for as long as the machine runs, as a kubelet does.
    async fn register(self, boot: Arc<Boot>, node: Node, mut pause: Duration) {
        let provider_id = boot.instance.provider_id.as_str();
        for attempt in 0.. {
            tokio::time::sleep(pause).await;
            let _turn = self.registrations.acquire().await;
            let terminated = boot.terminated.lock().await;
            if *terminated {
                break;
            }
            let error =
                match tokio::time::timeout(REQUEST_TIMEOUT, self.nodes.create(&PostParams::default(), &node)).await {
                    Ok(Ok(_)) => break,
                    Ok(Err(kube::Error::Api(status))) if status.is_already_exists() => break,
                    Ok(Err(error)) => unavailable(error).to_string(),
                    Err(elapsed) => elapsed.to_string(),
                };
            tracing::warn!("provider-id" = provider_id, error, "a simulated machine could not create its Node");
            pause = RETRY * (1 << attempt.min(3));
        }
        self.booting().remove(provider_id);
    }

    /// Booting machines are checked before Nodes, here and in `list`, since a machine stops booting only once its Node
    /// exists.
    async fn find(&self, provider_id: &str) -> Result<Option<Instance>, Error> {
        if let Some(boot) = self.booting().get(provider_id) {
            return Ok(Some(boot.instance.clone()));
        }
        let Some(name) = node::name(provider_id) else { return Ok(None) };
        Ok(self.nodes.get_opt(name).await.map_err(unavailable)?.and_then(node::to_instance))
    }
}

impl Provider for Kwok {
    type Class = Class;

    const NAME: &'static str = "kwok";
    const CLASS_KIND: ClassKind = crate::CLASS_KIND;

    async fn resolve(&self, lookup: Lookup<'_, Class>) -> Result<Resolution<Class>, Error> {
        Class::read(lookup.json, &self.catalog).map(Resolution::of)
    }

    fn catalog(&self, _: &Class) -> Arc<Catalog> {
        self.catalog.clone()
    }

    /// The machine was booting when the controller died, and its claim says what it is and when it began.
    fn resume(&self, claim: &Claim, class: Option<&Class>) {
        let Some(provider_id) = claim.status.provider_id.clone().filter(|id| node::name(id).is_some()) else { return };
        // Only a deleted claim's machine can have been terminated, and a registered one's has had its Node.
        if claim.meta.deleting.is_some() || claim.status.conditions.is_true("Registered") {
            return;
        }
        let instance = Instance {
            provider_id,
            claim: claim.meta.name.clone(),
            labels: claim.meta.labels.clone(),
            capacity: claim.status.capacity.clone(),
            allocatable: claim.status.allocatable.clone(),
            image: None,
            launched: claim.status.conditions.true_since("Launched").unwrap_or(claim.meta.created),
            network: None,
        };
        self.boot(instance, claim, class.unwrap_or(&Class::default()));
    }

    /// The machine's name follows from the claim's UID, so every attempt finds what an earlier one launched.
    async fn launch(&self, claim: &Claim, _: Attempt, class: &Class) -> Result<Launch, LaunchError> {
        let earlier = self.find(&node::provider_id(&claim.meta.name, &claim.meta.uid)).await;
        if let Some(instance) = earlier.map_err(|error| LaunchError::Other(error.to_string()))? {
            return Ok(instance.into());
        }
        let instance = launch::choose(&self.catalog, claim, class, Timestamp::now())?;
        self.boot(instance.clone(), claim, class);
        Ok(instance.into())
    }

    async fn terminate(&self, target: &Target) -> Result<Termination, Error> {
        let provider_id = match target {
            Target::ProviderId(provider_id) => provider_id.clone(),
            Target::Claim { name, uid } => node::provider_id(name, uid),
        };
        let boot = self.booting().get(&provider_id).cloned();
        if let Some(boot) = boot {
            *boot.terminated.lock().await = true;
            self.booting().remove(&provider_id);
        }
        // A finalizer may keep the Node a while longer, as a real Node outlasts its machine.
        let Some(name) = node::name(&provider_id) else { return Ok(Termination::Complete) };
        match self.nodes.delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Termination::Complete),
            result => result.map(|_| Termination::Complete).map_err(unavailable),
        }
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        let mut instances: BTreeMap<_, _> =
            self.booting().iter().map(|(id, boot)| (id.clone(), boot.instance.clone())).collect();
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = self.nodes.list(&params).await.map_err(unavailable)?;
            let found = page.items.into_iter().filter_map(node::to_instance);
            instances.extend(found.map(|instance| (instance.provider_id.clone(), instance)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(instances.into_values().collect());
            }
        }
    }

    /// A machine that has booted is only its Node, so it has ended once that is gone.
    async fn look_up_instance(&self, provider_id: &str) -> Result<Presence, Error> {
        let Some(name) = node::name(provider_id) else { return Ok(Presence::Unknown) };
        let is_booting = self.booting().contains_key(provider_id);
        let exists = is_booting || self.nodes.get_opt(name).await.map_err(unavailable)?.is_some();
        Ok(if exists { Presence::Exists } else { Presence::Ended })
    }
}

fn unavailable(error: kube::Error) -> Error {
    Error::Unavailable(match error {
        kube::Error::Api(status) => status.message,
        other => other.to_string(),
    })
}
