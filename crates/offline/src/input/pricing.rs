//! Where each class's instance types and prices come from, when no controller is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use dovetail_api::Ec2NodeClass;
use dovetail_kwok::catalog;
use dovetail_model::{Catalog, ClassRef};
use dovetail_state::{ClassKind, Index};

use super::ec2;

#[derive(Debug, Clone, Default)]
pub struct PriceOptions {
    /// A file in the KWOK provider's format, whose types every class gets.
    pub instance_types: Option<PathBuf>,
    /// Whether to ask AWS for EC2's types and prices.
    pub current_prices: bool,
    pub ec2_sizing: dovetail_aws_catalog::Settings,
}

/// Something that was assumed in place of the cloud's own answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Assumption {
    pub(crate) text: String,
    /// Whether the text may name objects of the cluster, which a snapshot with replaced names must not do.
    pub(crate) names_objects: bool,
}

/// Gives each class its catalog.
pub struct Pricing {
    price_list: Option<Arc<Catalog>>,
    ec2: ec2::Classes,
    asks_aws: bool,
    /// Those of a snapshot, and what was assumed to make them.
    saved: BTreeMap<ClassRef, Arc<Catalog>>,
    saved_assumptions: Vec<Assumption>,
}

impl Pricing {
    pub fn new(options: &PriceOptions) -> Result<Self> {
        let read = |path: &PathBuf| -> Result<_> { Ok(Arc::new(catalog::parse(&std::fs::read_to_string(path)?)?)) };
        let price_list =
            options.instance_types.as_ref().map(|path| read(path).with_context(|| path.display().to_string()));
        Ok(Self {
            price_list: price_list.transpose()?,
            ec2: ec2::Classes::new(options.ec2_sizing),
            asks_aws: options.current_prices,
            saved: BTreeMap::new(),
            saved_assumptions: Vec::new(),
        })
    }

    pub(super) fn add_class(&mut self, class: Ec2NodeClass) {
        self.forget_saved(&class);
        self.ec2.insert(class);
    }

    pub(super) fn edit_class(&mut self, class: Ec2NodeClass) {
        self.forget_saved(&class);
        self.ec2.edit(class);
    }

    /// Prices that the user asked for by a flag go before these.
    pub(super) fn add_saved(&mut self, catalogs: BTreeMap<ClassRef, Arc<Catalog>>, assumptions: Vec<String>) {
        if self.price_list.is_none() && !self.asks_aws {
            self.saved = catalogs;
            self.saved_assumptions =
                assumptions.into_iter().map(|text| Assumption { text, names_objects: true }).collect();
        }
    }

    /// Only with `--current-prices`, and only if there is an EC2NodeClass.
    pub(super) async fn ask_aws(&mut self) -> Result<()> {
        if self.asks_aws && !self.ec2.is_empty() { self.ec2.ask_aws().await } else { Ok(()) }
    }

    pub(super) fn has_price_list(&self) -> bool {
        self.price_list.is_some()
    }

    /// Gives the class of each pool its catalog, or adds a warning that says why not. Returns the assumptions.
    pub(super) fn set_catalogs(&mut self, index: &mut Index, warnings: &mut Vec<String>) -> Vec<Assumption> {
        let classes: BTreeSet<_> = index.cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        let (mut of_ec2, mut built_in) = (Vec::new(), None);
        for class in classes {
            let catalog = match self.price_list.as_ref().or(self.saved.get(&class)) {
                Some(catalog) => catalog,
                None if ClassKind::EC2.includes(&class) => {
                    of_ec2.push(class);
                    continue;
                }
                None => built_in.get_or_insert_with(|| Arc::new(catalog::built_in())),
            };
            index.set_catalog(class, catalog.clone());
        }
        for class in of_ec2.iter().filter(|_| !self.saved_assumptions.is_empty()) {
            let name = &class.name;
            warnings.push(format!("EC2NodeClass {name}: it is not as in the snapshot, so it gets the built-in prices"));
        }
        let mut assumptions = if self.saved.is_empty() { Vec::new() } else { self.saved_assumptions.clone() };
        let fresh = self.ec2.set_catalogs(&of_ec2, index, warnings);
        assumptions.retain(|each| fresh.iter().all(|other| other.text != each.text));
        [assumptions, fresh].concat()
    }

    fn forget_saved(&mut self, class: &Ec2NodeClass) {
        self.saved.remove(&ClassKind::EC2.named(class.metadata.name.as_deref().unwrap_or_default()));
    }
}
