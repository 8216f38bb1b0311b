//! One AWS account on loopback, in `us-east-1`: moto, behind the layer in `python/aws_mock`.
//!
//! ```no_run
//! use dovetail_testbed::aws::{AwsMock, AwsOptions, Fault};
//!
//! # fn example() -> anyhow::Result<()> {
//! let aws = AwsMock::start(AwsOptions::default())?;
//! aws.inject(Fault::lose_reply("ec2:CreateFleet"))?;
//! std::process::Command::new("client").envs(aws.env()).status()?;
//! assert_eq!(aws.requests_for("ec2:CreateFleet")?.len(), 2);
//! assert_eq!(aws.instances()?.len(), 1);
//! # Ok(())
//! # }
//! ```

mod account;
mod control;
mod faults;
mod kubelets;
mod records;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::account::Image;
use self::control::Control;
pub use self::faults::{Fault, Lags, Shortage};
pub use self::kubelets::CLUSTER_DNS_ANNOTATION;
use self::kubelets::Ec2Kubelets;
pub use self::records::{Cluster, Family, Instance, Request, Subnet};
use crate::control_plane::SERVICE_CIDR;
use crate::directories::{self, RunDirectory};
use crate::install::KUBERNETES_VERSION;
use crate::port::Port;
use crate::process::{Process, ProcessSpec};
use crate::{PATIENCE, POLL, Tool, credentials};

pub const REGION: &str = "us-east-1";
pub const ACCOUNT_ID: &str = "123456789012";
/// The directory of the package `aws_mock`.
const PYTHON_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");
const CLUSTER_NAME: &str = "testbed";

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct AwsOptions {
    /// Refuse what Karpenter's stock IAM policy refuses, by its conditions on tags too.
    pub stock_policy: bool,
    /// Send at most this many items in a page, as AWS may whatever was asked.
    pub page_size: Option<u32>,
}

/// What EKS says of the cluster, and what a node must be told in order to join it.
#[derive(Clone, Serialize)]
struct Identity {
    cluster_name: &'static str,
    kubernetes_version: &'static str,
    endpoint: String,
    /// In base64.
    certificate_authority: String,
    service_cidr: &'static str,
}

impl Identity {
    fn new(endpoint: &str, certificate: &[u8]) -> Self {
        Self {
            cluster_name: CLUSTER_NAME,
            kubernetes_version: KUBERNETES_VERSION,
            endpoint: endpoint.into(),
            certificate_authority: BASE64_STANDARD.encode(certificate),
            service_cidr: SERVICE_CIDR,
        }
    }
}

/// A running mock. Dropping it stops it. Its methods block, briefly.
pub struct AwsMock {
    control: Control,
    cluster: Cluster,
    identity: Identity,
    // These are dropped in this order.
    kubelets: Option<Ec2Kubelets>,
    _process: Process,
    _port: Port,
    _directory: Option<RunDirectory>,
}

impl AwsMock {
    /// Starts a mock whose instances join no cluster. See also [`Testbed::start_aws`](crate::Testbed::start_aws).
    pub fn start(options: AwsOptions) -> Result<Self> {
        let directory = RunDirectory::create()?;
        // The test harness shows this only for a test that fails.
        eprintln!("The log of the mock of AWS is in {}", directory.path().display());
        let mock =
            Self::spawn(options, &Identity::new("https://cluster.invalid", b"no certificate"), directory.path())?;
        Ok(Self { _directory: Some(directory), ..mock })
    }

    pub(crate) fn start_for_cluster(
        options: AwsOptions,
        config: kube::Config,
        url: &str,
        directory: &Path,
    ) -> Result<Self> {
        let identity = Identity::new(url, &std::fs::read(directory.join(credentials::CERTIFICATE))?);
        let mock = Self::spawn(options, &identity, directory)?;
        Ok(Self { kubelets: Some(Ec2Kubelets::start(mock.control.clone(), config, identity)?), ..mock })
    }

    fn spawn(options: AwsOptions, identity: &Identity, directory: &Path) -> Result<Self> {
        #[derive(Serialize)]
        struct Settings<'a> {
            #[serde(flatten)]
            options: AwsOptions,
            #[serde(flatten)]
            identity: &'a Identity,
        }

        let (executable, port) = (Tool::Moto.install()?.join("bin/python"), Port::reserve()?);
        let control = Control::new(port.url("http"));
        let settings = serde_json::to_string(&Settings { options, identity })?;
        let mut env: Vec<_> = client_env(&control.url).map(|(name, value)| (name.into(), value.into())).into();
        env.extend([
            ("MOTO_EC2_LOAD_DEFAULT_AMIS".into(), "false".into()),
            ("PYTHONPATH".into(), PYTHON_SOURCES.into()),
            ("PYTHONPYCACHEPREFIX".into(), directories::root()?.join("pycache").into()),
            ("PYTHONDONTWRITEBYTECODE".into(), "".into()),
        ]);
        let args = ["-m", "aws_mock", &port.number.to_string(), &settings].map(Into::into).into();
        let mut process = Process::spawn(ProcessSpec { executable, args, env, log: directory.join("aws.log") })?;

        let deadline = Instant::now() + PATIENCE;
        let cluster = loop {
            match control.ask("seeded", json!({})) {
                Ok(cluster) => break cluster,
                Err(error) => ensure!(Instant::now() < deadline, error),
            }
            process.ensure_running()?;
            std::thread::sleep(POLL);
        };
        Ok(Self {
            control,
            cluster,
            identity: identity.clone(),
            kubelets: None,
            _process: process,
            _port: port,
            _directory: None,
        })
    }

    /// The endpoint of every service.
    pub fn url(&self) -> &str {
        &self.control.url
    }

    /// The variables that send an AWS SDK here, with dummy keys, and keep it from the developer's own settings.
    pub fn env(&self) -> impl Iterator<Item = (&'static str, &str)> {
        client_env(self.url()).into_iter()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Calls an action such as `ec2:DescribeSubnets` as an administrator: with no faults, rates, pages or log.
    /// Parameters and result are as boto3 has them.
    pub fn call(&self, action: &str, params: Value) -> Result<Value> {
        self.control.ask("call", json!({"action": action, "params": params}))
    }

    /// Every request so far, in the order of arrival.
    pub fn requests(&self) -> Result<Vec<Request>> {
        self.control.ask("requests", json!({}))
    }

    /// The requests for one action, dry runs aside.
    pub fn requests_for(&self, action: &str) -> Result<Vec<Request>> {
        Ok(self.requests()?.into_iter().filter(|request| request.action == action && !request.is_dry_run()).collect())
    }

    /// Every instance ever launched, in order, whether or not EC2 shows it yet.
    pub fn instances(&self) -> Result<Vec<Instance>> {
        self.control.ask("instances", json!({}))
    }

    /// The Node, as JSON, that the instance's kubelet registers, before anything else has changed it. Fails if the
    /// user data would not let the instance join.
    pub fn registration(&self, instance: &Instance) -> Result<Value> {
        Ok(json!(kubelets::boot(instance, &self.identity)?))
    }

    /// Why instances failed to join the cluster, one line for each.
    pub fn boot_failures(&self) -> Vec<String> {
        self.kubelets.as_ref().map(Ec2Kubelets::failures).unwrap_or_default()
    }
}

fn client_env(url: &str) -> [(&'static str, &str); 7] {
    [
        ("AWS_ENDPOINT_URL", url),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "testbed"),
        ("AWS_SECRET_ACCESS_KEY", "testbed"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]
}
