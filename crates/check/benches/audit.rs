//! Times the audit of large plans, and of one pod in a large cluster: `cargo bench -p dovetail-check`.

use std::sync::Arc;
use std::time::Instant;

use dovetail_model::*;

const ZONES: [&str; 3] = ["a", "b", "c"];
const TYPES: usize = 15;
const REPLICAS: usize = 10;
const PODS_PER_NODE: usize = 50;

fn main() {
    for pods in [10_000, 100_000] {
        let cluster = empty_cluster();
        time(&format!("{pods} pods on new nodes"), &cluster, &plan(&cluster, pods));
    }

    let mut cluster = empty_cluster();
    let Plan { new_nodes, mut placements, .. } = plan(&cluster, 150_000);
    let mut last = placements.split_off(placements.len() - 1);
    let name = |index: usize| Name::from(format!("node-{index}"));
    for (index, node) in new_nodes.iter().enumerate() {
        let mut meta = Meta { name: name(index), labels: Labels::clone(&node.market), ..Meta::default() };
        meta.labels.insert(keys::HOSTNAME.into(), name(index));
        cluster.insert_node(Node { meta, allocatable: room(), ..Node::default() });
    }
    let node_of = |placement: &Placement| match placement.target {
        Target::New(index) => name(index),
        Target::Existing(_) => unreachable!("the plan uses only new nodes"),
    };
    for placement in &placements {
        cluster.insert_pod(Pod { node: Some(node_of(placement)), ..Pod::clone(&placement.pod) });
    }
    last[0].target = Target::Existing(MachineId::Node(node_of(&last[0])));
    time("1 pod among 150000", &cluster, &Plan { placements: last, ..Plan::default() });
}

#[expect(clippy::disallowed_methods, reason = "a benchmark needs a clock")]
fn time(title: &str, cluster: &Cluster, plan: &Plan) {
    let runs = (0..5).map(|_| {
        let start = Instant::now();
        assert_eq!(dovetail_check::audit(cluster, plan), []);
        start.elapsed()
    });
    println!("{title}: {:.1?}", runs.min().unwrap_or_default());
}

fn room() -> Resources {
    Resources::new(64_000, 256 << 30, 110)
}

fn empty_cluster() -> Cluster {
    let offering = |zone: &str| {
        let labels = Arc::new([(keys::ZONE.into(), zone.into())].into());
        Offering { labels, available: true, ..Offering::default() }
    };
    let types = (0..TYPES).map(|index| InstanceType {
        name: format!("type-{index}").into(),
        allocatable: room(),
        offerings: ZONES.map(offering).into(),
        ..InstanceType::default()
    });
    let mut cluster = Cluster::default();
    cluster.pools.insert(Name::default(), Pool::default());
    cluster.classes.insert(ClassRef::default(), Class::default());
    cluster.catalogs.insert(Name::default(), Arc::new(Catalog::new(types.collect(), &[])));
    for name in ["network", "logs", "metrics"] {
        let id = ObjectId::new("kube-system", name);
        cluster.daemon_sets.insert(id.clone(), Daemon { id, ..Daemon::default() });
    }
    cluster
}

/// Deals pods out in turn, over nodes whose zones take turns too.
fn plan(cluster: &Cluster, pods: usize) -> Plan {
    let catalog = &cluster.catalogs[""];
    let nodes = (pods / PODS_PER_NODE).next_multiple_of(ZONES.len());
    let new_node = |index: usize| NewNode {
        labels: Pool::default().node_labels(),
        market: catalog.markets()[index % ZONES.len()].labels.clone(),
        instance_types: catalog.types().iter().map(|each| each.name.clone()).collect(),
        ..NewNode::default()
    };
    let replicas = (0..pods / REPLICAS).flat_map(|app| std::iter::repeat_n(template(app), REPLICAS));
    let placements = replicas.enumerate().map(|(index, pod)| Placement {
        pod: Arc::new(Pod { id: ObjectId::new("default", format!("pod-{index}")), ..pod }),
        target: Target::New(index % nodes),
    });
    Plan { new_nodes: (0..nodes).map(new_node).collect(), placements: placements.collect(), unplaced: Vec::new() }
}

/// Of every ten workloads, four spread over zones and one keeps its replicas on different nodes.
fn template(app: usize) -> Pod {
    let name = Name::from(format!("app-{app}"));
    let selector = Selector::AllOf(vec![Requirement::equals("app", name.clone())]);
    let mut needs = SchedulingSpec { requests: Resources::new(500, 1 << 30, 1), ..SchedulingSpec::default() };
    match app % 10 {
        0 => needs.anti_affinity.push(AffinityTerm {
            key: keys::HOSTNAME.into(),
            selector,
            namespaces: vec!["default".into()],
            namespace_selector: Selector::Nothing,
        }),
        6.. => needs.spread.push(Spread {
            key: keys::ZONE.into(),
            selector,
            max_skew: 1,
            min_domains: 1,
            honors_affinity: true,
            honors_taints: false,
        }),
        _ => {}
    }
    Pod { labels: Arc::new([("app".into(), name)].into()), needs: Arc::new(needs), ..Pod::default() }
}
