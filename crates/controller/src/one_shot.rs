//! For commands that read a cluster once.

use std::collections::BTreeSet;

use dovetail_model::{Kind, Name};
use dovetail_reconciler::{Outcome, Request};
use dovetail_state::{ClassKind, GatedKinds, Index};
use futures::{StreamExt, stream};
use serde_json::value::RawValue;

use crate::api::watch::{Pages, check_access};
use crate::api::{Connection, Lack, Resource};
use crate::error::{Error, explain};
use crate::mirror::Mirror;
use crate::writes::kubernetes::Call;

/// An object that changes between the read and the write needs another round.
pub(crate) const ROUNDS: usize = 10;
const CONCURRENT_WRITES: usize = 8;

/// Lists all that decisions depend on, and writes nothing.
///
/// The index has no catalogs. `keep` is shown each object with its API version and kind, which lists may leave out.
/// Classes and pools come first.
pub async fn load<T>(
    connection: &Connection,
    kind: ClassKind,
    gated: GatedKinds,
    mut keep: impl FnMut(&str, &str, &str) -> Option<T>,
) -> Result<(Index, Vec<T>), Error> {
    let resources = Resource::all(kind, gated);
    check_access(&connection.client, &resources).await?;
    let mut mirror = Mirror::new(kind, gated, connection.minor_version);
    let mut kept = Vec::new();
    for resource in resources {
        let api_version = resource.api_version();
        let lack = list(connection, resource, |object| {
            mirror.apply(resource.kind, object.get());
            kept.extend(keep(&api_version, resource.kind_name, object.get()));
        })
        .await?;
        if let Some(Lack::Forbidden(cause)) = lack {
            mirror.set_forbidden(resource.kind, Some(&cause));
        }
    }
    Ok((mirror.index, kept))
}

/// Takes every steering taint off the cluster's nodes, and names those that had one. It needs no CRD.
pub async fn sweep(connection: &Connection) -> Result<BTreeSet<Name>, Error> {
    let mut swept = BTreeSet::new();
    for _ in 0..ROUNDS {
        // No class is read, so any kind will do.
        let mut mirror = Mirror::new(ClassKind::KWOK, GatedKinds::default(), connection.minor_version);
        list(connection, Resource::NODE, |node| drop(mirror.apply(Kind::Node, node.get()))).await?;
        let writes = dovetail_reconciler::sweep(mirror.cluster());
        if writes.is_empty() {
            return Ok(swept);
        }
        for write in perform(connection, writes, None).await.map_err(Error::Sweep)? {
            if let Request::PatchNode { node, .. } = write {
                swept.insert(node.name);
            }
        }
    }
    Err(Error::Sweep("they keep coming back. Stop the controller, or run it with --steering off".into()))
}

/// Returns those that took effect. One that met a conflict is left to the next round.
pub(crate) async fn perform(
    connection: &Connection,
    writes: Vec<Request>,
    classes: Option<Resource>,
) -> Result<Vec<Request>, String> {
    let calls = writes.into_iter().filter_map(|write| Some((Call::of(&write, classes)?, write)));
    let perform = async |(call, write): (Call, _)| (call.perform(&connection.client, &write).await.0, write);
    let (mut outcomes, mut done) = (stream::iter(calls).map(perform).buffer_unordered(CONCURRENT_WRITES), Vec::new());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            (Outcome::Done, write) => done.push(write),
            (Outcome::Forbidden(cause) | Outcome::Failed(cause), _) => return Err(cause),
            _ => {}
        }
    }
    Ok(done)
}

/// Returns why an optional kind could not be listed.
async fn list(
    connection: &Connection,
    resource: Resource,
    mut visit: impl FnMut(Box<RawValue>),
) -> Result<Option<Lack>, Error> {
    let mut pages = Pages::of(resource);
    loop {
        match pages.next(&connection.client).await {
            Ok(Some(page)) => page.items.into_iter().for_each(&mut visit),
            Ok(None) => return Ok(None),
            Err(error) => {
                let lack = Lack::behind(&connection.client, resource, &error).await;
                return lack
                    .map(Some)
                    .ok_or_else(|| Error::List { resource: resource.to_string(), cause: explain(&error) });
            }
        }
    }
}
