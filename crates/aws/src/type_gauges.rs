//! Karpenter's gauges of instance types. There are thousands of series, so a scrape reads them from the catalogs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use dovetail_api::ec2::LABELS;
use dovetail_aws_catalog::keys;
use dovetail_model::{Catalog, LabelSource, OfferingKey};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::guarded::Guarded;

const MEBIBYTE: f64 = 1024.0 * 1024.0;

/// The catalog of each class, by name.
#[derive(Debug, Clone, Default)]
pub(crate) struct TypeGauges(Arc<Guarded<BTreeMap<String, Arc<Catalog>>>>);

impl TypeGauges {
    pub(crate) fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("karpenter_cloudprovider_instance_type");
        registry.register_collector(Box::new(self.clone()));
    }

    pub(crate) fn show(&self, class: &str, catalog: Arc<Catalog>) {
        self.0.lock().insert(class.into(), catalog);
    }

    pub(crate) fn forget(&self, class: &str) {
        self.0.lock().remove(class);
    }
}

impl Collector for TypeGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let catalogs: Vec<_> = self.0.lock().values().cloned().collect();
        let mut types = BTreeMap::new();
        let mut offerings = BTreeMap::new();
        for each in catalogs.iter().flat_map(|catalog| catalog.types()) {
            types.insert(each.name.as_str(), &each.labels);
            for offering in each.offerings.iter().filter(|offering| LABELS.is_on_sale_to(&offering.labels, [])) {
                let key = OfferingKey::new(&each.name, &offering.labels);
                offerings.entry(key).or_insert((false, offering.price)).0 |= offering.available;
            }
        }

        let sizes = |key: &'static str, unit: f64| {
            types.iter().filter_map(move |(name, labels)| {
                Some(([("instance_type", *name)], labels.label(key)?.parse::<f64>().ok()? * unit))
            })
        };
        gauge(&mut encoder, "cpu_cores", "vCPUs of an instance type", sizes(keys::CPU, 1.0))?;
        gauge(&mut encoder, "memory_bytes", "Advertised memory of an instance type", sizes(keys::MEMORY, MEBIBYTE))?;

        let available = offerings.iter().map(|(key, (available, _))| (labels_of(key), f64::from(*available)));
        gauge(&mut encoder, "offering_available", "1 if some class can buy the offering", available)?;
        let prices = offerings.iter().map(|(key, (_, price))| (labels_of(key), price.per_hour()));
        gauge(&mut encoder, "offering_price_estimate", "The offering's price, in dollars an hour", prices)
    }
}

fn labels_of(key: &OfferingKey) -> [(&'static str, &str); 3] {
    [("instance_type", &key.instance_type), ("capacity_type", &key.capacity_type), ("zone", &key.zone)]
}

fn gauge(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    mut series: impl Iterator<Item = (impl EncodeLabelSet, f64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
}
