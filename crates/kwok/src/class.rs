//! KWOKNodeClass, and the faults that its annotations inject.

use dovetail_api::KwokNodeClass;
use dovetail_cloud::Error;
use dovetail_model::{Catalog, FieldError, Labels, Name, SignedDuration, keys, parse_duration};

use crate::catalog::FAMILY_LABEL;

const OUT_OF_STOCK: &str = "dovetail.dev/out-of-stock";
pub(crate) const LAUNCH_FAILS: &str = "dovetail.dev/launch-fails";
const NEVER_REGISTERS: &str = "dovetail.dev/never-registers";

/// How the machines of one KWOKNodeClass behave.
#[derive(Debug, Clone, Default)]
pub struct Class {
    pub(crate) boot_time: SignedDuration,
    pub(crate) out_of_stock: Offerings,
    pub(crate) launch_fails: Offerings,
    pub(crate) never_registers: Offerings,
}

impl Class {
    pub(crate) fn read(json: &str, catalog: &Catalog) -> Result<Self, Error> {
        let invalid = |field: &str, cause: String| Error::InvalidClass { field: field.into(), cause };
        let class: KwokNodeClass = serde_json::from_str(json).map_err(|cause| invalid("spec", cause.to_string()))?;
        let boot_time = boot_time(&class).map_err(|error| invalid(&error.field, error.cause))?;
        let annotations = class.metadata.annotations.unwrap_or_default();
        let offerings = |annotation: &str| {
            let offerings = Offerings::parse(annotations.get(annotation).map_or("", String::as_str));
            if let Some(word) = offerings.unknown_word(catalog) {
                let class = class.metadata.name.as_deref();
                tracing::warn!(class, annotation, "{word:?} is no instance type, family, zone or capacity type");
            }
            offerings
        };
        Ok(Self {
            boot_time,
            out_of_stock: offerings(OUT_OF_STOCK),
            launch_fails: offerings(LAUNCH_FAILS),
            never_registers: offerings(NEVER_REGISTERS),
        })
    }
}

/// How long a machine takes from its launch until its Node exists.
pub(crate) fn boot_time(class: &KwokNodeClass) -> Result<SignedDuration, FieldError> {
    let written = class.spec.as_ref().and_then(|spec| spec.node_registration_delay.as_deref()).unwrap_or("0");
    let invalid = |cause| FieldError { field: "spec.nodeRegistrationDelay".into(), cause };
    match parse_duration(written) {
        Ok(delay) if delay.is_negative() => Err(invalid(format!("{written} is negative"))),
        parsed => parsed.map_err(|error| invalid(error.to_string())),
    }
}

/// A choice of offerings, written such as `m5.large, test-zone-a/spot`: any one entry, and all of its words.
#[derive(Debug, Clone, Default)]
pub(crate) struct Offerings(Vec<Vec<Name>>);

impl Offerings {
    fn parse(text: &str) -> Self {
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        Self(entries.map(|entry| entry.split('/').map(|word| word.trim().into()).collect()).collect())
    }

    pub(crate) fn unknown_word(&self, catalog: &Catalog) -> Option<&Name> {
        let types = catalog.types().iter().map(|each| &each.labels);
        let known = types.chain(catalog.markets().iter().map(|market| &*market.labels));
        self.0.iter().flatten().find(|word| !known.clone().any(|labels| describes(word, labels)))
    }

    /// `labels` are those of a type and an offering together.
    pub(crate) fn include(&self, labels: &Labels) -> bool {
        self.0.iter().any(|words| words.iter().all(|word| describes(word, labels)))
    }
}

fn describes(word: &Name, labels: &Labels) -> bool {
    let named = [keys::INSTANCE_TYPE, FAMILY_LABEL, keys::ZONE, keys::CAPACITY_TYPE];
    word == "*" || named.iter().any(|key| labels.get(*key) == Some(word))
}
