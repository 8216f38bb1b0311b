//! Keeps pods, nodes and catalogs in step with the objects of Dynamic Resource Allocation.

use std::collections::BTreeMap;
use std::mem;

use dovetail_model::device::ClaimSource;
use dovetail_model::{Change, Claim, Daemon, Kind, ObjectRef, Pod};

use super::{Index, put};

impl Index {
    pub(super) fn resolve_devices(&mut self, pod: &mut Pod) {
        if self.devices.concern(pod) {
            let (labels, needs) = self.devices.resolve(&self.cluster, pod);
            (pod.labels, pod.needs) = (self.shared.share_labels(labels), self.shared.share_needs(needs));
        }
    }

    /// The daemon, with the requests that stand for its claims. A new node must keep those devices for it.
    pub(super) fn with_devices(&mut self, daemon: Daemon) -> Daemon {
        if daemon.needs.devices.is_none() {
            return daemon;
        }
        let pod = Pod { id: daemon.id.clone(), needs: daemon.needs.clone(), ..Pod::default() };
        let (_, mut needs) = self.devices.resolve(&self.cluster, &pod);
        // It runs on the node whatever other pods claim.
        needs.affinity.retain(|term| !term.is_for_devices());
        needs.anti_affinity.retain(|term| !term.is_for_devices());
        Daemon { needs: self.shared.share_needs(needs), ..daemon }
    }

    fn refresh_daemons_with_devices(&mut self) {
        let claiming = self.cluster.daemon_sets.values().filter(|daemon| daemon.needs.devices.is_some());
        for daemon in claiming.cloned().collect::<Vec<_>>() {
            let (id, daemon) = (daemon.id.clone(), self.with_devices(daemon));
            if put(&mut self.cluster.daemon_sets, id.clone(), daemon) {
                self.report(&ObjectRef { kind: Kind::DaemonSet, id });
            }
        }
    }

    /// Call it for a pod that comes, changes or goes.
    pub(super) fn note_device_use(&mut self, pod: &Pod) {
        pod.node.iter().for_each(|node| self.devices.touch(node));
        let shared = pod.needs.resource_claims().iter().filter_map(ClaimSource::shared);
        self.devices.pending.users_of.extend(shared.cloned());
    }

    pub(super) fn refresh_devices(&mut self) {
        self.devices.observe_nodes(&self.cluster);
        let have_devices_changed = mem::take(&mut self.devices.pending.everything);
        let everything = have_devices_changed || (self.catalogs.is_stale() && self.devices.is_in_use());
        let mut claims = mem::take(&mut self.devices.pending.users_of);
        let served_before = self.devices.serves_extended_resources();
        if everything {
            self.devices.start_over(&self.cluster, |pool| self.catalogs.of_class(&pool.template.class));
            claims.extend(self.cluster.used_resource_claims().cloned());
        }
        // No index lists the pods that ask for an extended resource.
        let is_any_pod = have_devices_changed && (served_before || self.devices.serves_extended_resources());
        let others = self.cluster.pods().values().take_while(|_| is_any_pod).filter(|pod| self.devices.concern(pod));
        let users = claims.iter().flat_map(|claim| self.cluster.resource_claim_users(claim)).chain(others);
        for pod in users.map(|pod| (&pod.id, pod.clone())).collect::<BTreeMap<_, _>>().into_values().collect::<Vec<_>>()
        {
            let mut pod = Pod::clone(&pod);
            self.resolve_devices(&mut pod);
            pod.node.iter().for_each(|node| self.devices.touch(node));
            self.put_pod(pod);
        }
        if everything || !claims.is_empty() {
            self.refresh_placeholders_with_devices(is_any_pod);
            self.refresh_daemons_with_devices();
        }
        let mut nodes = mem::take(&mut self.devices.pending.nodes);
        if mem::take(&mut self.devices.pending.all_rooms) || everything {
            self.catalogs.set_device_rooms(self.devices.type_rooms());
            nodes.extend(self.devices.nodes().cloned());
            let changed = |claim: &Claim| {
                let device_room = self.devices.room_of_claim(claim);
                (device_room != claim.device_room).then(|| Claim { device_room, ..claim.clone() })
            };
            let claims: Vec<_> = self.cluster.claims().values().filter_map(changed).collect();
            claims.into_iter().for_each(|claim| self.put_claim(claim));
        }
        for name in nodes {
            let Some(mut node) = self.cluster.nodes().get(&name).cloned() else { continue };
            self.devices.fill_in(&self.cluster, &mut node);
            self.put_node(node);
        }
        self.merge_changes();
    }

    /// One update can change an object twice, and a change is from the object's state before the update.
    fn merge_changes(&mut self) {
        if self.devices.is_in_use() && self.changes.len() > 1 {
            let mut seen = std::collections::BTreeSet::new();
            self.changes.retain(|change| match change {
                Change::Pod { id, .. } => seen.insert((Kind::Pod, id.namespace.clone(), id.name.clone())),
                Change::Node { name, .. } => seen.insert((Kind::Node, Default::default(), name.clone())),
                Change::Claim { name, .. } => seen.insert((Kind::NodeClaim, Default::default(), name.clone())),
                _ => true,
            });
        }
    }
}
