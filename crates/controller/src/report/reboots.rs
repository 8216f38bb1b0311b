//! The metrics of reboots, from the changes of a claim's condition `Rebooting`.

use std::collections::BTreeMap;

use dovetail_model::conditions::{REBOOT_ISSUED, REBOOT_SUCCEEDED, REBOOTING};
use dovetail_model::{Claim, Name, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::conditions::seconds_since;
use super::series::{Series, counters, family};

pub(super) struct Reboots {
    results: Series<Counter>,
    durations: Series<Histogram>,
    recoveries: Series<Histogram>,
    /// By claim, when the cloud accepted the call.
    issued: BTreeMap<Name, Timestamp>,
}

impl Reboots {
    pub(super) fn new(r: &mut Registry) -> Self {
        let buckets = || Histogram::new(exponential_buckets(15.0, 2.0, 8));
        Self {
            results: counters(r, "karpenter_nodes_reboots", "Reboots that have ended, by result"),
            durations: Series::new(family(r, "karpenter_nodes_reboot_duration_seconds", "Time of a reboot", buckets)),
            recoveries: Series::new(family(
                r,
                "karpenter_nodes_reboot_recovery_duration_seconds",
                "Time until a rebooted node is Ready",
                buckets,
            )),
            issued: BTreeMap::new(),
        }
    }

    pub(super) fn see(&mut self, name: &Name, previous: Option<&Claim>, current: Option<&Claim>, now: Timestamp) {
        let [before, after] = [previous, current].map(|claim| claim?.status.conditions.get(REBOOTING));
        if after.is_some_and(|it| it.reason == REBOOT_ISSUED) {
            self.issued.entry(name.clone()).or_insert(now);
            return;
        }
        let issued = self.issued.remove(name);
        let Some((before, after)) =
            before.zip(after).filter(|(a, b)| a.status == Some(true) && b.status == Some(false))
        else {
            return;
        };
        let result = match (before.reason.as_str(), after.reason.as_str()) {
            (_, REBOOT_SUCCEEDED) => "succeeded",
            (REBOOT_ISSUED, _) => "recovery_timeout",
            _ => "provider_error",
        };
        self.results.with(&[("result", result)]).inc();
        self.durations.with(&[("result", result)]).observe(seconds_since(before.since, now));
        if let Some(issued) = issued.filter(|_| after.reason == REBOOT_SUCCEEDED) {
            self.recoveries.with(&[]).observe(seconds_since(issued, now));
        }
    }
}
