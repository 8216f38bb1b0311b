//! A cluster made from files: the objects of a dump as they are, and workloads as the pods that they would make.

mod autoscalers;
mod binding;
mod built_in;
mod custom;
mod daemon_pods;
mod default_class;
mod documents;
mod edits;
mod inventory;
mod owners;
mod present;
mod replicas;
mod values;
mod workload;

use std::collections::BTreeMap;
use std::mem;

pub use autoscalers::Scale;
use autoscalers::{Autoscaler, Autoscalers};
use binding::Unapplied;
use custom::rollout::Rollouts;
use custom::{Custom, Kafkas};
use default_class::DefaultClass;
use dovetail_manifest::{Document, Error, Missing, Source, Unrendered};
use dovetail_model::{Cluster, Kind, Name, ObjectId, Phase};
pub use edits::Edits;
pub use inventory::Inventory;
use workload::Workloads;

use crate::{Index, Object, PdbSpec, Scope};

/// Takes in documents one at a time. A later one replaces an earlier one of the same kind and name.
#[derive(Debug)]
pub struct Files {
    index: Index,
    /// Workloads are expanded last, because objects that change their pods at admission may come later in the input.
    workloads: Workloads,
    rollouts: Rollouts,
    kafkas: Kafkas,
    unapplied: Unapplied,
    autoscalers: Autoscalers,
    scale: Scale,
    inventory: Inventory,
    default_class: DefaultClass,
    pool_sources: BTreeMap<Name, Source>,
    pdb_specs: BTreeMap<ObjectId, PdbSpec>,
    warnings: Vec<String>,
    generated_names: usize,
}

#[derive(Debug)]
pub struct Loaded {
    /// The index has no catalogs yet.
    pub index: Index,
    /// Where each NodePool was written.
    pub pool_sources: BTreeMap<Name, Source>,
    /// What each PodDisruptionBudget asks for. The model has only its status.
    pub pdb_specs: BTreeMap<ObjectId, PdbSpec>,
    /// What was left out, or could not be taken into account.
    pub warnings: Vec<String>,
    pub inventory: Inventory,
    default_class: DefaultClass,
}

impl From<Index> for Loaded {
    fn from(index: Index) -> Self {
        let (pool_sources, pdb_specs, warnings, inventory, default_class) = Default::default();
        Self { index, pool_sources, pdb_specs, warnings, inventory, default_class }
    }
}

impl Files {
    pub fn new(scope: Scope, scale: Scale) -> Self {
        Self::adding_to(Index::new(scope).into(), scale)
    }

    fn adding_to(loaded: Loaded, scale: Scale) -> Self {
        let Loaded { index, pool_sources, pdb_specs, warnings, inventory, default_class } = loaded;
        Self {
            index,
            workloads: Workloads::new(),
            rollouts: Rollouts::default(),
            kafkas: Kafkas::default(),
            unapplied: Unapplied::default(),
            autoscalers: Autoscalers::new(),
            scale,
            inventory,
            default_class,
            pool_sources,
            pdb_specs,
            warnings,
            generated_names: 0,
        }
    }

    /// An object that is not read is left out with a warning, unless its kind is known to make no pods.
    pub fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        if document.kind == "CustomResourceDefinition" {
            self.index.set_installed_crd(document.to_value()?);
        }
        let autoscaler = Autoscaler::read(document)?;
        let is_read = self.add_built_in(document)? || autoscaler.is_some();
        let id = ObjectId::new(document.namespace.as_deref().unwrap_or("default"), document.name.as_str());
        self.autoscalers.extend(autoscaler.map(|autoscaler| ((document.kind.clone(), id), autoscaler)));
        if is_read {
            self.inventory.count_as_read(document);
        } else if document.makes_no_pods() {
            self.inventory.count_as_without_pods(document);
        } else if let Some(Unrendered { cause, missing }) = document.unrendered() {
            if missing == Missing::Nothing {
                self.inventory.count_as_read(document);
                self.inventory.warn(document, &cause);
            } else {
                self.leave_out(document, &cause);
            }
        } else if let Some(custom) = Custom::from_settings(document, &mut self.kafkas) {
            // These kinds have many releases, so what cannot be read here may be right.
            match custom.and_then(|custom| self.add_groups(custom, document)) {
                Ok(()) => self.inventory.count_as_read(document),
                Err(Error { field, cause, .. }) => {
                    self.leave_out(document, &format!("the plan adds no pods for it, because of {field}: {cause}"));
                }
            }
        } else if self.add_custom_workload(document)? {
            self.inventory.count_as_read(document);
        } else {
            let kind = inventory::qualified_kind(document);
            self.leave_out(
                document,
                &format!("the kind {kind} is not read, so the plan adds no pods that it may make"),
            );
        }
        Ok(())
    }

    /// Counts the object as left out, and warns of it.
    pub fn leave_out(&mut self, document: &Document<'_>, cause: &str) {
        self.inventory.leave_out(document, cause);
    }

    /// Says whether the object is a workload of an operator.
    fn add_custom_workload(&mut self, document: &Document<'_>) -> Result<bool, Error> {
        if (document.group(), document.kind.as_str()) == ("argoproj.io", "Rollout") {
            let metadata = self.parse_metadata(document)?;
            let unknown = self.rollouts.add(&mut self.workloads, &metadata, document)?;
            self.warn_of_unknown(&metadata, || unknown, document);
            return Ok(true);
        }
        let Some(custom) = Custom::read(document, self.scale)? else { return Ok(false) };
        self.add_groups(custom, document).map(|()| true)
    }

    fn add_groups(&mut self, mut custom: Custom, document: &Document<'_>) -> Result<(), Error> {
        let metadata = self.parse_metadata(document)?;
        self.warn_of_unknown(&metadata, || mem::take(&mut custom.unknown_fields), document);
        custom.caveat.into_iter().for_each(|caveat| self.inventory.warn(document, caveat));
        if let Some(group) = custom.pod_group.take() {
            self.add_object(group, document).map_err(|problem| problem.in_document(document))?;
        }
        custom.add_to(&mut self.workloads, &metadata, document)
    }

    /// Adds an object as the controller would get it from an API server. No workload makes pods, and no pod is marked
    /// as unschedulable.
    pub fn add_as_stored(&mut self, document: &Document<'_>) {
        let class = self.class_kind(document);
        let Some(kind) =
            class.map(|_| Kind::NodeClass).or_else(|| Object::kind_named(document.group(), &document.kind))
        else {
            return;
        };
        // A pool or claim whose class cannot be read is kept, under any kind that is in scope.
        let class = class.or(self.index.scope.class_kinds.first().copied()).unwrap_or_default();
        self.index.apply_json(kind, class, document.body);
        match kind {
            Kind::PodDisruptionBudget => document.parse().iter().for_each(|budget| self.note_pdb_spec(budget)),
            Kind::StorageClass => {
                document.parse().iter().for_each(|class| self.default_class.note_storage_class(class))
            }
            _ => {}
        }
    }

    pub fn set_kubernetes_minor(&mut self, minor: Option<u32>) {
        self.index.set_kubernetes_minor(minor);
    }

    pub fn set_policies_unlisted(&mut self, cause: &str) {
        self.index.set_policies_unlisted(Some(cause));
    }

    /// Makes the pods of the workloads. Each pod that has no node and no scheduling gate counts as pending.
    pub fn finish(mut self) -> Result<Loaded, Error> {
        self.settle_workloads();
        let Self { mut index, workloads, default_class, pool_sources, pdb_specs, mut warnings, mut inventory, .. } =
            self;
        default_class.give_to_claims(&mut index.cluster.storage);
        self.unapplied.bind(&mut index.cluster.storage);
        warnings.extend(inventory.take_warnings());
        warnings.extend(bound_to_missing_nodes(&index.cluster));
        replicas::add(workloads, &default_class, &mut index, &mut warnings)?;
        index.devices.pending.everything = true;
        index.finish_update();
        Ok(Loaded { index, pool_sources, pdb_specs, warnings, inventory, default_class })
    }

    /// Gives each workload the count and the template that other objects decide.
    fn settle_workloads(&mut self) {
        custom::remove_children(&mut self.workloads);
        self.warnings.extend(self.kafkas.resolve(&mut self.workloads).iter().map(ToString::to_string));
        self.warnings.extend(autoscalers::conflicts(&self.autoscalers).iter().map(ToString::to_string));
        for autoscaler in mem::take(&mut self.autoscalers).into_values() {
            let warning = autoscaler.apply(self.scale, &mut self.workloads, &mut self.index.cluster.workloads);
            self.warnings.extend(warning.iter().map(ToString::to_string));
        }
        self.warnings.extend(self.rollouts.resolve(&mut self.workloads).iter().map(ToString::to_string));
    }
}

/// One warning for all, since a dump that lacks its nodes may hold many thousands.
fn bound_to_missing_nodes(cluster: &Cluster) -> Option<String> {
    let mut orphans = (cluster.pods().values().filter(|pod| pod.phase != Phase::Finished))
        .filter_map(|pod| Some((&pod.id, pod.node.as_ref().filter(|node| !cluster.nodes().contains_key(*node))?)));
    let (pod, node) = orphans.next()?;
    let others = match orphans.count() {
        0 => String::new(),
        count => format!(", and {count} more whose nodes are missing"),
    };
    Some(format!(
        "Pod {pod}: spec.nodeName: node {node:?} is not in the input, so the plan leaves out this pod{others}"
    ))
}
