//! The settings of Karpenter or Dovetail, as its Deployment has them.

use anyhow::{Result, bail};
use dovetail_controller::Connection;
use dovetail_model::ObjectId;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;

use super::{Findings, Topic};

/// These variables are for the AWS SDK, a proxy's client or TLS, and mean the same here.
const SHARED_PREFIXES: [&str; 5] = ["AWS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_"];
/// Despite their prefix, Dovetail's SDK does not read these.
const NOT_SHARED: [&str; 2] = ["AWS_FEATURE_GATES", "AWS_CA_BUNDLE"];
/// Karpenter's chart sets these, whatever its values.
const ALWAYS_SET: [&str; 7] = [
    "KARPENTER_SERVICE",
    "KUBERNETES_MIN_VERSION",
    "LOG_ERROR_OUTPUT_PATHS",
    "MEMORY_LIMIT",
    "CPU_REQUESTS",
    "SYSTEM_NAMESPACE",
    "DISABLE_CONTROLLER_WARMUP",
];

#[derive(Debug, Default)]
pub struct Installation {
    pub deployment: Option<ObjectId>,
    pub account: Option<ObjectId>,
    pub wanted_replicas: i32,
    pub available_replicas: i32,
    /// The AWS region, if a variable spells it out.
    pub region: Option<String>,
    /// Each setting by the name of its variable. The value is `None` if it comes from a Secret or the like.
    pub settings: Vec<(String, Option<String>)>,
}

impl Installation {
    /// `product` is `Karpenter` or `Dovetail`, whose charts label the Deployment with that name.
    pub async fn find(
        connection: &Connection,
        product: &str,
        named: Option<&ObjectId>,
        findings: &mut Findings,
    ) -> Result<Self> {
        let label = format!("app.kubernetes.io/name={}", product.to_lowercase());
        let (cause, remedy) = match connection.deployments(named, &label).await {
            Ok(found) if found.len() > 1 => {
                bail!("{} Deployments are {product}'s; name one with --deployment", found.len())
            }
            Ok(found) if !found.is_empty() => return Ok(Self::read(&found[0], findings)),
            Ok(_) => (format!("none has the label {label}"), "If it is installed, name it with --deployment"),
            Err(error) if named.is_some() => return Err(error.into()),
            Err(error) => (error.to_string(), "Reading its settings needs `list` on deployments"),
        };
        findings.unknown(Topic::Setting, format!("{product}'s Deployment"), cause, remedy);
        Ok(Self::default())
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.settings.iter().any(|(variable, value)| variable == "DRY_RUN" && value.as_deref() == Some("true"))
    }

    fn read(deployment: &Deployment, findings: &mut Findings) -> Self {
        let Some(pod) = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()) else {
            return Self::default();
        };
        let namespace = deployment.metadata.namespace.as_deref().unwrap_or_default();
        let account = ObjectId::new(namespace, pod.service_account_name.as_deref().unwrap_or("default"));
        let id = ObjectId::new(namespace, deployment.metadata.name.as_deref().unwrap_or_default());
        let mut installation = Self {
            deployment: Some(id),
            account: Some(account),
            wanted_replicas: deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1),
            available_replicas: deployment.status.as_ref().and_then(|status| status.available_replicas).unwrap_or(0),
            ..Self::default()
        };
        if let Some(container) = pod.containers.iter().find(|each| each.name == "controller").or(pod.containers.first())
        {
            if container.env_from.as_ref().is_some_and(|sources| !sources.is_empty()) {
                findings.unknown(
                    Topic::Setting,
                    "envFrom",
                    "its variables were not read",
                    "Pass them as flags after --",
                );
            }
            let last = |name| settings_of(container).filter(|(variable, _)| variable == name).last();
            let region = last("AWS_REGION").or_else(|| last("AWS_DEFAULT_REGION")).and_then(|(_, value)| value);
            installation.region = region.filter(|region| !region.is_empty()).map(String::from);
            let settings = settings_of(container).filter(|(variable, _)| !is_irrelevant(variable));
            installation.settings = settings.map(|(variable, value)| (variable, value.map(String::from))).collect();
        }
        installation
    }
}

fn is_irrelevant(variable: &str) -> bool {
    let is_shared = SHARED_PREFIXES.iter().any(|prefix| variable.to_uppercase().starts_with(prefix));
    ALWAYS_SET.contains(&variable) || (is_shared && !NOT_SHARED.contains(&variable))
}

/// The container's variables, and then its flags under the names of their variables. A flag with no value is true.
fn settings_of(container: &Container) -> impl Iterator<Item = (String, Option<&str>)> {
    let variables =
        container.env.iter().flatten().map(|each| {
            (each.name.clone(), each.value_from.is_none().then(|| each.value.as_deref().unwrap_or_default()))
        });
    let words = container.args.as_deref().unwrap_or_default();
    let flags = words.iter().enumerate().filter(|(_, word)| word.starts_with('-')).map(|(index, word)| {
        let next = words.get(index + 1).filter(|next| !next.starts_with('-')).map_or("true", String::as_str);
        let (name, value) = word.split_once('=').unwrap_or((word, next));
        (name.trim_start_matches('-').replace('-', "_").to_uppercase(), Some(value))
    });
    variables.chain(flags)
}
