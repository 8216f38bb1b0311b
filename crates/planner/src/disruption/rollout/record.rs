//! A rollout as its pool records it.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hasher;

use dovetail_model::{Cluster, Name, Pod, Pool, Timestamp, keys};
use fnv::FnvHasher;
use serde::{Deserialize, Serialize};

use crate::disruption::EffectivePolicy;
use crate::drift;

/// Keeps the annotation small. Further workloads of a wave are not watched.
const MOST_WATCHED: usize = 1000;

/// The replacement of a pool's drifted nodes, for one revision of what it launches.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    revision: u32,
    pub phase: Phase,
    /// How many have begun.
    pub wave: u32,
    /// How many nodes with pods the next wave may take. 0 stands for the canary.
    pub(super) size: usize,
    /// A moved pod has been Ready on a node of this revision for the bake time.
    #[serde(rename = "proven")]
    pub is_proven: bool,
    /// How many nodes had drifted when the first wave began, and when the last did.
    pub total: usize,
    pub(super) left: usize,
    /// Of the last wave.
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    /// New nodes that have failed to join since a wave last passed.
    pub(super) failures: u32,
    /// Hashes of the controllers whose pods were all Ready on the sources of the last wave.
    pub(super) watched: BTreeSet<u32>,
    /// What [`keys::RESUME_ROLLOUT`] said when it halted.
    pub(super) resumed: Option<Name>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// For the next wave.
    #[default]
    Ready,
    Moving,
    Baking,
    Halted(Halt),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Halt {
    pub reason: HaltReason,
    pub evidence: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HaltReason {
    NodesFailedToJoin,
    PodsNotReady,
    /// Going on would replace nodes without end.
    NewNodesDrifted,
}

impl Rollout {
    /// The one under way for the pool's current revision, if there is one.
    pub fn of(cluster: &Cluster, pool: &Pool) -> Option<Self> {
        Self::recorded(pool).filter(|rollout| rollout.successor(cluster, pool).is_none())
    }

    pub fn or_new(cluster: &Cluster, pool: &Pool) -> Self {
        match Self::recorded(pool) {
            Some(rollout) => rollout.successor(cluster, pool).unwrap_or(rollout),
            None => Self { revision: revision(cluster, pool), ..Self::default() },
        }
    }

    /// This one, for the same pool under other names. The evidence of a halt holds the old ones, and is left out.
    pub fn renamed(mut self, cluster: &Cluster, pool: &Pool) -> Self {
        if let Phase::Halted(halt) = &mut self.phase {
            halt.evidence.clear();
        }
        let resumed = pool.meta.annotations.get(keys::RESUME_ROLLOUT).cloned();
        Self { revision: revision(cluster, pool), resumed, ..self }
    }

    /// A record that cannot be read is none, so the rollout starts again from its canary.
    pub(super) fn recorded(pool: &Pool) -> Option<Self> {
        serde_json::from_str(pool.meta.annotations.get(keys::ROLLOUT)?).ok()
    }

    pub(super) fn annotation(&self) -> Option<Name> {
        serde_json::to_string(self).ok().map(Name::from)
    }

    /// The fresh rollout that takes this one's place, after an edit or when the user resumes it.
    pub(super) fn successor(&self, cluster: &Cluster, pool: &Pool) -> Option<Self> {
        // A class that is missing for a moment is no edit.
        let is_whole = pool.problem.is_none() && cluster.classes.contains_key(&pool.template.class);
        let revision = if is_whole { revision(cluster, pool) } else { self.revision };
        if revision != self.revision {
            // The pods that the last revision may have broken are the first test of this one.
            return Some(Self { revision, watched: self.watched.clone(), ..Self::default() });
        }
        let asked = pool.meta.annotations.get(keys::RESUME_ROLLOUT);
        (self.halt().is_some() && asked.is_some() && asked != self.resumed.as_ref())
            .then(|| Self { revision, ..Self::default() })
    }

    pub fn halt(&self) -> Option<&Halt> {
        if let Phase::Halted(halt) = &self.phase { Some(halt) } else { None }
    }

    /// Nothing shows yet that the pool's new nodes work.
    pub(crate) fn is_on_trial(&self) -> bool {
        !self.is_proven && matches!(self.phase, Phase::Moving | Phase::Baking)
    }

    pub fn next_size(&self, rules: &EffectivePolicy<'_>) -> usize {
        self.size.max(rules.canary_nodes())
    }

    pub(crate) fn watches(&self, pod: &Pod) -> bool {
        !self.watched.is_empty() && owner_hash(pod).is_some_and(|owner| self.watched.contains(&owner))
    }

    pub(super) fn watch<'a>(&mut self, pods: impl Iterator<Item = &'a Pod>) {
        let (mut ready, mut unready) = (BTreeSet::new(), BTreeSet::new());
        for (pod, owner) in pods.filter_map(|pod| Some((pod, owner_hash(pod)?))) {
            if pod.ready { &mut ready } else { &mut unready }.insert(owner);
        }
        if self.wave > 0 {
            self.watched.clear();
        }
        self.watched.extend(ready.difference(&unready).take(MOST_WATCHED.saturating_sub(self.watched.len())));
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.evidence)
    }
}

fn revision(cluster: &Cluster, pool: &Pool) -> u32 {
    hash(&[&drift::revision(cluster, pool)])
}

pub(super) fn owner_hash(pod: &Pod) -> Option<u32> {
    pod.owner.as_ref().map(|owner| hash(&[&pod.id.namespace, &owner.kind, &owner.name]))
}

/// It is stored, so it must be the same in every release.
fn hash(parts: &[&str]) -> u32 {
    let mut hasher = FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write(b"/");
    }
    let whole = hasher.finish();
    (whole ^ (whole >> 32)) as u32
}
