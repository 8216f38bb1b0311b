//! Internal to Dovetail, with no stable API: v1 objects for those of Karpenter's earlier APIs.
//!
//! Each field that is understood is taken out of the old object. What is left then gets a note, so nothing is lost in
//! silence.

mod class;
mod globals;
mod kubelet;
mod old;
mod pool;
mod selectors;

use std::collections::BTreeSet;

use dovetail_api::manifest::{self, Document, Error};
use dovetail_validate::Validator;
use globals::Globals;
use old::{Draft, Old};
use serde_json::Value;

/// Names that workloads may still use, and what has taken their place.
const RETIRED: [(&str, &str); 3] = [
    ("karpenter.sh/provisioner-name", "karpenter.sh/nodepool"),
    ("karpenter.sh/do-not-evict", "karpenter.sh/do-not-disrupt"),
    ("karpenter.sh/do-not-consolidate", "karpenter.sh/do-not-disrupt"),
];

/// Takes in all documents first, since a pool's kubelet settings move to its class.
#[derive(Default)]
pub struct Converter {
    drafts: Vec<Draft>,
    globals: Globals,
    notes: Vec<Error>,
}

pub struct Conversion {
    /// In the order of the input. Those that needed no conversion are as they were.
    pub objects: Vec<Value>,
    pub converted: usize,
    /// What could not carry over, or needs a look.
    pub notes: Vec<Error>,
}

impl Converter {
    pub fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        let old = || Old::new(document);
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

    /// `role` is for classes that name no role or profile. The errors are why an API server would refuse the result.
    pub fn finish(self, role: Option<&str>) -> Result<Conversion, Vec<Error>> {
        let Self { mut drafts, globals, mut notes } = self;
        kubelet::move_to_classes(&mut drafts, &mut notes);
        for draft in drafts.iter_mut().filter(|draft| draft.uses_globals) {
            globals.apply(draft, role, &mut notes);
        }
        let mut validator = Validator::default();
        let converted = || drafts.iter().filter(|draft| draft.is_converted);
        let errors: Vec<_> = converted().flat_map(|draft| refusals(&mut validator, draft)).collect();
        if !errors.is_empty() {
            return Err(errors);
        }
        // One that is about a version, and not about a field, is told once.
        let mut told = BTreeSet::new();
        notes.retain(|note| !note.object.is_empty() || told.insert(note.cause.clone()));
        Ok(Conversion {
            converted: converted().count(),
            objects: drafts.into_iter().map(|it| it.object).collect(),
            notes,
        })
    }
}

fn refusals(validator: &mut Validator, draft: &Draft) -> Vec<Error> {
    let mut errors = Vec::new();
    let read = manifest::read_str("", &draft.object.to_string(), |document| {
        errors.extend(validator.check(&document).into_iter().flat_map(|verdict| verdict.errors));
        Ok::<_, Error>(())
    });
    let in_v1 = |error: Error| draft.note(format!("v1 would refuse {}: {}", error.field, error.cause));
    errors.into_iter().chain(read.err()).map(in_v1).collect()
}
