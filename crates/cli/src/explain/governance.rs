//! What governs the replacement of a pool's nodes: its replicas, its DisruptionPolicies and its rollout.

use std::fmt;

use dovetail_model::{
    BudgetSize, Cluster, DisruptionReason, Name, Policy, Pool, Timestamp, counted, format_duration, keys,
};
use dovetail_model::{Halt, PolicyBlockKind};
use dovetail_planner::{EffectivePolicy, OutdatedReason, Rollout, RolloutPhase};
use serde::Serialize;

use super::Scene;

#[derive(Debug, Default, Serialize)]
pub(super) struct Governance {
    r#static: Option<Static>,
    policies: Vec<InForce>,
    rollout: Option<Progress>,
}

#[derive(Debug, Serialize)]
struct Static {
    replicas: i64,
    nodes: usize,
    /// Why it does not reach its replicas.
    problem: Option<String>,
}

#[derive(Debug, Serialize)]
struct InForce {
    name: Name,
    /// Those that it sets, as `field: value`.
    settings: Vec<String>,
    /// The field at fault, and the cause.
    invalid: Option<String>,
    /// The reasons for which it forbids disruption now, and why.
    stops: Vec<String>,
    why: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    phase: &'static str,
    /// How many have begun.
    wave: u32,
    total_nodes: usize,
    drifted_nodes: usize,
    /// Unless a budget allows fewer.
    wave_size: usize,
    proven: bool,
    wave_began: Option<Timestamp>,
    bake_time: String,
    ready_timeout: String,
    halt: Option<Halt>,
    resume: Option<String>,
}

impl Governance {
    pub(super) fn new(scene: &Scene<'_>, pool: &Pool) -> Self {
        let &Scene { cluster, ref outlook, gates, now, .. } = scene;
        let (name, rules) = (&pool.meta.name, EffectivePolicy::of(cluster, pool));
        let machines = || cluster.machines().filter(|it| it.pool() == Some(name) && !it.is_deleting());
        let dues = machines().filter_map(|machine| scene.prospect(&machine)).flat_map(|prospect| &prospect.outdated);
        let drifted = dues.filter(|due| matches!(due, OutdatedReason::Drifted(_))).count();
        let r#static = pool.replicas.map(|replicas| Static {
            replicas,
            nodes: machines().count(),
            problem: match gates.static_capacity {
                true => outlook.shortfalls.get(name).cloned(),
                false => Some("the feature gate StaticCapacity is off".into()),
            },
        });
        Self {
            r#static,
            policies: rules.policies().iter().map(|policy| InForce::new(policy, &rules, now)).collect(),
            rollout: Progress::new(cluster, pool, &rules, drifted),
        }
    }
}

impl InForce {
    fn new(policy: &Policy, rules: &EffectivePolicy<'_>, now: Timestamp) -> Self {
        let name = &policy.meta.name;
        let brake = |reason| Some((reason, rules.stops(reason, now).find(|brake| brake.policy == *name)?));
        let brakes: Vec<_> = DisruptionReason::ALL.into_iter().filter_map(brake).collect();
        let invalid = brakes.iter().find_map(|(_, brake)| match &brake.kind {
            PolicyBlockKind::Invalid(problem) => Some(problem.clone()),
            _ => None,
        });
        Self {
            name: name.clone(),
            settings: settings(policy),
            invalid,
            stops: brakes.iter().map(|(reason, _)| format!("{reason:?}")).collect(),
            why: brakes.last().map(|(_, brake)| brake.to_string()),
        }
    }
}

fn settings(policy: &Policy) -> Vec<String> {
    let shared_budget = policy.shared_budget.map(|size| match size {
        BudgetSize::Nodes(count) => count.to_string(),
        BudgetSize::Percent(percent) => format!("{percent}%"),
    });
    let windows = policy.windows.iter().map(|window| {
        let (length, zone) = (format_duration(window.duration), window.zone.iana_name().unwrap_or("UTC"));
        let reasons = window.reasons.as_ref().map(|reasons| format!(" when {reasons:?}")).unwrap_or_default();
        ("allowWindows", Some(format!("{length} from {:?} {zone}{reasons}", window.schedule)))
    });
    let settings = [
        ("paused", policy.paused.then(|| "true".into())),
        ("nodesPerHour", policy.nodes_per_hour.map(|it| it.to_string())),
        ("sharedBudget", shared_budget),
        ("savingPerEviction", policy.saving_per_eviction.map(|share| format!("{}%", (share * 1e4).round() / 100.0))),
        ("rollout.canaryNodes", policy.canary_nodes.map(|it| it.to_string())),
        ("rollout.bakeTime", policy.bake_time.map(format_duration)),
        ("rollout.readyTimeout", policy.ready_timeout.map(format_duration)),
        ("rollout.newNodesOnly", policy.new_nodes_only.then(|| "true".into())),
        ("rollout.deleteFirst", policy.delete_first.map(|it| it.to_string())),
        ("resizeForDaemonSets", policy.resize_for_daemon_sets.map(|it| it.to_string())),
    ];
    settings.into_iter().chain(windows).filter_map(|(field, value)| Some(format!("{field}: {}", value?))).collect()
}

impl Progress {
    fn new(cluster: &Cluster, pool: &Pool, rules: &EffectivePolicy<'_>, drifted_nodes: usize) -> Option<Self> {
        let rollout =
            Rollout::of(cluster, pool).or_else(|| (drifted_nodes > 0).then(|| Rollout::or_new(cluster, pool)))?;
        let resume = |_| {
            format!("kubectl annotate nodepool {} --overwrite {}=\"$(date +%s)\"", pool.meta.name, keys::RESUME_ROLLOUT)
        };
        Some(Self {
            phase: match rollout.phase {
                RolloutPhase::Ready if rollout.wave == 0 => "notBegun",
                RolloutPhase::Ready => "betweenWaves",
                RolloutPhase::Moving => "moving",
                RolloutPhase::Baking => "baking",
                RolloutPhase::Halted(_) => "halted",
            },
            wave: rollout.wave,
            total_nodes: rollout.total.max(drifted_nodes),
            drifted_nodes,
            wave_size: rollout.next_size(rules),
            proven: rollout.is_proven,
            wave_began: (rollout.wave > 0).then_some(rollout.began),
            bake_time: format_duration(rules.bake_time()),
            ready_timeout: format_duration(rules.ready_timeout()),
            halt: rollout.halt().cloned(),
            resume: rollout.halt().map(resume),
        })
    }
}

impl fmt::Display for Governance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Static { replicas, nodes, problem }) = &self.r#static {
            writeln!(f, "\nThe pool is static: it has {} for replicas: {replicas}.", counted(*nodes, "node"))?;
            problem.iter().try_for_each(|problem| writeln!(f, "  it is not scaled: {problem}"))?;
        }
        for InForce { name, settings, stops, why, .. } in &self.policies {
            writeln!(f, "\nDisruptionPolicy {name} selects the pool.")?;
            settings.iter().try_for_each(|setting| writeln!(f, "  {setting}"))?;
            why.iter().try_for_each(|why| writeln!(f, "  no node goes as {}: {why}", stops.join(" or ")))?;
        }
        self.rollout.iter().try_for_each(|rollout| write!(f, "\n{rollout}"))
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wave, total_nodes, drifted_nodes, bake_time, ready_timeout, .. } = self;
        let size = counted(self.wave_size, "node");
        match (&self.halt, self.phase) {
            (Some(Halt { reason, .. }), _) => writeln!(f, "The pool's rollout is HALTED in wave {wave}: {reason:?}."),
            (_, "notBegun") => writeln!(f, "The pool's rollout has not begun. Its canary is {size}."),
            (_, "moving") => writeln!(f, "The pool's rollout is moving the pods of wave {wave}."),
            (_, "baking") => writeln!(f, "The pool's rollout waits for the pods of wave {wave} to prove Ready."),
            _ => writeln!(f, "The pool's rollout has passed wave {wave}. The next takes up to {size}."),
        }?;
        writeln!(f, "  progress: {} of {total_nodes} drifted nodes replaced", total_nodes - drifted_nodes)?;
        self.wave_began.iter().try_for_each(|began| writeln!(f, "  wave {wave} began: {began}"))?;
        let Some((halt, resume)) = self.halt.as_ref().zip(self.resume.as_ref()) else {
            return writeln!(f, "  moved pods must stay Ready for {bake_time}; {ready_timeout} unready halts it");
        };
        writeln!(f, "  evidence: {halt}")?;
        writeln!(f, "  to resume: correct the pool or its class, or give this annotation any new value:\n    {resume}")
    }
}
