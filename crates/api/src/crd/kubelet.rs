//! The kubelet settings of an EC2NodeClass.

use super::common::{cel_list, quantity_regex, quantity_string};
use super::schema::{Schema, boolean, int32, list, map, matching, object, string};

const SIGNALS: [&str; 6] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
];

pub(super) fn kubelet() -> Schema {
    let threshold = format!(r"^(([0-9]{{1,2}}(\.[0-9]{{1,2}})?|100(\.00?)?)%|{})?$", quantity_regex());
    let thresholds = keys_among(&SIGNALS, matching(threshold, "a percentage or a quantity, such as 5% or 500Mi"));
    let reserved = keys_among(&["cpu", "memory", "ephemeral-storage", "pid"], quantity_string())
        .rule("!self.exists(name, self[name].startsWith('-'))", "a reserved amount cannot be negative");
    let percent = int32().min(0).max(100);
    let covers = |keys: &str, other: &str| {
        format!("!has(self.{keys}) || self.{keys}.all(signal, has(self.{other}) && signal in self.{other})")
    };
    object()
        .optional("clusterDNS", "The addresses of the cluster's DNS servers.", list(string()))
        .optional("cpuCFSQuota", "Whether CPU limits are enforced.", boolean())
        .optional("maxPods", "The most pods on a node.", int32().min(0))
        .optional("podsPerCore", "The most pods for each CPU of a node.", int32().min(0))
        .optional("kubeReserved", "Resources kept for Kubernetes' own daemons.", reserved.clone())
        .optional("systemReserved", "Resources kept for the operating system.", reserved)
        .optional("evictionHard", "Thresholds, by signal, at which pods are evicted at once.", thresholds.clone())
        .optional("evictionSoft", "Thresholds, by signal, at which pods are evicted after a grace period.", thresholds)
        .optional("evictionSoftGracePeriod", "The grace period of each soft threshold.", keys_among(&SIGNALS, string()))
        .optional("evictionMaxPodGracePeriod", "The most seconds that a pod gets to stop in a soft eviction.", int32())
        .optional("imageGCHighThresholdPercent", "The disk use at which unused images are removed.", percent.clone())
        .optional("imageGCLowThresholdPercent", "The disk use at which their removal stops.", percent)
        .rule(
            "!has(self.imageGCLowThresholdPercent) || !has(self.imageGCHighThresholdPercent) || \
             self.imageGCLowThresholdPercent < self.imageGCHighThresholdPercent",
            "imageGCLowThresholdPercent has to be below imageGCHighThresholdPercent",
        )
        .rule(
            covers("evictionSoft", "evictionSoftGracePeriod"),
            "each signal in evictionSoft needs an entry in evictionSoftGracePeriod",
        )
        .rule(
            covers("evictionSoftGracePeriod", "evictionSoft"),
            "each signal in evictionSoftGracePeriod needs an entry in evictionSoft",
        )
}

fn keys_among(keys: &[&str], values: Schema) -> Schema {
    map(values).rule(
        format!("self.all(key, key in {})", cel_list(keys)),
        format!("the only keys allowed are {}", keys.join(", ")),
    )
}
