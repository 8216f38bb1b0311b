//! Whether a pod's successor can run beside it.

use std::borrow::Cow;
use std::sync::Arc;

use dovetail_check::audit;
use dovetail_model::{Claim, Meta, Node};
use dovetail_model::{Cluster, LabelSource, Machine, MachineId, Name, NoOverlap, ObjectId, Operator, Placement, Plan};
use dovetail_model::{Pod, Requirement, SchedulingSpec, Spread, Target, Timestamp, keys};
use dovetail_solver::{Options, solve};

use crate::policy::EffectivePolicy;
use crate::timing::{FIRST_RETRY_OF_START, LONGEST_RETRY_OF_START, after};

/// What the pod's owner, its volumes or a policy have against it. The one obstacle that can give way comes last.
pub(super) fn obstacle(cluster: &Cluster, policy: &EffectivePolicy<'_>, pod: &Pod) -> Option<NoOverlap> {
    let owner = cluster.deployment_of(pod);
    if let Some((_, deployment)) = &owner {
        match (deployment.rolling_update, deployment.start_before_stop) {
            (None, _) => return Some(NoOverlap::Recreate),
            (Some(update), _) if update.max_surge == 0 => return Some(NoOverlap::NoSurge),
            (_, Some(false)) => return Some(NoOverlap::OptedOut),
            _ => {}
        }
    } else if !(cluster.assumptions.has_default_owners && cluster.lacks_deployment_of(pod)) {
        return Some(NoOverlap::Owner(pod.owner.as_ref().map(|owner| owner.kind.clone()).unwrap_or_default()));
    }
    let is_exclusive = |name: &&Name| {
        let claim = cluster.storage.claims.get(&ObjectId::new(pod.id.namespace.clone(), (*name).clone()));
        claim.is_none_or(|claim| claim.is_exclusive)
    };
    let volume = pod.volume_claims.iter().find(is_exclusive).cloned().map(NoOverlap::Volume);
    volume.or_else(|| (!policy.starts_before_stop()).then_some(NoOverlap::Policy)).or_else(|| {
        let (id, _) = owner.filter(|(_, deployment)| deployment.start_before_stop.is_none())?;
        let autoscalers = cluster.workloads.memory_autoscalers.range(ObjectId::new(id.namespace.clone(), "")..);
        let mut autoscalers = autoscalers.take_while(|(it, _)| it.namespace == id.namespace);
        autoscalers.any(|(_, target)| *target == id.name).then_some(NoOverlap::MemoryAutoscaler)
    })
}

/// Whether a policy lets the pod's successor start first, so that a spent PodDisruptionBudget allows the eviction.
pub(crate) fn may_pass_budget(cluster: &Cluster, machine: &Machine<'_>, pod: &Pod) -> bool {
    let policy = EffectivePolicy::of_machine(cluster, machine);
    policy.passes_blocking_budgets() && pod.ready && obstacle(cluster, &policy, pod).is_none()
}

/// When a successor may be started again, if an earlier one has failed.
pub(crate) fn retry_time(pod: &Pod) -> Option<Timestamp> {
    let failed = pod.failed_starts?;
    let delay = FIRST_RETRY_OF_START.saturating_mul(1 << failed.count.saturating_sub(1).min(30));
    Some(after(failed.last, delay.min(LONGEST_RETRY_OF_START)))
}

/// Whether kube-scheduler would accept the successor on the destination, while the pod still runs.
pub(crate) fn has_place_beside(cluster: &Cluster, pod: &Pod, destination: &MachineId) -> bool {
    let placements = vec![Placement { pod: successor(pod), target: Target::Existing(destination.clone()) }];
    audit(cluster, &Plan { placements, ..Plan::default() }).is_empty()
}

/// Whether the successor has a place only once the pod has gone, as with an anti-affinity in the only zone.
pub fn blocks_own_successor(cluster: &Cluster, pod: &Pod, options: &Options) -> bool {
    if repelling_keys(pod).next().is_none() && !needs_its_siblings(pod) {
        return false;
    }
    // Limits and stock-outs come and go, and hinder both cases alike.
    let (mut options, mut with_pod) =
        (Options { out_of_stock: Default::default(), ..options.clone() }, cluster.clone());
    with_pod.assume_no_limits();
    // A plan takes a deleted node for gone, but kube-scheduler still counts its pods.
    if let Some(Machine { claim, node: Some(node), .. }) = cluster.machine_of_pod(pod) {
        claim.map(|claim| {
            with_pod.insert_claim(Claim { meta: Meta { deleting: None, ..claim.meta.clone() }, ..claim.clone() })
        });
        with_pod.insert_node(Node { meta: Meta { deleting: None, ..node.meta.clone() }, ..node.clone() });
    }
    let mut without_pod = with_pod.clone();
    options.closed.extend(cluster.machine_of_pod(pod).map(|machine| machine.id()));
    without_pod.remove_pod(&pod.id);
    let has_place = |cluster| solve(cluster, &[successor(pod)], &options).unplaced.is_empty();
    !has_place(&with_pod) && has_place(&without_pod)
}

/// Whether the pod has a required affinity to the other pods of its workload.
pub fn needs_its_siblings(pod: &Pod) -> bool {
    pod.needs.affinity.iter().any(|term| term.selector.matches(&*pod.labels))
}

/// The cluster, assuming that these pods may move only to where their successors can run beside them.
pub(crate) fn assume_overlap<'a>(cluster: &'a Cluster, pods: &[ObjectId]) -> Cow<'a, Cluster> {
    let mut assumed = Cow::Borrowed(cluster);
    for pod in pods.iter().filter_map(|id| cluster.pods().get(id)) {
        let Some(machine) = cluster.machine_of_pod(pod) else { continue };
        for (key, is_spread) in repelling_keys(pod) {
            let Some(own) = machine.label(key) else { continue };
            let is_elsewhere = |it: Machine<'_>| {
                it.label(key).is_some_and(|domain| domain != own)
                    && pod.needs.nodes.matches(it.node_name().map(Name::as_str), &it)
            };
            // With one domain, a spread is always even. One that counts other pods must keep all its domains.
            let counts_others = |spread: &Spread| {
                cluster.bound_pods_matching(&spread.selector, |namespace| *namespace == pod.id.namespace).len() > 1
            };
            if !pod.needs.spread.iter().any(counts_others) && (!is_spread || cluster.machines().any(is_elsewhere)) {
                let current = assumed.pods().get(&pod.id).unwrap_or(pod).clone();
                let mut needs = SchedulingSpec::clone(&current.needs);
                let elsewhere = Requirement::new(key.clone(), Operator::NotIn, [own]);
                needs.nodes.0.iter_mut().for_each(|term| term.labels.push(elsewhere.clone()));
                assumed.to_mut().insert_pod(Pod { needs: Arc::new(needs), ..Pod::clone(&current) });
            }
        }
    }
    assumed
}

/// The topology keys by which the pod can keep a second replica out of its domain, and whether a spread does that.
fn repelling_keys(pod: &Pod) -> impl Iterator<Item = (&Name, bool)> {
    let terms = pod.needs.anti_affinity.iter().filter(|term| term.selector.matches(&*pod.labels));
    let spreads = pod.needs.spread.iter().filter(|it| it.max_skew == 1 && it.selector.matches(&*pod.labels));
    let all = terms.map(|term| (&term.key, false)).chain(spreads.map(|spread| (&spread.key, true)));
    all.filter(|(key, _)| *key != keys::HOSTNAME)
}

fn successor(pod: &Pod) -> Arc<Pod> {
    // No Kubernetes object can have this name.
    let id = ObjectId::new(pod.id.namespace.clone(), format!("<successor>{}", pod.id.name));
    Arc::new(Pod { id, node: None, ready: false, unschedulable: true, volume_claims: Vec::new(), ..pod.clone() })
}
