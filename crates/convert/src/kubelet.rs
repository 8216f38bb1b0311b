//! Moves kubelet settings from pools, where they used to be, to their classes.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_manifest::Error;
use serde_json::Value;

use crate::old::{Draft, Fields, OldObject, set};

const CLASS_NAME: &str = "/spec/template/spec/nodeClassRef/name";

pub(crate) fn take(old: &mut OldObject<'_>, path: &str) -> Result<Fields, Error> {
    let mut kubelet: Fields = old.take(path)?.unwrap_or_default();
    if kubelet.remove("containerRuntime").is_some_and(|runtime| runtime != "containerd") {
        old.note(&format!("{path}.containerRuntime"), "left out: nodes run containerd");
    }
    // Reserved amounts used to be quantities, and must now be strings.
    let reserved = kubelet.iter_mut().filter(|(key, _)| key.ends_with("Reserved"));
    for amount in reserved.filter_map(|(_, amounts)| amounts.as_object_mut()).flat_map(|amounts| amounts.values_mut()) {
        if amount.is_number() {
            *amount = amount.to_string().into();
        }
    }
    let mut kept = Fields::new();
    kubelet.into_iter().for_each(|(key, value)| set(&mut kept, &key, value));
    Ok(kept)
}

/// If all the pools of a class have the same settings, the class takes them. Otherwise each pool with settings gets its
/// own copy of the class.
pub(crate) fn move_to_classes(drafts: &mut Vec<Draft>, notes: &mut Vec<Error>) {
    let mut pools = BTreeMap::<String, Vec<usize>>::new();
    for (index, draft) in drafts.iter().enumerate() {
        if let Some(class) = draft.object.pointer(CLASS_NAME).and_then(Value::as_str) {
            pools.entry(class.into()).or_default().push(index);
        }
    }
    let is_class = |draft: &Draft| draft.object["kind"] == "EC2NodeClass";
    let mut names: BTreeSet<_> = drafts.iter().filter(|it| is_class(it)).map(|it| it.name().to_owned()).collect();
    for (name, pools) in pools {
        let class = drafts.iter().rposition(|draft| draft.is_converted && is_class(draft) && draft.name() == name);
        let is_shared = pools.iter().all(|&pool| drafts[pool].kubelet == drafts[pools[0]].kubelet);
        for pool in pools {
            let kubelet = Value::Object(drafts[pool].kubelet.clone());
            match class {
                _ if drafts[pool].kubelet.is_empty() => {}
                None => notes.push(drafts[pool].note(format!(
                    "its kubelet settings are left out. Convert it together with its class, or give EC2NodeClass \
                     {name} this as spec.kubelet: {kubelet}"
                ))),
                Some(class) if is_shared => drafts[class].object["spec"]["kubelet"] = kubelet,
                Some(class) => {
                    let mut own = format!("{name}-{}", drafts[pool].name());
                    while !names.insert(own.clone()) {
                        own.push_str("-kubelet");
                    }
                    let mut copy = drafts[class].clone();
                    copy.object["metadata"]["name"] = own.as_str().into();
                    copy.object["spec"]["kubelet"] = kubelet;
                    drafts.push(copy);
                    let cause =
                        format!("it gets a class of its own, {own}, since the pools of {name} differ in kubelet");
                    notes.push(drafts[pool].note(cause));
                    drafts[pool].object["spec"]["template"]["spec"]["nodeClassRef"]["name"] = own.into();
                }
            }
        }
    }
}
