//! What a pod's resource claims ask for together.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::Name;
use dovetail_model::device::{Device, SELECTION_PREFIX, Share};
use k8s_openapi::api::resource::v1 as resource;

use super::expression::{Expression, thousandths};
use crate::convert::list;

/// The most devices that kube-scheduler allocates to one ResourceClaim.
const MOST_DEVICES: i64 = 32;

/// A DeviceClass, narrowed by a request's own selectors.
#[derive(Debug)]
pub(super) struct Selection {
    /// The resource that counts its devices.
    pub(super) resource: Name,
    expressions: Vec<Expression>,
    /// The least capacity that a device must have. Of one that allows several allocations, this much is consumed.
    capacity: BTreeMap<String, i64>,
}

#[derive(Debug, Default)]
pub(super) struct Demand {
    /// The alternatives of each request, in order.
    pub(super) requests: Vec<Vec<Alternative>>,
    pub(super) constraints: Vec<Constraint>,
    /// The node must have the devices, and other pods may hold them.
    pub(super) is_access: bool,
    /// Some device can serve several pods with this demand.
    pub(super) is_shared: bool,
}

#[derive(Debug)]
pub(super) struct Alternative {
    pub(super) selection: Arc<Selection>,
    /// `None` is all that match.
    pub(super) count: Option<usize>,
    /// Indexes into the demand's constraints.
    pub(super) constraints: Vec<usize>,
}

#[derive(Debug, Hash)]
pub(super) struct Constraint {
    pub(super) attribute: Name,
    /// The devices must all differ in the attribute. Otherwise they must share it.
    pub(super) is_distinct: bool,
}

/// The DeviceClasses, and the selections that have been made of them.
#[derive(Debug, Default)]
pub(super) struct Classes {
    pub(super) written: BTreeMap<Name, resource::DeviceClassSpec>,
    pub(super) selections: BTreeMap<Name, Arc<Selection>>,
}

impl Classes {
    pub(super) fn select(
        &mut self,
        class: &str,
        selectors: &[resource::DeviceSelector],
        capacity: Option<&resource::CapacityRequirements>,
    ) -> Result<Arc<Selection>, String> {
        let written = self.written.get(class).ok_or_else(|| format!("DeviceClass {class} does not exist"))?;
        let capacity = || capacity.into_iter().flat_map(|it| it.requests.iter().flatten());
        let own = texts(selectors).map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
        let own: Vec<_> = own.chain(capacity().map(|(key, least)| format!("{key} >= {}", least.0))).collect();
        let narrowing = if own.is_empty() { String::new() } else { format!(" with `{}`", own.join("` and `")) };
        let resource = Name::from(format!("{SELECTION_PREFIX}{class}{narrowing}"));
        if let Some(known) = self.selections.get(&resource) {
            return Ok(known.clone());
        }
        let expressions = texts(list(&written.selectors)).chain(texts(selectors)).map(Expression::compile);
        let least = capacity().map(|(key, least)| Ok((key.clone(), thousandths(&least.0)?)));
        let selection = Selection {
            resource: resource.clone(),
            expressions: expressions.collect::<Result<_, _>>()?,
            capacity: least.collect::<Result<_, String>>()?,
        };
        Ok(self.selections.entry(resource).or_insert(Arc::new(selection)).clone())
    }
}

fn texts(selectors: &[resource::DeviceSelector]) -> impl Iterator<Item = &str> {
    selectors.iter().filter_map(|selector| Some(selector.cel.as_ref()?.expression.as_str()))
}

impl Selection {
    pub(super) fn matches(&self, driver: &str, device: &Device) -> Result<bool, String> {
        for expression in &self.expressions {
            if !expression.holds(driver, device)? {
                return Ok(false);
            }
        }
        let has = |(key, least): (&String, _)| device.capacity.get(&qualified(driver, key)) >= Some(least);
        Ok(self.capacity.iter().all(has) && self.share_of(driver, device).is_some())
    }

    /// Empty for a device that is allocated whole. `None` if the device's policy refuses the request.
    pub(super) fn share_of(&self, driver: &str, device: &Device) -> Option<Share> {
        let consumed = |(key, all): (&Name, &i64)| {
            let requested = self.capacity.iter().find(|(asked, _)| qualified(driver, asked) == *key);
            let amount = match (requested, device.policies.get(key)) {
                (Some((_, amount)), Some(policy)) => policy.round_up(*amount)?,
                (Some((_, amount)), None) => *amount,
                (None, policy) => policy.and_then(|it| it.default).unwrap_or(*all),
            };
            (amount <= *all).then(|| (key.clone(), amount))
        };
        device.capacity.iter().filter(|_| device.allows_sharing).map(consumed).collect()
    }

    /// Whether the device can serve this selection twice.
    pub(super) fn can_share(&self, driver: &str, device: &Device) -> bool {
        let leaves_as_much = |share: Share| share.iter().all(|(key, amount)| *amount <= device.capacity[key] / 2);
        device.allows_sharing && self.share_of(driver, device).is_some_and(leaves_as_much)
    }

    pub(super) fn describe(&self) -> &str {
        self.resource.trim_start_matches(SELECTION_PREFIX)
    }
}

/// A name with no domain belongs to the driver's.
pub(super) fn qualified(driver: &str, key: &str) -> Name {
    if key.contains('/') { key.into() } else { format!("{driver}/{key}").into() }
}

impl Demand {
    /// Adds those requests of the claim that are of this demand's sort. Admin access takes no device from other pods,
    /// and neither does a claim that `is_held` by another pod.
    pub(super) fn add(
        &mut self,
        claim: &resource::DeviceClaim,
        is_held: bool,
        classes: &mut Classes,
    ) -> Result<(), String> {
        let is_admin =
            |it: &resource::DeviceRequest| it.exactly.as_ref().is_some_and(|it| it.admin_access == Some(true));
        let requests: Vec<_> =
            list(&claim.requests).iter().filter(|it| (is_held || is_admin(it)) == self.is_access).collect();
        let (first, constraints) =
            (self.constraints.len(), if requests.is_empty() { &[] } else { list(&claim.constraints) });
        self.constraints.extend(constraints.iter().map(|it| Constraint {
            attribute: it.match_attribute.as_deref().or(it.distinct_attribute.as_deref()).unwrap_or_default().into(),
            is_distinct: it.match_attribute.is_none(),
        }));
        for request in requests {
            let exactly = request.exactly.clone().map(|it| resource::DeviceSubRequest {
                allocation_mode: it.allocation_mode,
                capacity: it.capacity,
                count: it.count,
                device_class_name: it.device_class_name,
                selectors: it.selectors,
                ..Default::default()
            });
            let alternative = |it: &resource::DeviceSubRequest| -> Result<Alternative, String> {
                let names = [request.name.clone(), format!("{}/{}", request.name, it.name)];
                let applies = |index: &usize| {
                    let listed = list(&constraints[index - first].requests);
                    listed.is_empty() || names.iter().any(|name| listed.contains(name))
                };
                let count = match (it.allocation_mode.as_deref(), it.count.unwrap_or(1)) {
                    (Some("All"), _) => None,
                    (None | Some("ExactCount"), count @ 1..=MOST_DEVICES) => Some(count as usize),
                    (None | Some("ExactCount"), _) => return Err(format!("a count must be from 1 to {MOST_DEVICES}")),
                    (Some(other), _) => return Err(format!("allocationMode {other:?} is not one of ExactCount, All")),
                };
                let selection = classes.select(&it.device_class_name, list(&it.selectors), it.capacity.as_ref())?;
                Ok(Alternative {
                    selection,
                    count,
                    constraints: (first..first + constraints.len()).filter(applies).collect(),
                })
            };
            let alternatives = exactly.iter().chain(list(&request.first_available)).map(alternative);
            let alternatives: Vec<_> = alternatives.collect::<Result<_, _>>()?;
            if alternatives.is_empty() {
                return Err(format!("request {} has neither exactly nor firstAvailable", request.name));
            }
            self.requests.push(alternatives);
        }
        Ok(())
    }

    pub(super) fn add_count(&mut self, selection: Arc<Selection>, count: usize) {
        self.requests.push(vec![Alternative { selection, count: Some(count), constraints: Vec::new() }]);
    }

    /// Whether each request is a number of any devices that match, as a request for an extended resource is.
    pub(super) fn is_counts(&self) -> bool {
        let is_count =
            |it: &Vec<Alternative>| matches!(&it[..], [only] if only.count.is_some() && only.constraints.is_empty());
        self.requests.iter().all(|it| is_count(it) && !self.is_access && !self.is_shared)
    }

    pub(super) fn digest(&self) -> u32 {
        use std::hash::BuildHasher;
        let key = |it: &Alternative| (it.selection.resource.clone(), it.count, it.constraints.clone());
        let requests: Vec<Vec<_>> = self.requests.iter().map(|it| it.iter().map(key).collect()).collect();
        rustc_hash::FxBuildHasher.hash_one((requests, &self.constraints, self.is_access)) as u32
    }
}
