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

#[derive(Debug, clap::Args)]
#[group(id = "prices")]
pub(crate) struct Args {
    /// The machines on offer, as JSON in the KWOK provider's format [default: the built-in types of EC2 or KWOK]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,

    #[command(flatten)]
    ec2: ec2::Args,
}

pub(crate) struct Pricing {
    price_list: Option<Arc<Catalog>>,
    ec2: ec2::Classes,
    asks_aws: bool,
    /// Those of a snapshot, and what was assumed to make them.
    saved: BTreeMap<ClassRef, Arc<Catalog>>,
    saved_assumptions: Vec<String>,
}

impl Args {
    pub(super) fn of_file(instance_types: Option<PathBuf>) -> Self {
        Self { instance_types, ec2: ec2::Args::default() }
    }

    pub(super) fn pricing(&self) -> Result<Pricing> {
        let read = |path: &PathBuf| -> Result<_> { Ok(Arc::new(catalog::parse(&std::fs::read_to_string(path)?)?)) };
        let price_list =
            self.instance_types.as_ref().map(|path| read(path).with_context(|| path.display().to_string()));
        Ok(Pricing {
            price_list: price_list.transpose()?,
            ec2: ec2::Classes::new(&self.ec2),
            asks_aws: self.ec2.current_prices,
            saved: BTreeMap::new(),
            saved_assumptions: Vec::new(),
        })
    }
}

impl Pricing {
    pub(crate) fn add_class(&mut self, class: Ec2NodeClass) {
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
            (self.saved, self.saved_assumptions) = (catalogs, assumptions);
        }
    }

    /// Only with `--current-prices`, and only if there is an EC2NodeClass.
    pub(crate) fn ask_aws(&mut self) -> Result<()> {
        if self.asks_aws && !self.ec2.is_empty() { self.ec2.ask_aws() } else { Ok(()) }
    }

    pub(super) fn has_price_list(&self) -> bool {
        self.price_list.is_some()
    }

    /// Gives the class of each pool its catalog, or adds a warning that says why not. Returns the assumptions.
    pub(crate) fn set_catalogs(&mut self, index: &mut Index, warnings: &mut Vec<String>) -> Vec<String> {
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
        assumptions.retain(|each| !fresh.contains(each));
        [assumptions, fresh].concat()
    }

    fn forget_saved(&mut self, class: &Ec2NodeClass) {
        self.saved.remove(&ClassKind::EC2.named(class.metadata.name.as_deref().unwrap_or_default()));
    }
}
