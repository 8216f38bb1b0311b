//! Solves again and again, giving up preferences until the pods have places that are worth their price.

use std::sync::Arc;

use dovetail_model::{Cluster, Daemon, Name, Needs, Plan, Pod, Resources};
use rustc_hash::FxHashMap;

use crate::attempt::Attempt;
use crate::group::Applicant;
use crate::problem::Problem;
use crate::wishes::Wishes;
use crate::{Options, PreferencePolicy};

/// After this many solves, a pod that is still disappointed gives up all its wishes at once.
const PATIENCE: usize = 6;

/// Places `pods` on the cluster's free room and on the cheapest new nodes. Their order makes no difference.
pub fn solve(cluster: &Cluster, pods: &[Arc<Pod>], options: &Options) -> Plan {
    let mut applicants: Vec<_> = pods.iter().map(|pod| Applicant { pod, given_up: 0 }).collect();
    applicants.sort_by_key(|applicant| &applicant.pod.id);
    applicants.dedup_by_key(|applicant| &applicant.pod.id);
    relax(cluster, &cluster.daemons(), &mut applicants, options)
}

/// Leaves in `applicants` what each has given up.
pub(crate) fn relax(
    cluster: &Cluster,
    daemons: &[Daemon],
    applicants: &mut [Applicant<'_>],
    options: &Options,
) -> Plan {
    match options.preferences {
        PreferencePolicy::Bounded { share } => bounded(cluster, daemons, applicants, options, share),
        PreferencePolicy::Respect | PreferencePolicy::Ignore => placeable(cluster, daemons, applicants, options),
    }
}

/// Gives up wishes only where a pod would otherwise have no place.
fn placeable(cluster: &Cluster, daemons: &[Daemon], applicants: &mut [Applicant<'_>], options: &Options) -> Plan {
    let mut round = 0;
    loop {
        let problem = Problem::new(cluster, daemons, applicants, options);
        let attempt = Attempt::run(&problem);
        let disappointed = attempt.disappointed();
        if disappointed.is_empty() {
            return attempt.into_plan();
        }
        round += 1;
        // Where pods compete for a limit, each round can disappoint others.
        let yielding = if round > 2 * PATIENCE { (0..applicants.len()).collect() } else { disappointed };
        yielding.into_iter().for_each(|index| give_up(&mut applicants[index], round));
    }
}

fn give_up(applicant: &mut Applicant<'_>, round: usize) {
    applicant.given_up = if round < PATIENCE { applicant.given_up.saturating_add(1) } else { u8::MAX };
}

/// Also gives up the preferences of each workload whose pods cost more than `share` over what they would without any.
fn bounded(
    cluster: &Cluster,
    daemons: &[Daemon],
    applicants: &mut [Applicant<'_>],
    options: &Options,
    share: f64,
) -> Plan {
    let has_preferences = |applicant: &Applicant| {
        Wishes::of(&applicant.pod.needs, options.preferences, false, applicant.given_up).has_preferences()
    };
    if !applicants.iter().any(has_preferences) {
        return placeable(cluster, daemons, applicants, options);
    }
    let ignoring = Options { preferences: PreferencePolicy::Ignore, ..options.clone() };
    let plain = placeable(cluster, daemons, &mut applicants.to_vec(), &ignoring);
    let plain_costs = costs(&plain);
    let plain_cost = |workload: &Workload| plain_costs.get(workload).copied().unwrap_or(0.0);

    for round in 1..=2 * PATIENCE {
        let plan = placeable(cluster, daemons, applicants, options);
        let costs = costs(&plan);
        let is_dear = |applicant: &Applicant| {
            let workload = workload(applicant.pod);
            has_preferences(applicant)
                && costs.get(&workload).is_some_and(|cost| *cost > plain_cost(&workload) * (1.0 + share))
        };
        let dear: Vec<_> = (0..applicants.len()).filter(|index| is_dear(&applicants[*index])).collect();
        // A workload can seem dearer just because it landed on the emptiest node. The total tells.
        let workloads: crate::Interner<_> = dear.iter().map(|index| workload(applicants[*index].pod)).collect();
        let allowance = share * workloads.iter().map(plain_cost).sum::<f64>();
        if dear.is_empty() || plan.price().per_hour() <= plain.price().per_hour() + allowance {
            return plan;
        }
        dear.into_iter().for_each(|index| give_up(&mut applicants[index], round));
    }
    plain
}

pub(crate) type Workload<'a> = (&'a Name, &'a Needs);

pub(crate) fn workload(pod: &Pod) -> Workload<'_> {
    (&pod.id.namespace, &pod.needs)
}

/// Shares each new node's price out among its pods, by how much of it they take.
fn costs(plan: &Plan) -> FxHashMap<Workload<'_>, f64> {
    let mut costs = FxHashMap::default();
    for (node, pods) in plan.new_nodes.iter().zip(plan.pods_by_new_node()) {
        let part = |requests: &Resources| {
            requests.iter().map(|(name, amount)| amount as f64 / node.allocatable.get(name).max(1) as f64).sum::<f64>()
        };
        let whole: f64 = pods.iter().map(|pod| part(&pod.needs.requests)).sum();
        for pod in pods {
            *costs.entry(workload(pod)).or_default() += node.price.per_hour() * part(&pod.needs.requests) / whole;
        }
    }
    costs
}
