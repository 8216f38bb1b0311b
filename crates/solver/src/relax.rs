//! Solves again and again, giving up preferences until the pods have places that are worth their price.

use std::sync::Arc;

use dovetail_model::{
    Cluster, Daemon, FilterFailure, Name, Plan, Pod, Resources, SchedulingSpec, Unplaced, UnschedulableReason,
};
use rustc_hash::FxHashMap;

use crate::attempt::Attempt;
use crate::group::Applicant;
use crate::problem::Problem;
use crate::wishes::{ALL_WISHES, WishSet, Wishes};
use crate::{Interner, Options, PreferencePolicy};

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
    let (plan, has_wishes) = loop {
        let problem = Problem::new(cluster, daemons, applicants, options);
        let attempt = Attempt::run(&problem);
        let disappointed = attempt.disappointed();
        if disappointed.is_empty() {
            break (attempt.into_plan(), problem.groups.iter().any(|group| group.wishes.first().is_some()));
        }
        round += 1;
        for (index, wish) in disappointed {
            applicants[index].given_up |= if round < PATIENCE { wish } else { ALL_WISHES };
        }
        // Where pods compete for a limit, each round can disappoint others.
        if round > 2 * PATIENCE {
            applicants.iter_mut().for_each(|applicant| applicant.given_up = ALL_WISHES);
        }
    };
    if !has_wishes || !plan.unplaced.iter().any(meets_limit) {
        return plan;
    }
    // What used the limit up may be the wishes of the pods that did get a place.
    let mut modest: Vec<_> = applicants.iter().map(|each| Applicant { given_up: ALL_WISHES, ..*each }).collect();
    let other = placeable(cluster, daemons, &mut modest, options);
    if other.placements.len() <= plan.placements.len() {
        return plan;
    }
    applicants.iter_mut().for_each(|applicant| applicant.given_up = ALL_WISHES);
    other
}

fn meets_limit(unplaced: &Unplaced) -> bool {
    let UnschedulableReason::Pools(verdicts) = &unplaced.reason else { return false };
    verdicts.iter().flat_map(|verdict| &verdict.cuts).any(|cut| matches!(cut.refusal, FilterFailure::Limit { .. }))
}

/// Also gives up the preferences of each workload whose pods cost more than `share` over what they would without any.
fn bounded(
    cluster: &Cluster,
    daemons: &[Daemon],
    applicants: &mut [Applicant<'_>],
    options: &Options,
    share: f64,
) -> Plan {
    let dearest = |each: &Applicant| Wishes::of(&each.pod.needs, options.preferences, false, each.given_up).dearest();
    if applicants.iter().all(|each| dearest(each).is_none()) {
        return placeable(cluster, daemons, applicants, options);
    }
    let ignoring = Options { preferences: PreferencePolicy::Ignore, ..options.clone() };
    let plain = placeable(cluster, daemons, &mut applicants.to_vec(), &ignoring);
    let plain_costs = costs(&plain);
    let plain_cost = |workload: &Workload| plain_costs.get(workload).copied().unwrap_or(0.0);
    // The applicants whose workloads are too dear, each with the preference to give up next.
    let too_dear = |plan: &Plan, applicants: &[Applicant]| {
        let costs = costs(plan);
        let is_dear =
            |workload: Workload| costs.get(&workload).is_some_and(|cost| *cost > plain_cost(&workload) * (1.0 + share));
        let dear = applicants.iter().enumerate().filter(|(_, each)| is_dear(workload(each.pod)));
        let dear: Vec<_> = dear.filter_map(|(index, each)| Some((index, dearest(each)?))).collect();
        // A workload can seem dearer just because it landed on the emptiest node. The total tells.
        let workloads: Interner<_> = dear.iter().map(|(index, _)| workload(applicants[*index].pod)).collect();
        let allowance = share * workloads.iter().map(plain_cost).sum::<f64>();
        if plan.price().per_hour() <= plain.price().per_hour() + allowance { Vec::new() } else { dear }
    };

    // By applicant: the preference that it gave up last for its price, and those before that.
    let mut priced_out: Vec<(WishSet, WishSet)> = vec![(0, 0); applicants.len()];
    for _ in 0..PATIENCE {
        let plan = placeable(cluster, daemons, applicants, options);
        let dear = too_dear(&plan, applicants);
        if dear.is_empty() && priced_out.iter().any(|(_, earlier)| *earlier != 0) {
            // The earlier ones were guesses, and may have cost nothing.
            let restored = applicants.iter().zip(&priced_out);
            let mut restored: Vec<_> = restored
                .map(|(each, (_, earlier))| Applicant { given_up: each.given_up & !earlier, ..*each })
                .collect();
            let other = placeable(cluster, daemons, &mut restored, options);
            if too_dear(&other, &restored).is_empty() {
                applicants.iter_mut().zip(restored).for_each(|(each, restored)| each.given_up = restored.given_up);
                return other;
            }
        }
        if dear.is_empty() {
            return plan;
        }
        for (index, wish) in dear {
            applicants[index].given_up |= wish;
            priced_out[index] = (wish, priced_out[index].0 | priced_out[index].1);
        }
    }
    applicants.iter_mut().for_each(|applicant| applicant.given_up = ALL_WISHES);
    plain
}

pub(crate) type Workload<'a> = (&'a Name, &'a SchedulingSpec);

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
