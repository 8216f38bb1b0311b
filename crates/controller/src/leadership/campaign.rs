//! Carries an election to the API server.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use dovetail_model::{SignedDuration, Timestamp};
use dovetail_reconciler::{Election, LeaseAction};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep};

use super::Tenure;
use crate::api::within;
use crate::error::{Error, explain};

/// Short enough for a second try within one term.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, Clone)]
pub struct LeaseName {
    /// `None` is the pod's own, or that of the kubeconfig's context.
    pub namespace: Option<String>,
    pub name: String,
}

impl LeaseName {
    pub const KARPENTERS: &str = "karpenter-leader-election";
}

pub(crate) struct Campaign {
    leases: Api<Lease>,
    name: String,
    /// With its namespace.
    title: String,
    identity: String,
    election: Election,
    /// The zero of the election's clock.
    began: Instant,
    may_hold: bool,
    is_leading: Gauge,
    tenure: Tenure,
}

enum Standing {
    /// Until this time.
    Leading(Instant),
    /// This holder.
    Behind(String),
}

impl Campaign {
    pub(crate) fn new(client: &Client, lease: LeaseName, registry: &mut Registry) -> Self {
        let namespace = lease.namespace.unwrap_or_else(|| client.default_namespace().into());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "dovetail".into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(Timestamp::now()));
        let status = Family::<[(&str, String); 1], Gauge>::default();
        registry.register("leader_election_master_status", "1 on the leader, and 0 on a standby", status.clone());
        Self {
            leases: Api::namespaced(client.clone(), &namespace),
            title: format!("{namespace}/{}", lease.name),
            is_leading: status.get_or_create_owned(&[("name", lease.name.clone())]),
            name: lease.name,
            election: Election::new(identity.as_str().into()),
            identity,
            began: Instant::now(),
            may_hold: false,
            tenure: Tenure::awaited(),
        }
    }

    pub(crate) fn tenure(&self) -> Tenure {
        self.tenure.clone()
    }

    /// Waits for the Lease, and returns when the first term ends. The tenure begins only with [`Self::hold`].
    pub(crate) async fn win(&mut self) -> Result<Instant, Error> {
        let (mut last_news, mut has_stood) = (String::new(), false);
        loop {
            let news = match self.stand().await {
                Ok(Standing::Leading(end)) => return Ok(end),
                Ok(Standing::Behind(holder)) => {
                    has_stood = true;
                    format!("standing by, since {holder} holds the Lease")
                }
                Err(kube::Error::Api(status)) if status.code == 409 => last_news.clone(),
                Err(kube::Error::Api(status)) if !has_stood && matches!(status.code, 400 | 403 | 404 | 422) => {
                    return Err(Error::LeaseRefused { lease: self.title.clone(), cause: status.message });
                }
                Err(error) => format!("cannot compete for the Lease: {}", explain(&error)),
            };
            if news != last_news {
                tracing::info!(lease = self.title, "{news}");
                last_news = news;
            }
            sleep(self.election.pause().unsigned_abs()).await;
        }
    }

    /// Renews the Lease until it is lost.
    pub(crate) async fn hold(&mut self, first_end: Instant) -> Error {
        tracing::info!(lease = self.title, identity = self.identity, "leading");
        self.is_leading.set(1);
        let tenure = self.tenure();
        tenure.extend_to(first_end);
        let cause = tokio::select! {
            biased;
            () = tenure.ended() => "it could not be renewed in time".into(),
            holder = self.renew() => format!("{holder} has taken it"),
        };
        tenure.end();
        Error::LeaseLost { lease: self.title.clone(), cause }
    }

    /// Ends the tenure, and lets a standby take over at once. If this fails, the Lease runs out.
    pub(crate) async fn release(&self) {
        self.tenure.end();
        let release = async {
            loop {
                let mut lease = self.leases.get(&self.name).await?;
                let spec = lease.spec.get_or_insert_default();
                if spec.holder_identity.take_if(|holder| *holder == self.identity).is_none() {
                    return Ok(());
                }
                match self.leases.replace(&self.name, &PostParams::default(), &lease).await {
                    // Our last renewal was still on its way.
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    result => return result.map(drop),
                }
            }
        };
        if self.may_hold
            && let Err(error) = promptly(release).await
        {
            tracing::warn!(lease = self.title, error = explain(&error), "the Lease could not be released");
        }
    }

    /// Returns who has taken it.
    async fn renew(&mut self) -> String {
        loop {
            sleep(self.election.pause().unsigned_abs()).await;
            match self.stand().await {
                Ok(Standing::Leading(end)) => self.tenure.extend_to(end),
                Ok(Standing::Behind(holder)) => return holder,
                Err(error) => tracing::warn!(lease = self.title, error = explain(&error), "cannot renew the Lease"),
            }
        }
    }

    async fn stand(&mut self) -> kube::Result<Standing> {
        let found = promptly(self.leases.get_opt(&self.name)).await?;
        let seen = found.as_ref().map(|lease| summary(lease.spec.clone().unwrap_or_default()));
        let holder = seen.as_ref().map_or("another replica", |lease| &lease.holder).to_owned();
        let now = Timestamp::UNIX_EPOCH + self.began.elapsed();
        match self.election.read(seen, now) {
            LeaseAction::Wait | LeaseAction::StepDown => return Ok(Standing::Behind(holder)),
            LeaseAction::Write => self.may_hold = true,
        }
        let (exists, params) = (found.is_some(), PostParams::default());
        let lease = self.as_ours(found.unwrap_or_default());
        match exists {
            true => promptly(self.leases.replace(&self.name, &params, &lease)).await?,
            false => promptly(self.leases.create(&params, &lease)).await?,
        };
        let end = self.election.written(now).duration_since(Timestamp::UNIX_EPOCH);
        Ok(Standing::Leading(self.began + end.unsigned_abs()))
    }

    fn as_ours(&self, mut lease: Lease) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Election::DURATION.as_secs().try_into().ok();
        lease
    }
}

pub(super) fn summary(spec: LeaseSpec) -> dovetail_reconciler::Lease {
    dovetail_reconciler::Lease {
        holder: spec.holder_identity.unwrap_or_default().into(),
        renewed: spec.renew_time.map(|time| time.0),
        duration: spec
            .lease_duration_seconds
            .map_or(Election::DURATION, |count| SignedDuration::from_secs(count.into())),
    }
}

pub(super) async fn promptly<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    within(TIMEOUT, request).await
}
