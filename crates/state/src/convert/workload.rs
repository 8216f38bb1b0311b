//! Deployments, ReplicaSets, StatefulSets and their autoscalers.

use dovetail_model::{Deployment, Name, OwnerRef, ReplicaSet, RollingUpdate, SignedDuration, StatefulSet, keys};
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, MetricSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::common::{annotation, controller, is_deployment, list, text};
use crate::problem::{Faults, Problem, Result, Within};

/// The default of both `maxSurge` and `maxUnavailable`.
const DEFAULT_PERCENT: u64 = 25;

/// One with a fault is read as `Recreate`, the strategy that allows the least.
pub(crate) fn deployment(written: &apps::Deployment, faults: &mut Faults) -> Deployment {
    let no_spec = apps::DeploymentSpec::default();
    let spec = written.spec.as_ref().unwrap_or(&no_spec);
    let replicas = replicas(spec.replicas);
    let rolling_update = faults.absorb(rolling_update(spec.strategy.as_ref(), replicas).within("spec.strategy"));
    let annotated = [Some(&written.metadata), spec.template.metadata.as_ref()].into_iter().flatten();
    let choices = annotated.filter_map(|metadata| annotation(metadata, keys::START_BEFORE_STOP));
    Deployment {
        replicas,
        rolling_update: rolling_update.filter(|_| faults.0.is_none()),
        min_ready: seconds(spec.min_ready_seconds).unwrap_or_default(),
        progress_deadline: seconds(spec.progress_deadline_seconds).unwrap_or(Deployment::DEFAULT_PROGRESS_DEADLINE),
        // A misspelt value opts out, and so does either of two annotations that disagree.
        start_before_stop: choices.map(|choice| choice == "true").min(),
    }
}

fn rolling_update(strategy: Option<&apps::DeploymentStrategy>, replicas: u32) -> Result<Option<RollingUpdate>> {
    match strategy.map_or("", |strategy| text(&strategy.type_)) {
        "" | "RollingUpdate" => {}
        "Recreate" => return Ok(None),
        other => return Err(Problem::not_one_of("type", other, "RollingUpdate, Recreate")),
    }
    let written = strategy.and_then(|strategy| strategy.rolling_update.clone()).unwrap_or_default();
    let surge = hundredths(written.max_surge, replicas).within("rollingUpdate.maxSurge")?.div_ceil(100);
    let unavailable = hundredths(written.max_unavailable, replicas).within("rollingUpdate.maxUnavailable")? / 100;
    // Where both round to 0, the Deployment's controller takes one pod down at a time.
    let unavailable = if surge == 0 { unavailable.max(1) } else { unavailable };
    let pods = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    Ok(Some(RollingUpdate { max_unavailable: pods(unavailable).min(replicas), max_surge: pods(surge) }))
}

/// A count or a percentage, in hundredths of a pod.
fn hundredths(written: Option<IntOrString>, replicas: u32) -> Result<u64> {
    match written {
        None => Ok(DEFAULT_PERCENT * u64::from(replicas)),
        Some(IntOrString::Int(count)) => {
            Ok(100 * u64::try_from(count).map_err(|_| Problem::new("", format_args!("{count} is negative")))?)
        }
        Some(IntOrString::String(text)) => match text.strip_suffix('%').map(str::parse::<u32>) {
            Some(Ok(percent)) => Ok(u64::from(percent) * u64::from(replicas)),
            _ => Err(Problem::new("", format_args!("{text:?} is not a count or a percentage"))),
        },
    }
}

pub(crate) fn replica_set(written: &apps::ReplicaSet) -> ReplicaSet {
    let deployment = controller(&written.metadata).filter(|owner| is_deployment(owner));
    let mut conditions = written.status.iter().flat_map(|status| list(&status.conditions));
    ReplicaSet {
        uid: text(&written.metadata.uid).into(),
        replicas: replicas(written.spec.as_ref().and_then(|spec| spec.replicas)),
        deployment: deployment.map(|owner| OwnerRef { name: (&owner.name).into(), uid: (&owner.uid).into() }),
        is_failing: conditions.any(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True"),
    }
}

pub(crate) fn stateful_set(written: &apps::StatefulSet) -> StatefulSet {
    let spec = written.spec.as_ref();
    StatefulSet {
        replicas: replicas(spec.and_then(|spec| spec.replicas)),
        min_ready: seconds(spec.and_then(|spec| spec.min_ready_seconds)).unwrap_or_default(),
    }
}

/// The Deployment that the autoscaler scales on memory. One with a fault is taken to do so.
pub(crate) fn scaled_on_memory(written: &HorizontalPodAutoscaler, faults: &Faults) -> Option<Name> {
    let spec = written.spec.as_ref()?;
    let is_memory = |metric: &MetricSpec| {
        metric.resource.as_ref().is_some_and(|source| source.name == "memory")
            || metric.container_resource.as_ref().is_some_and(|source| source.name == "memory")
    };
    let uses_memory = faults.0.is_some() || list(&spec.metrics).iter().any(is_memory);
    (uses_memory && spec.scale_target_ref.kind == "Deployment").then(|| (&spec.scale_target_ref.name).into())
}

fn replicas(written: Option<i32>) -> u32 {
    written.unwrap_or(1).try_into().unwrap_or_default()
}

fn seconds(written: Option<i32>) -> Option<SignedDuration> {
    written.filter(|seconds| *seconds > 0).map(|seconds| SignedDuration::from_secs(seconds.into()))
}
