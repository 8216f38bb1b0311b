use std::collections::BTreeMap;

use dovetail_model::{MachineId, ObjectRef};

use crate::class::Classes;
use crate::disruption::{Empties, Mover};
use crate::drift::Bases;
use crate::garbage::Collector;
use crate::interruption::Receipts;
use crate::lifecycle::Memo;
use crate::provisioning::Provisioner;
use crate::replicas::Replicas;
use crate::status::{Pools, Verdicts};

/// Back-offs, timers, and what has been said already. Nothing here is needed to be safe after a crash:
/// moves are read back from their claims.
#[derive(Debug)]
pub(crate) struct Memory {
    pub(crate) provisioner: Provisioner,
    pub(crate) machines: BTreeMap<MachineId, Memo>,
    pub(crate) empties: Empties,
    pub(crate) mover: Mover,
    pub(crate) replicas: Replicas,
    pub(crate) pools: Pools,
    pub(crate) classes: Classes,
    pub(crate) bases: Bases,
    pub(crate) receipts: Receipts,
    pub(crate) verdicts: Verdicts,
    pub(crate) collector: Collector,
    /// The cluster's problems that have been reported.
    pub(crate) problems: BTreeMap<ObjectRef, String>,
}

impl Memory {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            provisioner: Provisioner::new(seed),
            machines: BTreeMap::new(),
            empties: Empties::default(),
            mover: Mover::default(),
            replicas: Replicas::default(),
            pools: Pools::default(),
            classes: Classes::default(),
            bases: Bases::default(),
            receipts: Receipts::default(),
            verdicts: Verdicts::default(),
            collector: Collector::default(),
            problems: BTreeMap::new(),
        }
    }
}
