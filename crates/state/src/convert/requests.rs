//! A pod's requests, added up as kube-scheduler adds them.

use dovetail_model::{Resources, keys};
use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements};

use super::common::{amounts, list, resources, text};
use crate::problem::{Result, Within};

pub(super) fn is_sidecar(init_container: &Container) -> bool {
    text(&init_container.restart_policy) == "Always"
}

pub(super) fn requests(spec: &PodSpec, status: &PodStatus) -> Result<Resources> {
    let mut total = containers(spec, status)?;
    if let Some(pod_level) = &spec.resources {
        apply_pod_level(&mut total, pod_level, spec)?;
    }
    total += &resources("spec.overhead", &spec.overhead)?;
    total.pods = 1;
    Ok(total)
}

/// The pod's limits, added up as requests are. Only metrics show them, so one that cannot be read is left out.
pub(super) fn limits(spec: &PodSpec) -> Resources {
    let of = |written: &Option<ResourceRequirements>| {
        written.as_ref().and_then(|written| resources("", &written.limits).ok()).unwrap_or_default()
    };
    let (mut running, mut while_starting) = (Resources::default(), Resources::default());
    for container in list(&spec.init_containers) {
        let mut limits = of(&container.resources);
        if is_sidecar(container) {
            running += &limits;
        } else {
            limits += &running;
            while_starting.raise_to(&limits);
        }
    }
    spec.containers.iter().for_each(|container| running += &of(&container.resources));
    running.raise_to(&while_starting);
    of(&spec.resources).iter().for_each(|(resource, amount)| running.set(resource, amount));
    running.pods = 1;
    running
}

/// The most that the containers need at any one time.
fn containers(spec: &PodSpec, status: &PodStatus) -> Result<Resources> {
    let mut running = Resources::default();
    let mut while_starting = Resources::default();
    for (index, container) in list(&spec.init_containers).iter().enumerate() {
        let mut asked = requested_by(container).within(format_args!("spec.initContainers[{index}]"))?;
        if is_sidecar(container) {
            running += &allocated_to(container, asked, status)?;
        } else {
            asked += &running;
            while_starting.raise_to(&asked);
        }
    }
    for (index, container) in spec.containers.iter().enumerate() {
        let asked = requested_by(container).within(format_args!("spec.containers[{index}]"))?;
        running += &allocated_to(container, asked, status)?;
    }
    running.raise_to(&while_starting);
    Ok(running)
}

/// A limit stands in for a request that is absent, but not for one that is zero.
fn requested_by(container: &Container) -> Result<Resources> {
    let Some(written) = &container.resources else {
        return Ok(Resources::default());
    };
    let limits = amounts("resources.limits", &written.limits)?;
    Ok(limits.into_iter().chain(amounts("resources.requests", &written.requests)?).collect())
}

/// While a container is resized in place, it holds the larger of its old and its new size.
fn allocated_to(container: &Container, asked: Resources, status: &PodStatus) -> Result<Resources> {
    let mut statuses = list(&status.container_statuses).iter().chain(list(&status.init_container_statuses));
    let Some(reported) = statuses.find(|reported| reported.name == container.name) else {
        return Ok(asked);
    };
    let Some(actual) = &reported.resources else {
        return Ok(asked);
    };
    let mut held = resources("status.containerStatuses.resources.requests", &actual.requests)?;
    held.raise_to(&resources("status.containerStatuses.allocatedResources", &reported.allocated_resources)?);
    if !resize_is_infeasible(status) {
        held.raise_to(&asked);
    }
    Ok(held)
}

fn resize_is_infeasible(status: &PodStatus) -> bool {
    list(&status.conditions).iter().any(|each| each.type_ == "PodResizePending" && text(&each.reason) == "Infeasible")
}

fn apply_pod_level(total: &mut Resources, pod: &ResourceRequirements, spec: &PodSpec) -> Result<()> {
    let is_huge_pages = |resource: &str| resource.starts_with("hugepages-");
    let a_container_names = |resource: &str| {
        let written = spec.containers.iter().chain(list(&spec.init_containers)).flat_map(|each| &each.resources);
        written.flat_map(|each| each.requests.iter().chain(&each.limits)).any(|list| list.contains_key(resource))
    };
    // A limit stands in for a request only where no container has one, or where the two may not differ.
    let mut limits = amounts("spec.resources.limits", &pod.limits)?;
    limits.retain(|(resource, _)| is_huge_pages(resource) || !a_container_names(resource));
    for (resource, amount) in limits.into_iter().chain(amounts("spec.resources.requests", &pod.requests)?) {
        if matches!(resource, keys::CPU | keys::MEMORY) || is_huge_pages(resource) {
            total.set(resource, amount);
        }
    }
    Ok(())
}
