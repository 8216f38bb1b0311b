use dovetail_model::{LabelSource, Name};
use smallvec::SmallVec;

use crate::Interner;

/// A locale is a machine's domain under each shared topology key, as one number.
pub(crate) struct Locales<'a> {
    keys: Vec<&'a str>,
    values: Vec<Interner<Name>>,
    locales: Interner<SmallVec<[Option<usize>; 2]>>,
}

impl<'a> Locales<'a> {
    pub(crate) fn new(keys: Vec<&'a str>) -> Self {
        Self { values: vec![Interner::default(); keys.len()], keys, locales: Interner::default() }
    }

    pub(crate) fn keys(&self) -> &[&'a str] {
        &self.keys
    }

    pub(crate) fn locate(&mut self, labels: &impl LabelSource) -> usize {
        let domain = |(key, values): (&&str, &mut Interner<Name>)| {
            let value = labels.label(key)?;
            Some(values.get_index_of(value).unwrap_or_else(|| values.insert_full(value.into()).0))
        };
        self.locales.insert_full(self.keys.iter().zip(&mut self.values).map(domain).collect()).0
    }

    pub(crate) fn len(&self) -> usize {
        self.locales.len()
    }

    /// `None` where the machine lacks the label.
    #[inline]
    pub(crate) fn domain(&self, locale: usize, key: usize) -> Option<usize> {
        self.locales[locale][key]
    }

    pub(crate) fn domain_count(&self, key: usize) -> usize {
        self.values[key].len()
    }
}
