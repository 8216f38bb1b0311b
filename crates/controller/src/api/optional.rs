//! Why a kind that the controller can do without cannot be listed.

use http::Method;
use kube::Client;
use serde_json::Value;

use super::watch::Pages;
use super::{Resource, send};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Lack {
    /// Its CRD is not installed, so there are no such objects.
    NotServed,
    /// There may be some. This is the API server's message.
    Forbidden(String),
}

impl Lack {
    /// What a failed list or watch shows. `None` if the kind is required, or if another try may work.
    pub(crate) async fn behind(client: &Client, resource: Resource, error: &kube::Error) -> Option<Self> {
        if !resource.is_optional() || !matches!(error, kube::Error::Api(status) if matches!(status.code, 403 | 404)) {
            return None;
        }
        // A server that is still starting denies every custom kind. To believe it would be to drop a pause.
        Pages::first_only(Resource::POOL).next(client).await.ok()?;
        match Pages::first_only(resource).next(client).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Some(Self::NotServed),
            // Rights are checked first, so a kind that does not exist is forbidden too.
            Err(kube::Error::Api(status)) if status.code == 403 => Some(if may_be_served(client, resource).await? {
                Self::Forbidden(status.message)
            } else {
                Self::NotServed
            }),
            _ => None,
        }
    }
}

/// Asks discovery, which is open to every account unless a cluster has closed it.
async fn may_be_served(client: &Client, resource: Resource) -> Option<bool> {
    match send(client, Method::GET, &resource.group_path(), "json", &Value::Null).await {
        Ok(found) => {
            let found: Value = serde_json::from_str(&found).ok()?;
            Some(found["resources"].as_array()?.iter().any(|each| each["kind"] == resource.kind_name))
        }
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Some(status.code == 403),
        Err(_) => None,
    }
}
