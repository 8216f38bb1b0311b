//! CapacityBuffers, and what tests ask about them.

use dovetail_model::*;

use super::World;

impl World {
    /// Creates or edits a buffer.
    pub(crate) fn buffer(&mut self, name: &str, replicas: u32, Pod { labels, needs, .. }: Pod) {
        let id = ObjectId::new("default", name);
        let demand = Ok(BufferDemand { labels, needs, replicas, template: None });
        let (meta, status) = match self.cluster.buffers.remove(&id) {
            Some(Buffer { meta, status, .. }) => (Meta { generation: meta.generation + 1, ..meta }, status),
            None => (self.meta(name), BufferStatus::default()),
        };
        self.put_buffer(Buffer { id, meta, strategy: "active".into(), demand, status });
    }

    pub(crate) fn put_buffer(&mut self, mut buffer: Buffer) {
        buffer.meta.version = self.next_name("v");
        self.unseen.insert(ObjectRef { kind: Kind::CapacityBuffer, id: buffer.id.clone() });
        self.cluster.buffers.insert(buffer.id.clone(), buffer);
    }

    pub(crate) fn delete_buffer(&mut self, name: &str) {
        let id = ObjectId::new("default", name);
        self.cluster.buffers.remove(&id);
        self.unseen.insert(ObjectRef { kind: Kind::CapacityBuffer, id });
    }

    pub(crate) fn provisioning(&self, buffer: &str) -> Option<&Condition> {
        self.cluster.buffers[&ObjectId::new("default", buffer)].status.conditions.get("Provisioning")
    }

    pub(crate) fn buffers_are_full(&self) -> bool {
        self.cluster.buffers.values().all(|buffer| buffer.status.conditions.is_true("Provisioning"))
    }

    /// How many more pods of this size kube-scheduler could bind now.
    pub(crate) fn room_for_more(&self, millicpus: i64) -> i64 {
        let open = self
            .cluster
            .nodes()
            .values()
            .filter(|node| node.taints.iter().all(|it| it.effect == Effect::PreferNoSchedule));
        let used = |node: &Node| self.cluster.requests_on(&node.meta.name).map_or(0, |requests| requests.cpu);
        open.map(|node| (node.allocatable.cpu - used(node)) / millicpus).sum()
    }
}
