//! Links Nodes to claims by provider ID. If several Nodes or claims have one ID, only the first is linked.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::machine::OwnedMachine;
use crate::provider_ids::ProviderIds;
use crate::{Claim, Machine, MachineId, Name, Node, Table};

#[derive(Debug, Clone, Default)]
pub(crate) struct Machines {
    pub(crate) nodes: Table<Node>,
    pub(crate) claims: Table<Claim>,
    pub(crate) node_ids: ProviderIds,
    pub(crate) claim_ids: ProviderIds,
    assumed_deleting: BTreeSet<MachineId>,
}

impl Machines {
    /// Inserts or replaces the Node, or with `None` removes it. Returns the previous Node.
    pub(crate) fn set_node(&mut self, name: &str, node: Option<Node>) -> Option<Node> {
        let old_id = self.nodes.get(name).and_then(|node| node.provider_id.clone());
        self.node_ids.remove(old_id.as_ref(), name);
        let new_id = node.as_ref().and_then(|node| node.provider_id.clone());
        let previous = match node {
            Some(node) => {
                self.node_ids.insert(new_id.as_ref(), &node.meta);
                self.nodes.insert(node.meta.name.clone(), node)
            }
            None => self.nodes.remove(name),
        };
        if new_id.is_none() {
            self.link_node(name);
        }
        self.relink(old_id, new_id);
        previous.map(Arc::unwrap_or_clone)
    }

    /// Like [`Self::set_node`], for a claim.
    pub(crate) fn set_claim(&mut self, name: &str, claim: Option<Claim>) -> Option<Claim> {
        let old_id = self.claims.get(name).and_then(|claim| claim.status.provider_id.clone());
        self.claim_ids.remove(old_id.as_ref(), name);
        let new_id = claim.as_ref().and_then(|claim| claim.status.provider_id.clone());
        let previous = match claim {
            Some(claim) => {
                self.claim_ids.insert(new_id.as_ref(), &claim.meta);
                self.claims.insert(claim.meta.name.clone(), claim)
            }
            None => self.claims.remove(name),
        };
        if new_id.is_none() {
            self.link_claim(name);
        }
        self.relink(old_id, new_id);
        previous.map(Arc::unwrap_or_clone)
    }

    /// Also works for a claim that has been removed, or has not been inserted yet.
    pub(crate) fn machine_of_claim<'a>(&'a self, claim: &'a Claim) -> Machine<'a> {
        let held =
            self.claims.machine(&claim.meta.name).filter(|it| it.claim.is_some_and(|it| std::ptr::eq(it, claim)));
        held.unwrap_or_else(|| Machine::new(Some(claim), self.node_of(claim).map(|node| &**node)))
    }

    pub(crate) fn machine_of_node<'a>(&'a self, node: &'a Node) -> Machine<'a> {
        let held = self.nodes.machine(&node.meta.name).filter(|it| it.node.is_some_and(|it| std::ptr::eq(it, node)));
        held.unwrap_or_else(|| Machine::new(self.claim_of(node).map(|claim| &**claim), Some(node)))
    }

    pub(crate) fn assume_deleting(&mut self, id: &MachineId) {
        self.assumed_deleting.insert(id.clone());
        let node = match id {
            MachineId::Claim(name) => {
                self.link_claim(name);
                self.claims.machine(name).and_then(|machine| machine.node_name().cloned())
            }
            MachineId::Node(name) => Some(name.clone()),
        };
        node.inspect(|name| self.link_node(name));
    }

    fn node_of(&self, claim: &Claim) -> Option<&Arc<Node>> {
        let id = claim.status.provider_id.as_ref().filter(|id| self.claim_ids.is_first(id, &claim.meta))?;
        self.nodes.shared(self.node_ids.holders(id).next()?)
    }

    fn claim_of(&self, node: &Node) -> Option<&Arc<Claim>> {
        let id = node.provider_id.as_ref().filter(|id| self.node_ids.is_first(id, &node.meta))?;
        self.claims.shared(self.claim_ids.holders(id).next()?)
    }

    fn relink(&mut self, old_id: Option<Name>, new_id: Option<Name>) {
        for id in new_id.iter().chain(old_id.iter().filter(|id| Some(*id) != new_id.as_ref())) {
            let [nodes, claims] =
                [&self.node_ids, &self.claim_ids].map(|it| it.holders(id).cloned().collect::<Vec<_>>());
            nodes.iter().for_each(|name| self.link_node(name));
            claims.iter().for_each(|name| self.link_claim(name));
        }
    }

    fn link_node(&mut self, name: &str) {
        if let Some(node) = self.nodes.shared(name) {
            self.nodes.link(name, OwnedMachine::new(self.claim_of(node), Some(node), &self.assumed_deleting));
        }
    }

    fn link_claim(&mut self, name: &str) {
        if let Some(claim) = self.claims.shared(name) {
            self.claims.link(name, OwnedMachine::new(Some(claim), self.node_of(claim), &self.assumed_deleting));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Meta, Timestamp};

    /// Every sequence of three edits to two Nodes and two claims, which compete for two instances.
    #[test]
    fn stored_links_match_links_computed_from_scratch() {
        let states =
            [None, Some((None, false)), Some((Some("a"), false)), Some((Some("a"), true)), Some((Some("b"), false))];
        for sequence in 0..20usize.pow(3) {
            let mut machines = Machines::default();
            for edit in [1, 20, 400].map(|place| sequence / place % 20) {
                let name = ["first", "second"][edit % 2];
                let state = states[edit / 4].map(|(id, is_deleting)| {
                    let deleting = is_deleting.then_some(Timestamp::UNIX_EPOCH);
                    (Meta { name: name.into(), deleting, ..Meta::default() }, id.map(Name::from))
                });
                if edit % 4 < 2 {
                    machines
                        .set_node(name, state.map(|(meta, provider_id)| Node { meta, provider_id, ..Node::default() }));
                } else {
                    let claim = |(meta, provider_id)| {
                        let status = crate::ClaimStatus { provider_id, ..Default::default() };
                        Claim { meta, status, ..Claim::default() }
                    };
                    machines.set_claim(name, state.map(claim));
                }
            }
            // A copy is not the stored object, so its machine is computed from scratch.
            let same = |kept: Machine<'_>, fresh: Machine<'_>| {
                assert_eq!((kept.claim, kept.node, kept.is_deleting()), (fresh.claim, fresh.node, fresh.is_deleting()));
            };
            for (kept, node) in machines.nodes.machines().zip(machines.nodes.values()) {
                same(kept, machines.machine_of_node(&node.clone()));
            }
            for (kept, claim) in machines.claims.machines().zip(machines.claims.values()) {
                same(kept, machines.machine_of_claim(&claim.clone()));
            }
        }
    }
}
