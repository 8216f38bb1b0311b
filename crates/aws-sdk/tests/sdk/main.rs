//! The client against a mock of AWS over HTTP, and against scripted replies under a paused clock.

mod batching;
mod environment;
mod listings;
mod mock;
mod rates;
mod retries;
mod script;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use dovetail_aws_sdk::Client;

/// Reads nothing from the environment.
fn config(region: &str, http: SharedHttpClient) -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region.to_owned()))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("dummy", "dummy", None, None, "test")))
        .http_client(http)
        .build()
}

fn client_at(url: &str) -> Client {
    let config = config("us-east-1", aws_smithy_http_client::Builder::new().build_http());
    Client::new(&config.into_builder().endpoint_url(url).build()).unwrap()
}

fn instance_id(number: usize) -> String {
    format!("i-{number:017x}")
}
