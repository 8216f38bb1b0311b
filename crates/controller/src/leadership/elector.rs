//! Reads and writes the Lease for leader election. The reconciler's `Election` makes the decisions.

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

use super::LeaderGuard;
use crate::api::within;
use crate::error::{Error, explain};

/// The timeout of a Lease request. It leaves time for a second try before the term ends.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, Clone)]
pub struct LeaseName {
    /// With `None`, the namespace is the pod's own, or that of the kubeconfig's context.
    pub namespace: Option<String>,
    pub name: String,
}

impl LeaseName {
    pub const KARPENTERS: &str = "karpenter-leader-election";
}

pub(crate) struct LeaderElector {
    leases: Api<Lease>,
    name: String,
    /// The Lease as `namespace/name`, for messages.
    full_name: String,
    identity: String,
    election: Election,
    /// The origin of the monotonic clock that the election uses.
    began: Instant,
    may_hold: bool,
    is_leading: Gauge,
    guard: LeaderGuard,
}

enum Role {
    /// This replica leads until this time.
    Leader(Instant),
    /// This other replica holds the Lease.
    Standby(String),
}

impl LeaderElector {
    pub(crate) fn new(client: &Client, lease: LeaseName, registry: &mut Registry) -> Self {
        let namespace = lease.namespace.unwrap_or_else(|| client.default_namespace().into());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "dovetail".into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(Timestamp::now()));
        let status = Family::<[(&str, String); 1], Gauge>::default();
        registry.register("leader_election_master_status", "1 on the leader, and 0 on a standby", status.clone());
        Self {
            leases: Api::namespaced(client.clone(), &namespace),
            full_name: format!("{namespace}/{}", lease.name),
            is_leading: status.get_or_create_owned(&[("name", lease.name.clone())]),
            name: lease.name,
            election: Election::new(identity.as_str().into()),
            identity,
            began: Instant::now(),
            may_hold: false,
            guard: LeaderGuard::new(),
        }
    }

    pub(crate) fn guard(&self) -> LeaderGuard {
        self.guard.clone()
    }

    /// Waits until this replica acquires the Lease, and returns the end of its first term. Writes are allowed only once
    /// [`Self::hold`] runs.
    pub(crate) async fn win(&mut self) -> Result<Instant, Error> {
        let (mut last_message, mut has_read_lease) = (String::new(), false);
        loop {
            let message = match self.try_acquire_or_renew().await {
                Ok(Role::Leader(end)) => return Ok(end),
                Ok(Role::Standby(holder)) => {
                    has_read_lease = true;
                    format!("standing by, since {holder} holds the Lease")
                }
                Err(kube::Error::Api(status)) if status.code == 409 => last_message.clone(),
                Err(kube::Error::Api(status)) if !has_read_lease && matches!(status.code, 400 | 403 | 404 | 422) => {
                    return Err(Error::LeaseRefused { lease: self.full_name.clone(), cause: status.message });
                }
                Err(error) => format!("cannot compete for the Lease: {}", explain(&error)),
            };
            if message != last_message {
                tracing::info!(lease = self.full_name, "{message}");
                last_message = message;
            }
            sleep(self.election.pause().unsigned_abs()).await;
        }
    }

    /// Renews the Lease until it is lost.
    pub(crate) async fn hold(&mut self, first_end: Instant) -> Error {
        tracing::info!(lease = self.full_name, identity = self.identity, "leading");
        self.is_leading.set(1);
        let guard = self.guard();
        guard.extend_to(first_end);
        let cause = tokio::select! {
            biased;
            () = guard.ended() => "it could not be renewed in time".into(),
            holder = self.renew() => format!("{holder} has taken it"),
        };
        guard.end();
        Error::LeaseLost { lease: self.full_name.clone(), cause }
    }

    /// Stops all writes and releases the Lease, so that a standby can take over at once. If this fails, the Lease
    /// expires.
    pub(crate) async fn release(&self) {
        self.guard.end();
        let release = async {
            loop {
                let mut lease = self.leases.get(&self.name).await?;
                let spec = lease.spec.get_or_insert_default();
                if spec.holder_identity.take_if(|holder| *holder == self.identity).is_none() {
                    return Ok(());
                }
                match self.leases.replace(&self.name, &PostParams::default(), &lease).await {
                    // Our last renewal landed in between, so try again.
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    result => return result.map(drop),
                }
            }
        };
        if self.may_hold
            && let Err(error) = with_lease_timeout(release).await
        {
            tracing::warn!(lease = self.full_name, error = explain(&error), "the Lease could not be released");
        }
    }

    /// Renews the Lease until another replica takes it, and returns that replica's identity.
    async fn renew(&mut self) -> String {
        loop {
            sleep(self.election.pause().unsigned_abs()).await;
            match self.try_acquire_or_renew().await {
                Ok(Role::Leader(end)) => self.guard.extend_to(end),
                Ok(Role::Standby(holder)) => return holder,
                Err(error) => tracing::warn!(lease = self.full_name, error = explain(&error), "cannot renew the Lease"),
            }
        }
    }

    async fn try_acquire_or_renew(&mut self) -> kube::Result<Role> {
        let found = with_lease_timeout(self.leases.get_opt(&self.name)).await?;
        let seen = found.as_ref().map(|lease| to_model(lease.spec.clone().unwrap_or_default()));
        let holder = seen.as_ref().map_or("another replica", |lease| &lease.holder).to_owned();
        let now = Timestamp::UNIX_EPOCH + self.began.elapsed();
        match self.election.read(seen, now) {
            LeaseAction::Wait | LeaseAction::StepDown => return Ok(Role::Standby(holder)),
            LeaseAction::Write => self.may_hold = true,
        }
        let (exists, params) = (found.is_some(), PostParams::default());
        let lease = self.as_ours(found.unwrap_or_default());
        match exists {
            true => with_lease_timeout(self.leases.replace(&self.name, &params, &lease)).await?,
            false => with_lease_timeout(self.leases.create(&params, &lease)).await?,
        };
        let end = self.election.written(now).duration_since(Timestamp::UNIX_EPOCH);
        Ok(Role::Leader(self.began + end.unsigned_abs()))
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

pub(super) fn to_model(spec: LeaseSpec) -> dovetail_reconciler::Lease {
    dovetail_reconciler::Lease {
        holder: spec.holder_identity.unwrap_or_default().into(),
        renewed: spec.renew_time.map(|time| time.0),
        duration: spec
            .lease_duration_seconds
            .map_or(Election::DURATION, |count| SignedDuration::from_secs(count.into())),
    }
}

pub(super) async fn with_lease_timeout<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    within(TIMEOUT, request).await
}
