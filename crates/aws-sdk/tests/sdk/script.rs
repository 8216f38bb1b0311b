//! Takes the place of the network beneath the SDK. With no socket to wait for, a test can pause the clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::{fmt, future, io};

use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use dovetail_aws_sdk::Client;
use tokio::time::Instant;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub(crate) uri: String,
    pub(crate) params: BTreeMap<String, String>,
    pub(crate) at: Instant,
}

impl Request {
    pub(crate) fn get(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    /// The values of the parameters whose names contain `part`.
    pub(crate) fn values(&self, part: &str) -> Vec<&str> {
        self.params.iter().filter(|(name, _)| name.contains(part)).map(|(_, value)| value.as_str()).collect()
    }

    /// EC2's answer of success.
    pub(crate) fn answer(&self, content: &str) -> Reply {
        let action = self.get("Action");
        Reply::Http(200, format!("<{action}Response>{content}</{action}Response>"))
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Reply {
    Http(u16, String),
    Silence,
    BrokenConnection,
}

pub(crate) fn error(status: u16, code: &str, message: &str) -> Reply {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    Reply::Http(status, format!("<Response><Errors>{error}</Errors></Response>"))
}

pub(crate) fn throttled() -> Reply {
    error(503, "RequestLimitExceeded", "Request limit exceeded.")
}

type Handler = dyn FnMut(&Request) -> Reply + Send;

#[derive(Clone)]
pub(crate) struct Script {
    handler: Arc<Mutex<Handler>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Script {
    pub(crate) fn new(handler: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self { handler: Arc::new(Mutex::new(handler)), requests: Arc::default() }
    }

    /// Gives these replies, and then successes with no content.
    pub(crate) fn of(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::new(move |request| replies.next().unwrap_or_else(|| request.answer("")))
    }

    pub(crate) fn client(&self) -> Client {
        self.client_in("us-east-1")
    }

    pub(crate) fn client_in(&self, region: &str) -> Client {
        let connector = SharedHttpConnector::new(self.clone());
        Client::new(&crate::config(region, http_client_fn(move |_, _| connector.clone()))).unwrap()
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl HttpConnector for Script {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let params = form_urlencoded::parse(request.body().bytes().unwrap()).into_owned().collect();
        let request = Request { uri: request.uri().into(), params, at: Instant::now() };
        let reply = self.handler.lock().unwrap()(&request);
        self.requests.lock().unwrap().push(request);
        match reply {
            Reply::Http(status, body) => {
                HttpConnectorFuture::ready(Ok(HttpResponse::new(status.try_into().unwrap(), body.into())))
            }
            Reply::Silence => HttpConnectorFuture::new(future::pending()),
            Reply::BrokenConnection => HttpConnectorFuture::ready(Err(ConnectorError::io(
                io::Error::from(io::ErrorKind::ConnectionReset).into(),
            ))),
        }
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Script")
    }
}
