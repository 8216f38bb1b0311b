//! What the DaemonSet controller and kube-scheduler would do about a new or edited DaemonSet.

use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_model::{Cluster, Daemon, Name, NodeFilter, NodeTerm, ObjectId, Owner, Phase, Pod, SchedulingSpec};
use dovetail_model::{Requirement, Resources};

use crate::Edit;

const KIND: &str = "DaemonSet";

/// Gives each node its pod, which stays pending where there is no room. `priority` is `None` if it is not known.
pub(super) fn roll_out(
    cluster: &mut Cluster,
    id: &ObjectId,
    held: Option<&Daemon>,
    priority: Option<i32>,
) -> Option<Edit> {
    let daemon = cluster.daemon_sets.get(id)?.clone();
    let mut edit = Edit { is_new: held.is_none(), ..Edit::of(KIND, format!("{KIND} {id}")) };
    if held.is_some_and(|held| held.needs == daemon.needs) {
        return Some(Edit { note: Some("asks the same of nodes".into()), ..edit });
    }
    edit.fields.extend(held.map(|_| "spec.template".to_owned()));
    let owner = Some(Owner { kind: KIND.into(), name: id.name.clone() });
    let own = cluster.pods().values().filter(|pod| pod.id.namespace == id.namespace && pod.owner == owner);
    let own: Vec<_> = own.cloned().collect();
    let priority = priority.or(own.first().map(|pod| pod.priority)).unwrap_or_default();

    // With the same requests, the new pod fits exactly where the old one did.
    let same_size = held.filter(|held| held.needs.requests == daemon.needs.requests);
    let is_selected = |name: &Name| {
        cluster.nodes().get(name).is_some_and(|node| daemon.needs.nodes.matches(Some(name), &node.meta.labels))
    };
    let (staying, going): (Vec<_>, Vec<_>) =
        own.iter().partition(|pod| same_size.is_some() && node_of(pod).is_some_and(is_selected));
    let staying: BTreeSet<_> = staying.into_iter().filter_map(|pod| node_of(pod)).collect();
    let in_service = cluster.machines().filter(|machine| machine.is_in_service() && !machine.is_deleting());
    let hosts = in_service.filter_map(|machine| {
        let name = machine.node_name().filter(|name| !staying.contains(name))?;
        let runs = |daemon: &Daemon| daemon.runs_on(Some(name), &machine, machine.taints());
        (runs(&daemon) && !same_size.is_some_and(runs)).then(|| (name.clone(), machine.allocatable().into_owned()))
    });
    let hosts: Vec<_> = hosts.collect();
    going.iter().for_each(|pod| drop(cluster.remove_pod(&pod.id)));

    let model = Pod { labels: daemon.labels.clone(), needs: daemon.needs.clone(), owner, priority, ..Pod::default() };
    let (mut full, mut preempted) = (0, 0);
    for (node, allocatable) in &hosts {
        let pod = Pod { id: ObjectId::new(id.namespace.clone(), format!("{}-{node}", id.name)), ..model.clone() };
        let Some(victims) = make_room(cluster, node, allocatable, &pod) else {
            let names = vec![Requirement::equals("metadata.name", node.clone())];
            let needs = SchedulingSpec {
                nodes: NodeFilter(vec![NodeTerm { labels: Vec::new(), names }]),
                ..(*pod.needs).clone()
            };
            cluster.insert_pod(Pod { needs: Arc::new(needs), unschedulable: true, ..pod });
            full += 1;
            continue;
        };
        preempted += victims.len();
        for victim in victims {
            let phase = Phase::Pending;
            cluster.insert_pod(Pod { node: None, phase, ready: false, unschedulable: true, ..Pod::clone(&victim) });
        }
        cluster.insert_pod(Pod { node: Some(node.clone()), phase: Phase::Running, ready: true, ..pod });
    }
    let counts = [("without room", full), ("others preempted", preempted)].into_iter().filter(|(_, count)| *count > 0);
    let counts: String = counts.map(|(what, count)| format!("; {what}: {count}")).collect();
    Some(Edit { note: Some(format!("pods made: {}{counts}", hosts.len())), ..edit })
}

/// The node that a daemon's pod is on, or is meant for.
fn node_of(pod: &Pod) -> Option<&Name> {
    pod.node.as_ref().or_else(|| pod.needs.nodes.0.first()?.names.first()?.only_value())
}

/// The pods of a lower priority that must give way, lowest first. `None` if even they do not make room.
fn make_room(cluster: &Cluster, node: &str, allocatable: &Resources, pod: &Pod) -> Option<Vec<Arc<Pod>>> {
    let mut free = allocatable.clone();
    free -= cluster.requests_on(node).unwrap_or(&Resources::default());
    let mut lower: Vec<_> = cluster.pods_on(node).filter(|it| it.is_movable() && it.priority < pod.priority).collect();
    lower.sort_by_key(|it| it.priority);
    let mut victims = Vec::new();
    while let Some(lacking) = pod.needs.requests.exceeds(&free) {
        let victim = lower.remove(lower.iter().position(|it| it.needs.requests.get(lacking) > 0)?);
        free += &victim.needs.requests;
        victims.push(victim.clone());
    }
    Some(victims)
}
