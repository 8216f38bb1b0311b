//! The cluster as it would be if some files were applied. Nothing is sent anywhere.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use dovetail_api::NodeClaim;
use dovetail_manifest::{self as manifest, Document, Missing};
use dovetail_state::{Edit, Edits};
use dovetail_validate::Validator;
use serde_json::Value;

use super::patches::Doubt;
use super::{Input, Refused};

impl Input {
    pub fn with_applied(self, paths: &[PathBuf]) -> Result<(Self, Vec<Edit>)> {
        let Self { loaded, mut context, .. } = self;
        let mut edits = Edits::new(loaded, &context.pricing.class_kinds(), context.features.scale);
        let (mut validator, mut objects) = (Validator::default(), 0);
        context.versions.expect_edits();
        manifest::read(paths, |document| -> Result<()> {
            objects += 1;
            // A preview of other objects than those that would be applied might say that no node is replaced.
            if let Some(unrendered) = document.unrendered().filter(|it| it.missing == Missing::Files) {
                bail!(document.error("", unrendered.cause));
            }
            match context.versions.add(&document) {
                Some(Doubt::Patch(cause)) => bail!(document.error("", cause)),
                Some(Doubt::Duplicate(cause)) => context.warnings.push(document.error("", cause).to_string()),
                None => {}
            }
            let mut stored = context.definitions.get(&document.kind, &document.name).cloned();
            stored.iter_mut().try_for_each(|stored| context.user_data.restore(stored, &document))?;
            context.user_data.forget(&document);
            let stored = stored.as_ref();
            let verdict = if document.is::<NodeClaim>() { None } else { validator.check_update(&document, stored) };
            let Some(verdict) = verdict else { return Ok(edits.add(&document, None)?) };
            ensure!(verdict.errors.is_empty(), Refused(verdict.errors));
            let edited = document.to_value()?;
            context.warnings.extend(verdict.warnings.iter().map(ToString::to_string));
            context.warnings.extend(stored.and_then(|stored| conflict(&document, &edited, stored)));
            edits.add(&document, stored)?;
            if stored.is_none_or(|stored| !context.pricing.is_as_saved(&document, stored)) {
                context.pricing.apply_document(&document);
            }
            context.definitions.insert(edited);
            Ok(())
        })?;
        // Empty files most likely mean that a step failed to render them, which must not look like a harmless change.
        ensure!(objects > 0, "the files hold no objects");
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
