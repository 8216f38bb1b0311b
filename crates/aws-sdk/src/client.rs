//! Sets up the SDK.

use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, FrameworkMetadata, Region, SdkConfig};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::SharedHttpClient;

use crate::by_id::ById;
use crate::region::{self, RegionError};
use crate::transport::Transport;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A client for one region of one account. Rate limits are kept per client, so a process should have only one.
pub struct Client {
    pub(crate) region: String,
    pub(crate) transport: Arc<Transport>,
    pub(crate) by_id: ById,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) events: aws_sdk_eventbridge::Client,
    pub(crate) iam: aws_sdk_iam::Client,
    /// `None` in a partition without the Price List API.
    pub(crate) pricing: Option<aws_sdk_pricing::Client>,
    pub(crate) quotas: aws_sdk_servicequotas::Client,
    pub(crate) savings_plans: aws_sdk_savingsplans::Client,
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) ssm: aws_sdk_ssm::Client,
    pub(crate) sts: aws_sdk_sts::Client,
    pub(crate) zonal_shift: aws_sdk_arczonalshift::Client,
}

impl Client {
    /// Finds the region, endpoints and proxy as AWS's own tools do. Credentials are looked up at the first call.
    pub async fn from_env() -> Result<Self, RegionError> {
        Self::in_region(None).await
    }

    /// As [`from_env`](Self::from_env), but a region that is given goes before the environment's.
    pub async fn in_region(region: Option<String>) -> Result<Self, RegionError> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(https_client());
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        // Unlike an app name, this leaves `AWS_SDK_UA_APP_ID` to the user.
        if let Ok(product) = FrameworkMetadata::new("dovetail", Some(env!("CARGO_PKG_VERSION"))) {
            loader = loader.framework_metadata(product);
        }
        Self::new(&loader.load().await)
    }

    /// Must be called within a Tokio runtime.
    pub fn new(config: &SdkConfig) -> Result<Self, RegionError> {
        let region = region::of(config)?;
        // The transport does the retries and timeouts. The SDK's own retries would bypass our rate limits.
        let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).disable_read_timeout().build();
        let config = config.to_builder().retry_config(RetryConfig::disabled()).timeout_config(timeouts).build();
        let pricing = region::for_prices(&region)
            .map(|region| config.to_builder().region(Region::new(region.to_owned())).build())
            .map(|config| aws_sdk_pricing::Client::new(&config));
        let transport = Arc::new(Transport::new());
        let ec2 = aws_sdk_ec2::Client::new(&config);
        Ok(Self {
            region,
            by_id: ById::start(&transport, &ec2),
            transport,
            ec2,
            eks: aws_sdk_eks::Client::new(&config),
            events: aws_sdk_eventbridge::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            pricing,
            quotas: aws_sdk_servicequotas::Client::new(&config),
            savings_plans: aws_sdk_savingsplans::Client::new(&config),
            sqs: aws_sdk_sqs::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            sts: aws_sdk_sts::Client::new(&config),
            zonal_shift: aws_sdk_arczonalshift::Client::new(&config),
        })
    }
}

/// The SDK's default client, with ring in the place of aws-lc. `Builder::build_https` would ignore `HTTPS_PROXY`.
fn https_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    })
}
