//! A class's user data may hold secrets, so a snapshot has only a digest of it.
//!
//! The digest is the one that the controller writes on the class. It has 32 bits, too few to carry a secret.
//! Like any digest, it can confirm a guess of the whole text.

use std::collections::BTreeMap;

use dovetail_api::{Ec2NodeClass, ec2};
use dovetail_manifest::{Document, Error};
use serde_json::Value;

const FIELD: &str = "userData";
const ANNOTATION: &str = "dovetail.dev/user-data-hash";
/// The digest of a class that has no user data.
const NONE: &str = "none";
/// Takes the place of user data that is not known.
const STAND_IN: &str = "(not in the snapshot)";

/// Replaces the user data of an EC2NodeClass with its digest.
pub(super) fn remove(class: &mut Value) {
    let digest = digest(class);
    set(class, None);
    let metadata = class.get_mut("metadata").and_then(Value::as_object_mut);
    let annotations = metadata.map(|it| it.entry("annotations").or_insert_with(|| Value::Object(Default::default())));
    annotations.and_then(Value::as_object_mut).map(|it| it.insert(ANNOTATION.into(), digest.into()));
}

/// The digest of each class of a snapshot, by name. An early snapshot has none.
#[derive(Default)]
pub(crate) struct SavedUserData(BTreeMap<String, Option<String>>);

impl SavedUserData {
    /// Ignores any document but an EC2NodeClass.
    pub(crate) fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        if document.is::<Ec2NodeClass>() {
            let digest = document.to_value()?["metadata"]["annotations"][ANNOTATION].as_str().map(String::from);
            self.0.insert(document.name.clone(), digest);
        }
        Ok(())
    }

    /// Call it once the snapshot's version of the object has been replaced.
    pub(crate) fn forget(&mut self, document: &Document<'_>) {
        if document.is::<Ec2NodeClass>() {
            self.0.remove(&document.name);
        }
    }

    /// A warning if the document replaces a class that has user data with one that has none, as a scenario's patch does.
    pub(crate) fn dropped_by(&self, document: &Document<'_>) -> Option<Error> {
        self.0.get(&document.name)?.as_deref().filter(|saved| *saved != NONE && document.is::<Ec2NodeClass>())?;
        let cause = "the snapshot's class has userData and this one has none, so any reservations and pod limits that \
                     it set are not counted. To keep them, give the class with its userData";
        user_data(&document.to_value().ok()?).is_none().then(|| document.error("", cause))
    }

    /// Gives the snapshot's class `held` user data that differs from that of `edit` only if the real one does.
    pub(crate) fn restore(&self, held: &mut Value, edit: &Document<'_>) -> Result<(), Error> {
        let Some(saved) = self.0.get(&edit.name).filter(|_| edit.is::<Ec2NodeClass>()) else { return Ok(()) };
        let cause = "the snapshot is from an earlier release, and does not say whether this class has userData or which, \
                     so it cannot tell if this replaces nodes. Take a new snapshot, or use the cluster or a dump";
        let (saved, edited) = (saved.as_deref().ok_or_else(|| edit.error("", cause))?, edit.to_value()?);
        set(held, if saved == digest(&edited) { user_data(&edited) } else { (saved != NONE).then_some(STAND_IN) });
        Ok(())
    }
}

fn user_data(class: &Value) -> Option<&str> {
    class["spec"][FIELD].as_str()
}

fn digest(class: &Value) -> String {
    let spec = ec2::Spec { user_data: user_data(class).map(String::from), ..ec2::Spec::default() };
    spec.digest().hashed.get(FIELD).map_or(NONE, |digest| digest.as_str()).to_owned()
}

fn set(class: &mut Value, user_data: Option<&str>) {
    if let Some(spec) = class.get_mut("spec").and_then(Value::as_object_mut) {
        spec.remove(FIELD);
        spec.extend(user_data.map(|text| (FIELD.to_owned(), text.into())));
    }
}
