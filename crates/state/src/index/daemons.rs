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
        let pod = admission::daemon_pod(id, template, &self.runtime_classes);
        let mut in_template = Faults::default();
        let Pod { labels, needs, .. } = convert::pod(&pod, &mut self.shared, &mut in_template);
        faults.0 = in_template.0.map(|problem| problem.within("spec.template"));
        put(&mut self.cluster.daemon_sets, id.clone(), Daemon { id: id.clone(), labels, needs })
    }

    pub(super) fn refresh_daemons(&mut self) {
        for id in self.daemon_templates.keys().cloned().collect::<Vec<_>>() {
            if self.refresh_daemon(&id, &mut Faults::default()) {
                self.report(&ObjectRef { kind: Kind::DaemonSet, id });
            }
        }
    }
}
