//! Lists, which are read in pages so that memory stays bounded.

use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Resource;
use super::connection::within_timeout;
use crate::error::Error;

const PAGE_SIZE: u32 = 500;
/// How often a throttled page is retried. client-go uses the same number.
const PAGE_RETRIES: u32 = 10;

#[derive(Deserialize)]
pub(crate) struct Page {
    pub(crate) items: Vec<Box<RawValue>>,
    pub(super) metadata: ListMeta,
}

#[derive(Deserialize)]
pub(super) struct ListMeta {
    #[serde(default, rename = "resourceVersion")]
    pub(super) version: String,
    #[serde(default, rename = "continue")]
    next_page: String,
}

/// A list, read one page at a time.
pub(crate) struct Pages {
    path: String,
    next: Option<ListParams>,
}

impl Pages {
    pub(crate) fn of(resource: Resource) -> Self {
        Self::at(resource.path())
    }

    pub(crate) fn at(path: String) -> Self {
        Self { path, next: Some(ListParams::default().limit(PAGE_SIZE)) }
    }

    pub(super) fn first_only(resource: Resource) -> Self {
        Self { path: resource.path(), next: Some(ListParams::default().limit(1)) }
    }

    pub(crate) async fn next(&mut self, client: &Client) -> kube::Result<Option<Page>> {
        let Some(params) = self.next.take() else { return Ok(None) };
        // Retry a later page rather than restart the list, which would add load to a server that is already throttling.
        let mut retries = if params.continue_token.is_some() { PAGE_RETRIES } else { 0 };
        let page: Page = loop {
            let request = Request::new(&self.path).list(&params).map_err(kube::Error::BuildRequest)?;
            match within_timeout(client.request(request)).await {
                Err(kube::Error::Api(status)) if status.code == 429 && retries > 0 => {
                    let seconds = status.details.map_or(0, |details| details.retry_after_seconds);
                    tokio::time::sleep(Duration::from_secs(seconds.clamp(1, 30).into())).await;
                    retries -= 1;
                }
                page => break page?,
            }
        };
        let token = &page.metadata.next_page;
        self.next = (!token.is_empty()).then(|| params.continue_token(token));
        Ok(Some(page))
    }
}

/// Fails if a required CRD is missing or a list is forbidden, since retrying would not help.
pub(crate) async fn check_access(client: &Client, resources: &[Resource]) -> Result<(), Error> {
    let mut missing = Vec::new();
    for &resource in resources.iter().filter(|resource| !resource.is_optional()) {
        match Pages::first_only(resource).next(client).await {
            Err(kube::Error::Api(status)) if status.code == 404 => missing.push(resource.to_string()),
            Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403) => {
                return Err(Error::List { resource: resource.to_string(), cause: status.message });
            }
            _ => {}
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Error::MissingCrds(missing)) }
}
