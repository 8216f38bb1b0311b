//! The cluster as it would be if some files were applied. Nothing is sent anywhere.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dovetail_api::NodeClaim;
use dovetail_manifest::{self as manifest, Document};
use dovetail_state::{Edit, Edits};
use dovetail_validate::Validator;
use serde_json::Value;

use super::{Input, Refused};

impl Input {
    pub(crate) fn with_applied(self, paths: &[PathBuf]) -> Result<(Self, Vec<Edit>)> {
        let Self { loaded, mut context, .. } = self;
        let (mut edits, mut validator, mut objects) =
            (Edits::new(loaded, &context.pricing.class_kinds()), Validator::default(), 0);
        manifest::read(paths, |document| -> Result<()> {
            objects += 1;
            let stored = context.definitions.get(&document.kind, &document.name);
            let verdict = if document.is::<NodeClaim>() { None } else { validator.check_update(&document, stored) };
            let Some(verdict) = verdict else { return Ok(edits.add(&document, None)?) };
            ensure!(verdict.errors.is_empty(), Refused(verdict.errors));
            let edited = document.to_value()?;
            context.warnings.extend(verdict.warnings.iter().map(ToString::to_string));
            context.warnings.extend(stored.and_then(|stored| conflict(&document, &edited, stored)));
            edits.add(&document, stored)?;
            context.pricing.apply_document(&document);
            context.definitions.insert(edited);
            Ok(())
        })?;
        // Empty files most likely mean that a step failed to render them, which must not look like a harmless change.
        ensure!(objects > 0, "the files of --apply hold no objects");
        let (loaded, edits) = edits.finish()?;
        Ok((Self::new(loaded, context), edits))
    }
}

/// Warns if the file, as from `kubectl get`, names a version of the object that is no longer the current one.
fn conflict(document: &Document<'_>, edited: &Value, stored: &Value) -> Option<String> {
    let [saved, current] = [edited, stored].map(|object| object["metadata"]["resourceVersion"].as_str());
    let cause = "the object has changed since this file was saved, so kubectl would refuse it; remove this field";
    (saved? != current?).then(|| document.error("metadata.resourceVersion", cause).to_string())
}
