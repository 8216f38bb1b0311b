//! Each pool's instance types: its class's, corrected by what real nodes report and then by NodeOverlays.

mod observed;
mod overlay;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Catalog, ClassRef, Machine, Name, Pool};
use observed::ObservedAllocatable;
pub(crate) use overlay::Overlay;

#[derive(Debug, Default)]
pub(crate) struct Catalogs {
    classes: BTreeMap<ClassRef, ClassCatalog>,
    overlays: BTreeMap<Name, Overlay>,
    stale: bool,
}

#[derive(Debug, Default)]
struct ClassCatalog {
    provided: Option<Arc<Catalog>>,
    observed: ObservedAllocatable,
    /// The provided catalog with the observations applied. It is cleared when either changes.
    corrected: Option<Arc<Catalog>>,
}

pub(crate) struct Rebuilt {
    pub(crate) by_pool: BTreeMap<Name, Arc<Catalog>>,
    /// Each readable overlay, with the conflict that disables it if there is one.
    pub(crate) conflicts: Vec<(Name, Option<String>)>,
}

impl Catalogs {
    pub(crate) fn set(&mut self, class: ClassRef, catalog: Arc<Catalog>) {
        let class = self.classes.entry(class).or_default();
        if class.provided.as_ref() == Some(&catalog) {
            return;
        }
        if let Some(previous) = class.provided.replace(catalog.clone()) {
            class.observed.forget_where_estimates_differ(&previous, &catalog);
        }
        class.corrected = None;
        self.stale = true;
    }

    /// What each class's provider offers.
    pub(crate) fn provided(&self) -> impl Iterator<Item = (&ClassRef, &Arc<Catalog>)> {
        self.classes.iter().filter_map(|(class, catalog)| Some((class, catalog.provided.as_ref()?)))
    }

    pub(crate) fn copy(&mut self, from: &Self) {
        from.provided().for_each(|(class, catalog)| self.set(class.clone(), catalog.clone()));
        (self.overlays, self.stale) = (from.overlays.clone(), true);
    }

    pub(crate) fn set_overlay(&mut self, name: Name, overlay: Option<Overlay>) {
        self.stale = true;
        match overlay {
            Some(overlay) => self.overlays.insert(name, overlay),
            None => self.overlays.remove(&name),
        };
    }

    pub(crate) fn observe(&mut self, machine: Machine<'_>) {
        let (Some(claim), Some(node)) = (machine.claim, machine.node) else {
            return;
        };
        let class = self.classes.entry(claim.spec.class.clone()).or_default();
        if class.observed.observe(claim, node) {
            class.corrected = None;
            self.stale = true;
        }
    }

    /// Call it when a pool comes, goes or gets another template.
    pub(crate) fn invalidate(&mut self) {
        self.stale = true;
    }

    /// `None` if nothing that the catalogs depend on has changed.
    pub(crate) fn rebuild(&mut self, pools: &BTreeMap<Name, Pool>) -> Option<Rebuilt> {
        if !std::mem::take(&mut self.stale) {
            return None;
        }
        let corrected = pools.values().filter_map(|pool| {
            let ClassCatalog { provided, observed, corrected } = self.classes.get_mut(&pool.template.class)?;
            let provided = provided.as_ref()?;
            Some((pool, corrected.get_or_insert_with(|| observed.correct(provided)).clone()))
        });
        Some(overlay::apply(&self.overlays, &corrected.collect::<Vec<_>>()))
    }
}

fn is_huge_pages(resource: &str) -> bool {
    resource.starts_with("hugepages-")
}
