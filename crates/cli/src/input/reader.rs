//! Takes in the documents of files, one at a time.

use anyhow::{Result, ensure};
use dovetail_api::Ec2NodeClass;
use dovetail_api::manifest::Document;
use dovetail_state::Files;
use dovetail_validate::Validator;
use serde_json::Value;

use super::definitions::{Definitions, is_definition};
use super::pricing::Pricing;
use super::{Context, Objects, Read};
use crate::snapshot::Opened;
use crate::solver_settings::FeatureGates;

pub(crate) struct Reader {
    files: Files,
    validator: Validator,
    context: Context,
    /// While its file is being read.
    snapshot: Option<Opened>,
}

impl Reader {
    pub(super) fn new(pricing: Pricing, gates: FeatureGates) -> Self {
        let (definitions, warnings) = (Definitions::default(), Vec::new());
        let context = Context { is_live: false, gates, pricing, time: None, definitions, warnings };
        Self { files: Files::new(gates.kinds), validator: Validator::default(), context, snapshot: None }
    }

    pub(crate) fn add(&mut self, document: &Document<'_>) -> Result<()> {
        if self.snapshot.as_ref().is_some_and(|snapshot| !snapshot.holds(document)) {
            self.close_snapshot();
        }
        if let Some(snapshot) = Opened::by(document)? {
            ensure!(self.context.time.is_none(), document.error("", "a snapshot has been read already"));
            if snapshot.header.policies_unlisted {
                self.files.set_policies_unlisted("they could not be when the snapshot was taken");
            }
            (self.context.time, self.snapshot) = (Some(snapshot.header.time), Some(snapshot));
            return Ok(());
        }
        let is_stored = self.snapshot.is_some();
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.add_prices(document)?;
            self.files.add_as_stored(document);
        } else {
            self.files.add(document)?;
        }
        if is_definition(&document.api_version, &document.kind) {
            if !is_stored {
                self.admit(document)?;
            }
            self.context.definitions.insert(document.to_value()?);
        }
        // Unless it is stored, one that cannot be read has been refused by now.
        if document.is::<Ec2NodeClass>()
            && let Ok(class) = document.parse()
        {
            self.context.pricing.add_class(class);
        }
        Ok(())
    }

    /// The pools, classes, overlays or policies so far, as JSON.
    pub(crate) fn definitions<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.context.definitions.of_kind(kind)
    }

    pub(crate) fn finish(mut self) -> Result<Read> {
        self.close_snapshot();
        self.context.pricing.ask_aws()?;
        Ok(Read { objects: Objects::Files(self.files.into()), context: self.context })
    }

    fn close_snapshot(&mut self) {
        if let Some(snapshot) = self.snapshot.take() {
            let (header, catalogs) = snapshot.close();
            self.files.set_kubernetes_minor(header.kubernetes_minor);
            self.context.pricing.add_saved(catalogs, header.assumptions);
        }
    }

    /// Refuses a pool, class or overlay that an API server would refuse. One that has a UID is in a cluster already,
    /// perhaps under other CRDs, so its faults are only warnings.
    fn admit(&mut self, document: &Document<'_>) -> Result<()> {
        let verdict = self.validator.check(document);
        let faults: Vec<_> = verdict.iter().flat_map(|verdict| &verdict.errors).map(ToString::to_string).collect();
        ensure!(faults.is_empty() || document.to_value()?["metadata"]["uid"].is_string(), "{}", faults.join("\n  "));
        self.context.warnings.extend(faults);
        Ok(())
    }
}
