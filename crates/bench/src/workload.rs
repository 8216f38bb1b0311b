//! Services of mixed shape, and the manifests that ask for them.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::types::ZONE;

pub(crate) const HOST: &str = "kubernetes.io/hostname";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    None,
    ZoneSpread,
    OnePerNode,
    /// A DaemonSet.
    EveryNode,
}

#[derive(Debug, Clone)]
pub(crate) struct App {
    pub(crate) name: String,
    pub(crate) replicas: usize,
    pub(crate) millicores: u32,
    pub(crate) memory_mib: u32,
    pub(crate) rule: Rule,
    pub(crate) has_budget: bool,
}

/// 40% spread over zones, 10% run one pod per node, and 30% have a PodDisruptionBudget.
pub(crate) fn services(pods: usize, seed: u64) -> Vec<App> {
    let (rng, mut apps, mut left) = (&mut ChaCha8Rng::seed_from_u64(seed), Vec::new(), pods);
    while left > 0 {
        let (rule, most) = match rng.random_range(0..10) {
            0 => (Rule::OnePerNode, 12),
            1..5 => (Rule::ZoneSpread, 100),
            _ => (Rule::None, 100),
        };
        // Most apps are small, and a few are large.
        let replicas = (2.0 * 50f64.powf(rng.random::<f64>().powi(2))) as usize;
        let replicas = replicas.min(most).min(left);
        let millicores = *[100, 250, 250, 500, 500, 1000, 1000, 1500, 2000, 4000].choose(rng).unwrap_or(&500);
        let memory_mib = ((millicores / 2) << rng.random_range(0..5)).max(128);
        let (name, has_budget) = (format!("service-{}", apps.len()), rng.random_bool(0.3));
        apps.push(App { name, replicas, millicores, memory_mib, rule, has_budget });
        left -= replicas;
    }
    apps
}

/// Apps of one or two replicas, with no PodDisruptionBudget.
pub(crate) fn small_apps(count: usize, seed: u64) -> Vec<App> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let app = |index: usize| App {
        name: format!("small-{index}"),
        replicas: if index.is_multiple_of(3) { 2 } else { 1 },
        millicores: 125 << rng.random_range(0..4),
        memory_mib: 256 << rng.random_range(0..4),
        rule: Rule::None,
        has_budget: false,
    };
    (0..count).map(app).collect()
}

/// Each app keeps between 20% and 70% of its replicas.
pub(crate) fn off_peak(apps: &[App], seed: u64) -> Vec<App> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let shrink = |app: &App| App { replicas: (app.replicas * rng.random_range(20..=70) / 100).max(1), ..app.clone() };
    apps.iter().map(shrink).collect()
}

pub(crate) fn daemons() -> [App; 3] {
    [("network", 50, 64), ("logs", 100, 200), ("metrics", 50, 100)].map(|(name, millicores, memory_mib)| App {
        name: name.into(),
        replicas: 0,
        millicores,
        memory_mib,
        rule: Rule::EveryNode,
        has_budget: false,
    })
}

impl App {
    fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.name}})
    }

    pub(crate) fn pod_spec(&self) -> Value {
        let requests = json!({"cpu": format!("{}m", self.millicores), "memory": format!("{}Mi", self.memory_mib)});
        let container = json!({"name": "main", "image": "example.com/app:1", "resources": {"requests": requests}});
        let mut spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
        match self.rule {
            Rule::None => {}
            Rule::ZoneSpread => {
                spec["topologySpreadConstraints"] = json!([{
                    "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
                    "labelSelector": self.selector(),
                }]);
            }
            Rule::OnePerNode => {
                spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!([{"topologyKey": HOST, "labelSelector": self.selector()}]);
            }
            Rule::EveryNode => spec["tolerations"] = json!([{"operator": "Exists"}]),
        }
        spec
    }

    /// The app's Deployment or DaemonSet.
    pub(crate) fn controller(&self) -> Value {
        let template = json!({"metadata": {"labels": {"app": self.name}}, "spec": self.pod_spec()});
        let mut spec = json!({"selector": self.selector(), "template": template});
        if self.rule == Rule::EveryNode {
            return self.object("apps/v1", "DaemonSet", spec);
        }
        spec["replicas"] = self.replicas.into();
        self.object("apps/v1", "Deployment", spec)
    }

    pub(crate) fn budget(&self) -> Option<Value> {
        let spec = json!({"selector": self.selector(), "maxUnavailable": "25%"});
        self.has_budget.then(|| self.object("policy/v1", "PodDisruptionBudget", spec))
    }

    fn object(&self, version: &str, kind: &str, spec: Value) -> Value {
        let metadata = json!({"namespace": "default", "name": self.name});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    }
}

pub(crate) fn manifests(apps: &[App]) -> Vec<Value> {
    apps.iter().flat_map(|app| [Some(app.controller()), app.budget()]).flatten().collect()
}

/// A class, a pool and the DaemonSets. The pool spells out its defaults, since Karpenter reads them from its CRDs.
pub(crate) fn platform(boot_time: &str, budget: &str) -> Vec<Value> {
    let class = json!({
        "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"},
        "spec": {"nodeRegistrationDelay": boot_time},
    });
    [class, pool("default", budget)].into_iter().chain(manifests(&daemons())).collect()
}

pub(crate) fn pool(name: &str, budget: &str) -> Value {
    let disruption = json!({
        "consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "30s", "budgets": [{"nodes": budget}],
    });
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"template": {"spec": claim_spec()}, "disruption": disruption},
    })
}

pub(crate) fn claim_spec() -> Value {
    json!({
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}],
        "expireAfter": "Never",
    })
}

pub(crate) fn list(items: Vec<Value>) -> String {
    let mut list = json!({"apiVersion": "v1", "kind": "List"});
    list["items"] = Value::Array(items);
    list.to_string()
}
