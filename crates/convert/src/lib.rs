//! Internal to Dovetail, with no stable API: v1 objects for those of Karpenter's earlier APIs.
//!
//! Each field that is understood is removed from the old object. Every field left over gets a note, so nothing is
//! dropped silently.

mod class;
mod globals;
mod kubelet;
mod old;
mod pool;
mod selectors;

use std::collections::BTreeSet;

use dovetail_manifest::{self as manifest, Document, Error};
use dovetail_validate::Validator;
use globals::Globals;
use old::{Draft, OldObject};
use serde_json::Value;

/// Old label and annotation names that workloads may still use, each with its replacement.
const RETIRED: [(&str, &str); 3] = [
    ("karpenter.sh/provisioner-name", "karpenter.sh/nodepool"),
    ("karpenter.sh/do-not-evict", "karpenter.sh/do-not-disrupt"),
    ("karpenter.sh/do-not-consolidate", "karpenter.sh/do-not-disrupt"),
];

/// Collects all documents before it finishes any, since a pool's kubelet settings move to its class.
#[derive(Default)]
pub struct Converter {
    drafts: Vec<Draft>,
    globals: Globals,
    notes: Vec<Error>,
}

pub struct Conversion {
    /// The objects, in the order of the input. Those that needed no conversion are unchanged.
    pub objects: Vec<Value>,
    pub converted: usize,
    /// Notes on what could not be converted, or needs review.
    pub notes: Vec<Error>,
}

impl Converter {
    pub fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        let old = || OldObject::new(document);
        let (drafts, notes) = match (document.api_version.as_str(), document.kind.as_str()) {
            ("karpenter.sh/v1alpha5", "Provisioner") => old()?.convert(pool::of_provisioner)?,
            ("karpenter.sh/v1beta1", "NodePool") => old()?.convert(pool::of_beta)?,
            ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate") => old()?.convert(class::of_template)?,
            ("karpenter.k8s.aws/v1beta1", "EC2NodeClass") => old()?.convert(class::of_beta)?,
            ("karpenter.sh/v1alpha5", "Machine") | ("karpenter.sh/v1beta1", "NodeClaim") => {
                (Vec::new(), vec![document.error("", "left out: only a controller makes NodeClaims")])
            }
            ("v1", "ConfigMap") if document.name == Globals::NAME => (Vec::new(), self.globals.read(document)?),
            _ => {
                document.check_version()?;
                let used = RETIRED.iter().filter(|(old, _)| document.body.contains(old));
                let notes = used.map(|(old, new)| document.error("", format_args!("{old} is now {new}; rename it")));
                (vec![Draft::unchanged(document)?], notes.collect())
            }
        };
        self.drafts.extend(drafts);
        self.notes.extend(notes);
        Ok(())
    }

    /// Finishes the conversion. `role` is used for classes that name no role or profile. Fails if an API server would
    /// refuse the result.
    pub fn finish(self, role: Option<&str>) -> Result<Conversion, Vec<Error>> {
        let Self { mut drafts, globals, mut notes } = self;
        kubelet::move_to_classes(&mut drafts, &mut notes);
        for draft in drafts.iter_mut().filter(|draft| draft.uses_globals) {
            globals.apply(draft, role, &mut notes);
        }
        let mut validator = Validator::default();
        let converted = || drafts.iter().filter(|draft| draft.is_converted);
        let errors: Vec<_> = converted().flat_map(|draft| validation_errors(&mut validator, draft)).collect();
        if !errors.is_empty() {
            return Err(errors);
        }
        // A note about a whole API version, rather than one object, is shown only once.
        let mut shown = BTreeSet::new();
        notes.retain(|note| !note.object.is_empty() || shown.insert(note.cause.clone()));
        Ok(Conversion {
            converted: converted().count(),
            objects: drafts.into_iter().map(|it| it.object).collect(),
            notes,
        })
    }
}

fn validation_errors(validator: &mut Validator, draft: &Draft) -> Vec<Error> {
    let mut errors = Vec::new();
    let read = manifest::read_str("", &draft.object.to_string(), |document| {
        errors.extend(validator.check(&document).into_iter().flat_map(|verdict| verdict.errors));
        Ok::<_, Error>(())
    });
    let in_v1 = |error: Error| draft.note(format!("v1 would refuse {}: {}", error.field, error.cause));
    errors.into_iter().chain(read.err()).map(in_v1).collect()
}
