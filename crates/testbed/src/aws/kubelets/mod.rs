//! Boots each running instance from its own user data, and simulates the cloud controller.
//!
//! The readers here follow each system's documentation and share no code with the product. Once a Node exists, the
//! testbed's other kubelets turn it Ready and run its pods.

mod al2;
mod al2023;
mod boot;
mod bottlerocket;
mod mime;
mod node;
mod windows;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{DeleteParams, PostParams};
use serde_json::json;
use tokio::sync::watch;

use self::boot::Boot;
pub use self::node::CLUSTER_DNS_ANNOTATION;
use super::control::Control;
use super::{Family, Identity, Instance};

const ROUND: Duration = Duration::from_millis(250);

/// The kubelets of the instances. Dropping this stops them.
pub(super) struct Ec2Kubelets {
    failures: watch::Receiver<Vec<String>>,
}

impl Ec2Kubelets {
    /// The kubelets get a thread of their own, so that a test that blocks does not stop them.
    pub(super) fn start(control: Control, config: kube::Config, identity: Identity) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = {
            let _inside = runtime.enter();
            kube::Client::try_from(config)?
        };
        let (sender, failures) = watch::channel(Vec::new());
        let simulation = Simulation { nodes: Api::all(client), identity, failures: sender };
        std::thread::Builder::new()
            .name("ec2-kubelets".into())
            .spawn(move || runtime.block_on(simulation.run(control)))?;
        Ok(Self { failures })
    }

    pub(super) fn failures(&self) -> Vec<String> {
        self.failures.borrow().clone()
    }
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Launched,
    Registered,
    Joined,
    Over,
}

struct Simulation {
    nodes: Api<Node>,
    identity: Identity,
    failures: watch::Sender<Vec<String>>,
}

impl Simulation {
    async fn run(self, control: Control) {
        let mut phases: HashMap<String, Phase> = HashMap::new();
        while !self.failures.is_closed() {
            for instance in control.ask::<Vec<Instance>>("instances", json!({})).unwrap_or_default() {
                let phase = phases.entry(instance.id.clone()).or_default();
                // A step that fails is due again in the next round.
                *phase = self.step(&instance, *phase).await.unwrap_or(*phase);
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn step(&self, instance: &Instance, phase: Phase) -> kube::Result<Phase> {
        let name = &instance.private_dns_name;
        match (phase, instance.state.as_str()) {
            (Phase::Launched, "running") => self.register(instance).await,
            (Phase::Registered, "running") => {
                let node = node::initialize(self.nodes.get(name).await?, instance);
                self.nodes.replace(name, &PostParams::default(), &node).await.map(|_| Phase::Joined)
            }
            (Phase::Registered | Phase::Joined, "terminated") => {
                // The address, and with it the name, may have passed to another instance.
                let node = self.nodes.get_opt(name).await?;
                if node.is_some_and(|node| node::is_on(&node, instance)) {
                    self.nodes.delete(name, &DeleteParams::default()).await?;
                }
                Ok(Phase::Over)
            }
            _ => Ok(phase),
        }
    }

    async fn register(&self, instance: &Instance) -> kube::Result<Phase> {
        let refusal = match boot(instance, &self.identity) {
            Ok(None) => return Ok(Phase::Over),
            Ok(Some(node)) => match self.nodes.create(&PostParams::default(), &node).await {
                Err(kube::Error::Api(status)) if status.code == 422 => status.message,
                created => return created.map(|_| Phase::Registered),
            },
            Err(error) => format!("{error:#}"),
        };
        self.failures
            .send_modify(|failures| failures.push(format!("{} ({}): {refusal}", instance.id, instance.image_name)));
        Ok(Phase::Over)
    }
}

/// The Node that the instance's kubelet would register, if it has one.
pub(super) fn boot(instance: &Instance, identity: &Identity) -> Result<Option<Node>> {
    let user_data = instance.user_data()?;
    let boot: Boot = match instance.family {
        Family::Al2023 => al2023::read(&user_data)?,
        Family::Al2 => al2::read(&user_data)?,
        Family::Bottlerocket => bottlerocket::read(&user_data)?,
        Family::Windows => windows::read(&user_data)?,
        Family::Other => return Ok(None),
    };
    boot.check(identity)?;
    node::register(&boot, instance).map(Some)
}
