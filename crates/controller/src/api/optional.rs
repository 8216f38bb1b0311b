//! Finds out why an optional kind cannot be listed.

use http::Method;
use kube::Client;
use serde_json::Value;

use super::list::Pages;
use super::{Resource, send};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Unavailable {
    /// The kind's CRD is not installed, so there are no such objects.
    NotServed,
    /// Objects may exist, but listing them is forbidden. This is the API server's message.
    Forbidden(String),
}

impl Unavailable {
    /// Diagnoses a failed list or watch. Returns `None` if the kind is required, or if a retry may succeed.
    pub(crate) async fn diagnose(client: &Client, resource: Resource, error: &kube::Error) -> Option<Self> {
        if !resource.is_optional() || !matches!(error, kube::Error::Api(status) if matches!(status.code, 403 | 404)) {
            return None;
        }
        // A server that is still starting refuses every custom kind. Trusting it would drop a policy that pauses
        // disruption, so first check that it serves NodePools. One with no such CRD can still refuse a built-in kind.
        if Pages::first_only(Resource::POOL).next(client).await.is_err()
            && (resource.is_custom() || may_be_served(client, Resource::POOL).await?)
        {
            return None;
        }
        match Pages::first_only(resource).next(client).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Some(Self::NotServed),
            // The API server checks permissions first, so a kind that does not exist is also forbidden.
            Err(kube::Error::Api(status)) if status.code == 403 => Some(if may_be_served(client, resource).await? {
                Self::Forbidden(status.message)
            } else {
                Self::NotServed
            }),
            _ => None,
        }
    }
}

/// Asks the discovery API whether the kind exists. If even that is forbidden, assumes that it may.
pub(super) async fn may_be_served(client: &Client, resource: Resource) -> Option<bool> {
    match send(client, Method::GET, &resource.group_path(), "json", &Value::Null).await {
        Ok(found) => {
            let found: Value = serde_json::from_str(&found).ok()?;
            Some(found["resources"].as_array()?.iter().any(|each| each["kind"] == resource.kind_name))
        }
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Some(status.code == 403),
        Err(_) => None,
    }
}
