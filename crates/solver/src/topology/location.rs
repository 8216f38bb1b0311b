use dovetail_model::{LabelSource, Name};
use smallvec::SmallVec;

use crate::Interner;

/// Numbers the distinct locations. A location is a machine's domain under every topology key in use but the hostname,
/// such as "zone a, spot".
pub(crate) struct Locations<'a> {
    keys: Vec<&'a str>,
    values: Vec<Interner<Name>>,
    locations: Interner<SmallVec<[Option<usize>; 2]>>,
}

impl<'a> Locations<'a> {
    pub(crate) fn new(keys: Vec<&'a str>) -> Self {
        Self { values: vec![Interner::default(); keys.len()], keys, locations: Interner::default() }
    }

    pub(crate) fn keys(&self) -> &[&'a str] {
        &self.keys
    }

    pub(crate) fn locate(&mut self, labels: &impl LabelSource) -> usize {
        let domain = |(key, values): (&&str, &mut Interner<Name>)| {
            let value = labels.label(key)?;
            Some(values.get_index_of(value).unwrap_or_else(|| values.insert_full(value.into()).0))
        };
        self.locations.insert_full(self.keys.iter().zip(&mut self.values).map(domain).collect()).0
    }

    pub(crate) fn len(&self) -> usize {
        self.locations.len()
    }

    /// The location's domain under one key, or `None` if its machines lack that label.
    #[inline]
    pub(crate) fn domain(&self, location: usize, key: usize) -> Option<usize> {
        self.locations[location][key]
    }

    pub(crate) fn domain_count(&self, key: usize) -> usize {
        self.values[key].len()
    }
}
