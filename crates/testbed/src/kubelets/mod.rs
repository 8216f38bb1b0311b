//! Simulates the kubelet of every Node, and a CSI provisioner.
//!
//! Each round looks at the watched objects and makes the one write that each is due. A write that fails is simply
//! due again in the next round, so a restart of the API server needs no handling of its own.

mod nodes;
mod pods;
mod simulation;
mod volumes;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use tokio::sync::watch;

pub(crate) use pods::is_running;

/// How long the kubelets take. All are zero by default.
#[derive(Debug, Clone, Copy, Default)]
pub struct Delays {
    /// From a Node's creation until it is Ready.
    pub node_ready: Duration,
    /// The most that is added to `node_ready`. The n-th node of a run always gets the same share for the same seed.
    pub node_ready_jitter: Duration,
    pub seed: u64,
    /// From when a pod is bound to a Ready node until it runs.
    pub pod_start: Duration,
    /// From a pod's deletion until it is gone, unless its grace period ends first.
    pub pod_stop: Duration,
}

/// An extended resource that a node has only while a certain pod runs there. Until then it is 0, or absent.
#[derive(Debug, Clone)]
pub struct DevicePlugin {
    /// Such as `nvidia.com/gpu`.
    pub resource: String,
    pub count: u32,
    /// The key and value of a label of the plugin's pods.
    pub pod_label: (String, String),
}

type NodeFilter = dyn Fn(&Node) -> bool + Send + Sync;

#[derive(Clone, Default)]
struct Hooks {
    unready_nodes: Option<Arc<NodeFilter>>,
    unready_pods: Option<Arc<NodeFilter>>,
    /// By the value of the label `app`.
    readiness_delays: HashMap<String, Duration>,
    device_plugins: Vec<DevicePlugin>,
}

/// A test's handle on the simulated kubelets. Dropping it stops them.
#[derive(Default)]
pub struct Kubelets {
    hooks: watch::Sender<Hooks>,
}

impl Kubelets {
    /// Keeps the nodes that match from becoming Ready, until this is called again with another filter.
    pub fn keep_nodes_unready(&self, filter: impl Fn(&Node) -> bool + Send + Sync + 'static) {
        self.hooks.send_modify(|hooks| hooks.unready_nodes = Some(Arc::new(filter)));
    }

    /// Pods that start from now on, on the nodes that match, run and never become Ready.
    pub fn keep_pods_unready(&self, filter: impl Fn(&Node) -> bool + Send + Sync + 'static) {
        self.hooks.send_modify(|hooks| hooks.unready_pods = Some(Arc::new(filter)));
    }

    /// Pods with the label `app=APP` run for this long before they are Ready. It applies to each that is not Ready yet,
    /// so `Duration::MAX` holds them until the next call.
    pub fn delay_readiness(&self, app: &str, delay: Duration) {
        self.hooks.send_modify(|hooks| hooks.readiness_delays.extend([(app.into(), delay)]));
    }

    pub fn add_device_plugin(&self, plugin: DevicePlugin) {
        self.hooks.send_modify(|hooks| hooks.device_plugins.push(plugin));
    }

    /// The kubelets get a thread of their own, so that a test that blocks does not stop them.
    pub(crate) fn start(&mut self, config: kube::Config, delays: Delays, log: &Path) -> Result<()> {
        let (hooks, log) = (self.hooks.subscribe(), File::create(log)?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = {
            let _inside = runtime.enter();
            kube::Client::try_from(config)?
        };
        let run = move || runtime.block_on(simulation::run(client, delays, hooks, log));
        std::thread::Builder::new().name("kubelets".into()).spawn(run)?;
        Ok(())
    }
}
