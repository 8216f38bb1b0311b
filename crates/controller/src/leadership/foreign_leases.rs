//! Looks for a Karpenter, or another Dovetail, that holds a Lease in some other namespace.

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_model::{ObjectId, Timestamp};
use dovetail_reconciler::{ForeignLease, ForeignLeases};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep};

use super::LeaseName;
use super::elector::{to_model, with_lease_timeout};
use crate::error::{Error, explain};

const PERIOD: Duration = Duration::from_secs(2);
/// The namespaces to check, besides our own, if listing Leases is forbidden.
const USUAL_NAMESPACES: [&str; 2] = ["kube-system", "karpenter"];

pub(crate) struct ForeignLeaseWatcher {
    client: Client,
    names: BTreeSet<String>,
    namespace: String,
    /// Our own Lease, which is ignored here because the election handles it.
    ours: Option<ObjectId>,
    foreign: ForeignLeases,
    began: Instant,
    is_waiting: Gauge,
    has_warned: bool,
}

impl ForeignLeaseWatcher {
    /// `has_election` says whether this process competes for `lease`.
    pub(crate) fn new(client: &Client, lease: &LeaseName, has_election: bool) -> Self {
        let namespace = lease.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        Self {
            client: client.clone(),
            names: [LeaseName::KARPENTERS.into(), lease.name.clone()].into(),
            ours: has_election.then(|| ObjectId::new(namespace.as_str(), lease.name.as_str())),
            namespace,
            foreign: ForeignLeases::default(),
            began: Instant::now(),
            is_waiting: Gauge::default(),
            has_warned: false,
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register(
            "dovetail_rival_lease",
            "1 while another controller's Lease is renewed",
            self.is_waiting.clone(),
        );
    }

    pub(crate) async fn until_clear(&mut self) {
        let mut last_message = String::new();
        loop {
            let message = match self.check().await {
                Ok(None) => {
                    self.is_waiting.set(0);
                    return;
                }
                Ok(Some(ForeignLease { lease, holder, .. })) => {
                    self.is_waiting.set(1);
                    format!("standing by, since {holder} holds the Lease {lease}. Stop that controller first")
                }
                Err(error) => {
                    format!("standing by, since other controllers' Leases cannot be read: {}", explain(&error))
                }
            };
            if message != last_message {
                tracing::warn!("{message}");
                last_message = message;
            }
            sleep(PERIOD).await;
        }
    }

    pub(crate) async fn until_active(&mut self) -> ForeignLease {
        loop {
            sleep(PERIOD).await;
            if let Ok(Some(foreign_lease)) = self.check().await {
                return foreign_lease;
            }
        }
    }

    /// Watches a Lease for as long as it takes to tell whether it is renewed.
    pub(crate) async fn find_active(&mut self) -> Result<Option<ForeignLease>, Error> {
        loop {
            match self.check().await.map_err(|error| Error::Read { what: "the Leases", cause: explain(&error) })? {
                Some(foreign_lease) if !foreign_lease.is_renewed => sleep(PERIOD).await,
                found => return Ok(found),
            }
        }
    }

    pub(crate) async fn check(&mut self) -> kube::Result<Option<ForeignLease>> {
        let mut leases = Vec::new();
        for name in self.names.clone() {
            leases.extend(self.named(&name).await?);
        }
        let now = Timestamp::UNIX_EPOCH + self.began.elapsed();
        for Lease { metadata, spec } in leases {
            let id = ObjectId::new(metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
            if Some(&id) != self.ours.as_ref() {
                self.foreign.read(id, to_model(spec.unwrap_or_default()), now, Timestamp::now());
            }
        }
        Ok(self.foreign.live(now).cloned())
    }

    async fn named(&mut self, name: &str) -> kube::Result<Vec<Lease>> {
        let is_forbidden = |error: &kube::Error| matches!(error, kube::Error::Api(status) if status.code == 403);
        // Read from the API server's cache, since there is also a Lease for every node.
        let params = ListParams::default().fields(&format!("metadata.name={name}")).match_any();
        match with_lease_timeout(Api::all(self.client.clone()).list(&params)).await {
            Err(error) if is_forbidden(&error) => {}
            listed => return Ok(listed?.items),
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("Leases may not be listed, so a Karpenter in another namespace can go unnoticed");
        }
        let mut leases = Vec::new();
        for namespace in USUAL_NAMESPACES.into_iter().chain([self.namespace.as_str()]).collect::<BTreeSet<_>>() {
            match with_lease_timeout(Api::namespaced(self.client.clone(), namespace).get_opt(name)).await {
                Err(error) if is_forbidden(&error) => {}
                found => leases.extend(found?),
            }
        }
        Ok(leases)
    }
}
