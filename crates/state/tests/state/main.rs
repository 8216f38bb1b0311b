//! Objects in, the model out.

mod buffers;
mod catalogs;
mod files;
mod fuzz;
mod ordering;
mod pod_budgets;
mod pods;
mod policies;
mod pools;
mod preview;
mod storage;

use dovetail_model::{Kind, ObjectId, ObjectRef};
use dovetail_state::{ClassKind, GatedKinds, Index, Scope};
use serde::de::DeserializeOwned;

const KWOK_CLASS: &str = "{group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}";

fn index() -> Index {
    Index::new(Scope {
        class_kinds: vec![ClassKind::KWOK, ClassKind::EC2],
        gated: GatedKinds { overlays: true, buffers: true },
    })
}

fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str(text).expect(text)).expect(text)
}

fn id(name: &str) -> ObjectId {
    ObjectId::new("default", name)
}

fn namespaced(kind: Kind, name: &str) -> ObjectRef {
    ObjectRef { kind, id: id(name) }
}
