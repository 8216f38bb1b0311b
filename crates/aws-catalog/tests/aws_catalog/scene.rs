//! A class in two zones, with inputs that a test edits before it builds the catalog.

use dovetail_api::ec2::{Image, Spec};
use dovetail_aws_catalog::{Inputs, PlacementGroup, Prices, Reservation, Settings, Snapshot, TypeFacts, Zone, build};
use dovetail_model::{Catalog, InstanceType};

pub(crate) struct Scene {
    pub(crate) spec: Spec,
    pub(crate) settings: Settings,
    pub(crate) zones: Vec<Zone>,
    pub(crate) images: Option<Vec<Image>>,
    pub(crate) prices: Prices,
    pub(crate) reservations: Vec<Reservation>,
    pub(crate) placement_group: Option<PlacementGroup>,
}

/// `fields` are further lines of the spec.
pub(crate) fn spec(family: &str, fields: &str) -> Spec {
    let selectors = "amiSelectorTerms: []\nsubnetSelectorTerms: []\nsecurityGroupSelectorTerms: []";
    serde_saphyr::from_str(&format!("amiFamily: {family}\n{selectors}\n{fields}")).unwrap()
}

pub(crate) fn facts(name: &str) -> &'static TypeFacts {
    Snapshot::built_in().facts(name).unwrap()
}

impl Scene {
    pub(crate) fn new(family: &str, fields: &str) -> Self {
        let zone = |name: &str, id: &str| Zone { name: name.into(), id: Some(id.into()), ..Zone::default() };
        Self {
            spec: spec(family, fields),
            settings: Settings::default(),
            zones: vec![zone("eu-west-1a", "euw1-az3"), zone("eu-west-1b", "euw1-az1")],
            images: None,
            prices: Snapshot::built_in().prices(),
            reservations: Vec::new(),
            placement_group: None,
        }
    }

    pub(crate) fn catalog(&self, names: &[&str]) -> Catalog {
        let types: Vec<_> = names.iter().map(|name| facts(name).clone()).collect();
        let inputs = Inputs {
            types: &types,
            spec: &self.spec,
            settings: self.settings,
            region: "eu-west-1",
            zones: &self.zones,
            images: self.images.as_deref(),
            prices: &self.prices,
            reservations: &self.reservations,
            placement_group: self.placement_group.as_ref(),
        };
        build(&inputs).unwrap()
    }

    pub(crate) fn instance_type(&self, name: &str) -> InstanceType {
        self.catalog(&[name]).instance_type(name).unwrap().clone()
    }

    /// Those of `names` that the catalog has, sorted.
    pub(crate) fn offered(&self, names: &[&str]) -> Vec<String> {
        self.catalog(names).types().iter().map(|each| each.name.to_string()).collect()
    }
}
