//! Karpenter's counts of launches and terminations that EC2 refused.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::Ec2;

type Counters = Family<Vec<(&'static str, String)>, Counter>;

#[derive(Debug, Default)]
pub(crate) struct Failures {
    launches: Counters,
    terminations: Counters,
}

impl Failures {
    pub(crate) fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("karpenter_cloudprovider_instance");
        registry.register("launch_failures", "Errors in the replies of CreateFleet", self.launches.clone());
        registry.register("termination_failures", "Failed calls of TerminateInstances", self.terminations.clone());
    }
}

impl<A> Ec2<A> {
    pub(crate) fn count_failed_launch(&self, zone: &str, capacity_type: &str, code: &str) {
        let mut labels = self.zone_labels(zone);
        labels.extend([("capacity_type", capacity_type.into()), ("reason", code.into())]);
        self.failures.launches.get_or_create(&labels).inc();
    }

    pub(crate) fn count_failed_termination(&self, zone: &str) {
        self.failures.terminations.get_or_create(&self.zone_labels(zone)).inc();
    }

    fn zone_labels(&self, zone: &str) -> Vec<(&'static str, String)> {
        vec![("zone", zone.into()), ("zone_id", self.zones.lock().id_of(zone).unwrap_or_default().into())]
    }
}
