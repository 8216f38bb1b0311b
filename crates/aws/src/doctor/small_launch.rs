//! The requests for the cheapest small node that a pool allows. Dry runs and the trial send the same ones.

use dovetail_model::{Claim, Effect, Pool, PoolRequirement, Price, Requirement, Resources, Taint, keys};

use crate::api::{Aws, FleetRequest, TemplateRequest};
use crate::fault::Fault;
use crate::launch::{Order, on_sale};
use crate::{Class, Ec2, tags};

/// The key of the tag, the label and the taint that mark what a trial makes. The value is the trial's name.
pub const TRIAL_KEY: &str = "dovetail.dev/doctor";

pub(super) const NO_TYPES: &str = "NoInstanceTypes";

/// Enough to get past one type that is out of stock.
const MOST_TYPES: usize = 3;

#[derive(Debug)]
pub(super) struct SmallLaunch {
    pub templates: Vec<TemplateRequest>,
    pub fleet: FleetRequest,
    pub highest_price: Price,
}

/// All that the pool asks of a node's labels.
pub(super) fn requirements_of(pool: &Pool) -> impl Iterator<Item = PoolRequirement> {
    let labels = pool.template.labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
    pool.template.requirements.iter().cloned().chain(labels.map(plain))
}

fn plain(requirement: Requirement) -> PoolRequirement {
    PoolRequirement { requirement, min_values: None }
}

/// A claim that exists only in memory. Its node has no label of a pool or class, so no controller counts it.
fn claim_for(pool: &Pool, name: &str) -> Claim {
    let mut claim = Claim::default();
    claim.meta.name = name.into();
    claim.meta.labels.insert(TRIAL_KEY.into(), name.into());
    claim.spec.taints = vec![Taint::new(TRIAL_KEY, name, Effect::NoSchedule)];
    // A spot instance could be taken away during the trial, and a reservation is meant for something else.
    let kept = requirements_of(pool).filter(|each| !crate::class::is_of_market(&each.requirement));
    claim.spec.requirements = kept.chain([plain(Requirement::equals(keys::CAPACITY_TYPE, keys::ON_DEMAND))]).collect();
    // Room for the DaemonSets that tolerate every taint, such as the CNI's.
    let requests = &mut claim.spec.requests;
    (requests.cpu, requests.memory, requests.pods) = (500, 1 << 30, 10);
    claim
}

impl<A: Aws> Ec2<A> {
    pub(super) fn small_launch(&self, class: &Class, pool: &Pool, name: &str) -> Result<SmallLaunch, Fault> {
        let (catalog, mut claim) = (self.catalog_of(class), claim_for(pool, name));
        let mut choices = on_sale(&catalog, &claim);
        if choices.is_empty() {
            claim.spec.requests = Resources::default();
            choices = on_sale(&catalog, &claim);
        }
        let cheapest = choices.first().map_or(0.0, |choice| choice.offering.price.per_hour());
        choices.retain(|choice| choice.offering.price.per_hour() <= 2.0 * cheapest);
        choices.truncate(MOST_TYPES);
        let in_zone = class.subnets.list.iter().filter(|it| choices.first().is_some_and(|best| best.zone() == it.zone));
        let (Some(dearest), Some(subnet)) = (choices.last(), in_zone.max_by_key(|subnet| subnet.free_addresses)) else {
            let message = "no type that the pool allows is on sale on demand in a zone with free addresses".into();
            return Err(Fault::Refused { reason: NO_TYPES, message });
        };
        let types = &self.region.inventory().types;
        let order = Order { class, claim: &claim, catalog: &catalog, types, settings: &self.settings };
        let (mut templates, mut fleet) = order.requests(&choices, subnet)?;
        let of_templates = templates.iter_mut().flat_map(|it| [&mut it.tags, &mut it.data.interface_tags]);
        for tags in of_templates.chain([&mut fleet.tags]) {
            tags.insert(tags::POOL.into(), pool.meta.name.to_string());
        }
        Ok(SmallLaunch { templates, fleet, highest_price: dearest.offering.price })
    }
}
