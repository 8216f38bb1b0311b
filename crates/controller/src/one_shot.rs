//! One-off reads and writes, for commands that do not watch the cluster.

use dovetail_model::Kind;
use dovetail_reconciler::{Outcome, Request};
use dovetail_state::{ClassKind, GatedKinds, Index, SchedulerConfig};
use futures::{StreamExt, stream};
use http::Method;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::list::Pages;
use crate::api::{Connection, Crds, Resource, Unavailable, installed, send};
use crate::cache::Cache;
use crate::error::{Error, explain};
use crate::writes::kubernetes::Call;

/// The most rounds of reading and writing. An object that changes between the read and the write needs another.
pub(crate) const ROUNDS: usize = 10;
const CONCURRENT_WRITES: usize = 8;

/// Lists every kind that decisions depend on, and writes nothing.
///
/// The returned index has no catalogs. `keep` is called with each object's API version, kind and JSON, since a list's
/// items may lack the first two. Classes and pools come first.
pub async fn load<T>(
    connection: &Connection,
    crds: Crds,
    kind: ClassKind,
    gated: GatedKinds,
    scheduler: SchedulerConfig,
    mut keep: impl FnMut(&str, &str, &str) -> Option<T>,
) -> Result<(Index, Vec<T>), Error> {
    let resources = crds.resources(&connection.client, kind, gated).await?;
    let mut cache = Cache::new(kind, gated, scheduler, connection.minor_version);
    let mut kept = Vec::new();
    for resource in resources {
        let (api_version, mut definitions) = (resource.api_version(), Vec::new());
        let unavailable = list(connection, resource, |object| {
            cache.apply(resource.kind, object.get());
            match resource.kind {
                Kind::NodePool | Kind::NodeClass => definitions.push(object),
                _ => kept.extend(keep(&api_version, resource.kind_name, object.get())),
            }
        })
        .await?;
        for mut json in definitions.iter().map(|object| object.get().to_owned()) {
            let crd = installed::crd_for(&connection.client, resource, &json).await;
            if let Some(crd) = crd.map_err(|error| Error::Read { what: "a CRD", cause: explain(&error) })? {
                json = installed::without_defaults(resource, &json, &crd);
                cache.index.set_installed_crd(crd);
            }
            kept.extend(keep(&api_version, resource.kind_name, &json));
        }
        if let Some(Unavailable::Forbidden(cause)) = unavailable {
            cache.set_forbidden(resource.kind, Some(&cause));
        }
    }
    Ok((cache.index, kept))
}

/// The objects of a collection that no decision depends on, as JSON. There are none if its CRD is missing.
pub async fn list_path(connection: &Connection, path: &str) -> Result<Vec<Box<RawValue>>, Error> {
    let (mut pages, mut objects) = (Pages::at(path.to_owned()), Vec::new());
    loop {
        match pages.next(&connection.client).await {
            Ok(Some(page)) => objects.extend(page.items),
            Ok(None) => return Ok(objects),
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(objects),
            Err(error) => {
                let resource = path.rsplit('/').next().unwrap_or(path).to_owned();
                return Err(Error::List { resource, cause: explain(&error) });
            }
        }
    }
}

/// Calls on one object or collection, by its path. An error is the API server's message.
impl Connection {
    /// `None` if it does not exist.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, String> {
        match send(&self.client, Method::GET, path, "json", &Value::Null).await {
            Ok(text) => serde_json::from_str(&text).map(Some).map_err(|error| error.to_string()),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(explain(&error)),
        }
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<(), String> {
        send(&self.client, Method::POST, path, "json", object).await.map(drop).map_err(|error| explain(&error))
    }

    pub async fn merge_patch(&self, path: &str, patch: &Value) -> Result<(), String> {
        let answer = send(&self.client, Method::PATCH, path, "merge-patch+json", patch).await;
        answer.map(drop).map_err(|error| explain(&error))
    }

    /// An object that does not exist is no error.
    pub async fn delete(&self, path: &str) -> Result<(), String> {
        match send(&self.client, Method::DELETE, path, "json", &Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            answer => answer.map(drop).map_err(|error| explain(&error)),
        }
    }
}

/// Sends the requests, and returns those that took effect. A request that hits a conflict is left for the next round.
pub(crate) async fn perform(
    connection: &Connection,
    requests: Vec<Request>,
    classes: Option<Resource>,
) -> Result<Vec<Request>, String> {
    let calls = requests.into_iter().filter_map(|request| Some((Call::of(&request, classes)?, request)));
    let perform = async |(call, request): (Call, _)| (call.perform(&connection.client, &request).await.0, request);
    let (mut outcomes, mut done) = (stream::iter(calls).map(perform).buffer_unordered(CONCURRENT_WRITES), Vec::new());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            (Outcome::Done, request) => done.push(request),
            (Outcome::Forbidden(cause) | Outcome::Failed(cause), _) => return Err(cause),
            _ => {}
        }
    }
    Ok(done)
}

/// Calls `visit` with each object of the kind. If an optional kind cannot be listed, returns why.
pub(crate) async fn list(
    connection: &Connection,
    resource: Resource,
    mut visit: impl FnMut(Box<RawValue>),
) -> Result<Option<Unavailable>, Error> {
    let mut pages = Pages::of(resource);
    loop {
        match pages.next(&connection.client).await {
            Ok(Some(page)) => page.items.into_iter().for_each(&mut visit),
            Ok(None) => return Ok(None),
            Err(error) => {
                let unavailable = Unavailable::diagnose(&connection.client, resource, &error).await;
                return unavailable
                    .map(Some)
                    .ok_or_else(|| Error::List { resource: resource.to_string(), cause: explain(&error) });
            }
        }
    }
}
