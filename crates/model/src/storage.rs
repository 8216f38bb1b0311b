//! Persistent volumes, as far as they decide where a pod can run.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Cluster, Name, NodeFilter, ObjectId, Pod, SharedMap};

#[derive(Debug, Clone, Default)]
pub struct Storage {
    pub claims: SharedMap<ObjectId, VolumeClaim>,
    pub volumes: SharedMap<Name, Volume>,
    pub classes: BTreeMap<Name, StorageClass>,
    /// From CSINodes: by node, how many volumes each driver can attach. A driver with no limit is absent.
    pub attach_limits: SharedMap<Name, BTreeMap<Name, u32>>,
    pub attachments: SharedMap<Name, VolumeAttachment>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VolumeClaim {
    pub volume: Option<Name>,
    pub class: Option<Name>,
    /// The node that kube-scheduler chose while the volume is being made.
    pub selected_node: Option<Name>,
    pub deleting: bool,
    pub lost: bool,
    /// Whether a second pod, on another node, cannot use the claim. It has neither of the modes `ReadWriteMany` and
    /// `ReadOnlyMany`, and is not the ephemeral volume of a pod.
    pub is_exclusive: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Volume {
    /// The volume's node affinity, combined with its zone and region labels.
    pub nodes: NodeFilter,
    /// The CSI driver. For an in-tree plugin, this is the driver that it has migrated to.
    pub driver: Option<Name>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StorageClass {
    /// The provisioner. `None` for a class whose volumes are made by hand.
    pub driver: Option<Name>,
    pub waits_for_consumer: bool,
    /// The class's `allowedTopologies`.
    pub nodes: NodeFilter,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub node: Name,
    pub volume: Option<Name>,
}

/// What a pod's volumes ask of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VolumeNeeds<'a> {
    /// The node must match each one.
    pub filters: Vec<&'a NodeFilter>,
    pub attachments: Vec<Attachment<'a>>,
}

/// A volume that counts against its driver's attach limit, once on a node however many pods use it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attachment<'a> {
    pub driver: &'a Name,
    pub claim: &'a ObjectId,
}

/// Why a pod cannot run on any node until one of its PersistentVolumeClaims changes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum VolumeProblem {
    #[error("its PersistentVolumeClaim {0} does not exist")]
    MissingClaim(Name),
    #[error("its PersistentVolumeClaim {0} is being deleted")]
    DeletingClaim(Name),
    #[error("its PersistentVolumeClaim {0} has lost its volume")]
    MissingVolume(Name),
    #[error("its PersistentVolumeClaim {0} is unbound, and has no StorageClass that waits for a consumer")]
    Unbound(Name),
    #[error("its PersistentVolumeClaim {0} is unbound, and its StorageClass makes no volumes")]
    NoProvisioner(Name),
    #[error("the volume for its PersistentVolumeClaim {0} is being made for node {1}")]
    Provisioning(Name, Name),
}

impl Storage {
    pub fn needs_of(&self, pod: &Pod) -> Result<VolumeNeeds<'_>, VolumeProblem> {
        let filters = pod.volume_claims.iter().map(|name| self.filter(pod, name)).collect::<Result<_, _>>()?;
        Ok(VolumeNeeds { filters, attachments: self.attachments_of(pod).collect() })
    }

    /// The volumes that the pod attaches. Unlike [`Self::needs_of`], this does not fail for a claim with a problem,
    /// since a running pod keeps what it has attached.
    pub fn attachments_of<'a>(&'a self, pod: &Pod) -> impl Iterator<Item = Attachment<'a>> {
        pod.volume_claims.iter().filter_map(|name| {
            let (id, claim) = self.claims.get_key_value(&ObjectId::new(pod.id.namespace.clone(), name.clone()))?;
            let driver = match claim.volume.as_ref().and_then(|volume| self.volumes.get(volume)) {
                Some(volume) => &volume.driver,
                None => &self.classes.get(claim.class.as_ref()?)?.driver,
            };
            Some(Attachment { driver: driver.as_ref()?, claim: id })
        })
    }

    fn filter(&self, pod: &Pod, name: &Name) -> Result<&NodeFilter, VolumeProblem> {
        let id = ObjectId::new(pod.id.namespace.clone(), name.clone());
        let claim = self.claims.get(&id).ok_or_else(|| VolumeProblem::MissingClaim(name.clone()))?;
        if claim.deleting {
            return Err(VolumeProblem::DeletingClaim(name.clone()));
        }
        if let Some(volume) = &claim.volume {
            let volume = self.volumes.get(volume).filter(|_| !claim.lost);
            return volume.map(|volume| &volume.nodes).ok_or_else(|| VolumeProblem::MissingVolume(name.clone()));
        }
        let class = claim.class.as_ref().and_then(|class| self.classes.get(class));
        match (class.filter(|class| class.waits_for_consumer), &claim.selected_node) {
            (None, _) => Err(VolumeProblem::Unbound(name.clone())),
            (Some(class), _) if class.driver.is_none() => Err(VolumeProblem::NoProvisioner(name.clone())),
            (Some(_), Some(node)) => Err(VolumeProblem::Provisioning(name.clone(), node.clone())),
            (Some(class), None) => Ok(&class.nodes),
        }
    }
}

impl Cluster {
    /// The number of attached volumes that no pod on the node uses, by node and driver. They count against the attach
    /// limit.
    pub fn idle_attachments(&self) -> BTreeMap<(&Name, &Name), usize> {
        let storage = &self.storage;
        let mut attached: BTreeMap<&Name, BTreeSet<&Name>> = BTreeMap::new();
        for VolumeAttachment { node, volume } in storage.attachments.values() {
            attached.entry(node).or_default().extend(volume);
        }
        let mut idle = BTreeMap::new();
        for (node, mut volumes) in attached {
            let in_use = self.pods_on(node).flat_map(|pod| storage.attachments_of(pod));
            for volume in in_use.filter_map(|each| storage.claims.get(each.claim)?.volume.as_ref()) {
                volumes.remove(volume);
            }
            for driver in volumes.into_iter().filter_map(|volume| storage.volumes.get(volume)?.driver.as_ref()) {
                *idle.entry((node, driver)).or_default() += 1;
            }
        }
        idle
    }
}
