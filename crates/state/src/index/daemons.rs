//! DaemonSets, as the pods that they make.

use dovetail_model::{Daemon, Kind, ObjectId, ObjectRef, Pod};

use super::{Index, put};
use crate::problem::Faults;
use crate::{admission, convert};

impl Index {
    pub(super) fn refresh_daemon(&mut self, id: &ObjectId, faults: &mut Faults) -> bool {
        let Some(template) = self.daemon_templates.get(id) else {
            return false;
        };
        let mut pod = admission::daemon_pod(id, template, &self.runtime_classes);
        let spec = pod.spec.get_or_insert_default();
        self.pod_defaults.apply(spec, &id.namespace);
        // A class that is not known may be the highest, and a plan must not count on preempting its pods.
        let names_class = spec.priority_class_name.as_ref().is_some_and(|name| !name.is_empty());
        let priority = spec.priority.unwrap_or(if names_class { i32::MAX } else { 0 });
        let mut in_template = Faults::default();
        let Pod { labels, needs, .. } = convert::pod(&pod, &mut self.shared, &mut in_template);
        faults.0 = in_template.0.map(|problem| problem.within("spec.template"));
        let daemon = self.with_devices(Daemon { id: id.clone(), labels, needs, priority });
        let changed = put(&mut self.cluster.daemon_sets, id.clone(), daemon);
        // It may be a DRA driver.
        self.devices.pending.everything |= changed && self.devices.is_in_use();
        changed
    }

    pub(super) fn refresh_daemons(&mut self) {
        for id in self.daemon_templates.keys().cloned().collect::<Vec<_>>() {
            if self.refresh_daemon(&id, &mut Faults::default()) {
                self.report(&ObjectRef { kind: Kind::DaemonSet, id });
            }
        }
    }
}
