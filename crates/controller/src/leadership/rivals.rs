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
use super::campaign::{promptly, summary};
use crate::error::{Error, explain};

const PERIOD: Duration = Duration::from_secs(2);
/// Where to look without the right to list, beside our own namespace.
const USUAL_NAMESPACES: [&str; 2] = ["kube-system", "karpenter"];

pub(crate) struct Lookout {
    client: Client,
    names: BTreeSet<String>,
    namespace: String,
    /// The election takes care of this one.
    ours: Option<ObjectId>,
    rivals: ForeignLeases,
    began: Instant,
    is_waiting: Gauge,
    has_warned: bool,
}

impl Lookout {
    /// `is_contested` is whether this process stands for `lease`.
    pub(crate) fn new(client: &Client, lease: &LeaseName, is_contested: bool) -> Self {
        let namespace = lease.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        Self {
            client: client.clone(),
            names: [LeaseName::KARPENTERS.into(), lease.name.clone()].into(),
            ours: is_contested.then(|| ObjectId::new(namespace.as_str(), lease.name.as_str())),
            namespace,
            rivals: ForeignLeases::default(),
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
        let mut last_news = String::new();
        loop {
            let news = match self.look().await {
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
            if news != last_news {
                tracing::warn!("{news}");
                last_news = news;
            }
            sleep(PERIOD).await;
        }
    }

    pub(crate) async fn until_rival(&mut self) -> ForeignLease {
        loop {
            sleep(PERIOD).await;
            if let Ok(Some(rival)) = self.look().await {
                return rival;
            }
        }
    }

    /// Watches a Lease for as long as it takes to tell whether it is renewed.
    pub(crate) async fn verdict(&mut self) -> Result<Option<ForeignLease>, Error> {
        loop {
            match self.look().await.map_err(|error| Error::Read { what: "the Leases", cause: explain(&error) })? {
                Some(rival) if !rival.is_renewed => sleep(PERIOD).await,
                verdict => return Ok(verdict),
            }
        }
    }

    pub(crate) async fn look(&mut self) -> kube::Result<Option<ForeignLease>> {
        let mut leases = Vec::new();
        for name in self.names.clone() {
            leases.extend(self.named(&name).await?);
        }
        let now = Timestamp::UNIX_EPOCH + self.began.elapsed();
        for Lease { metadata, spec } in leases {
            let id = ObjectId::new(metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
            if Some(&id) != self.ours.as_ref() {
                self.rivals.read(id, summary(spec.unwrap_or_default()), now, Timestamp::now());
            }
        }
        Ok(self.rivals.live(now).cloned())
    }

    async fn named(&mut self, name: &str) -> kube::Result<Vec<Lease>> {
        let is_forbidden = |error: &kube::Error| matches!(error, kube::Error::Api(status) if status.code == 403);
        // From the API server's cache, since every node has a Lease too.
        let params = ListParams::default().fields(&format!("metadata.name={name}")).match_any();
        match promptly(Api::all(self.client.clone()).list(&params)).await {
            Err(error) if is_forbidden(&error) => {}
            listed => return Ok(listed?.items),
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("Leases may not be listed, so a Karpenter in another namespace can go unnoticed");
        }
        let mut leases = Vec::new();
        for namespace in USUAL_NAMESPACES.into_iter().chain([self.namespace.as_str()]).collect::<BTreeSet<_>>() {
            match promptly(Api::namespaced(self.client.clone(), namespace).get_opt(name)).await {
                Err(error) if is_forbidden(&error) => {}
                found => leases.extend(found?),
            }
        }
        Ok(leases)
    }
}
