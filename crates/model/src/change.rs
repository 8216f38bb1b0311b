use std::sync::Arc;

use crate::{Claim, Name, Node, ObjectId, ObjectRef, Pod};

/// A change to the cluster. The `Cluster` already reflects it, and `previous` is the object as it was before.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Pod {
        id: ObjectId,
        previous: Option<Arc<Pod>>,
    },
    Node {
        name: Name,
        previous: Option<Box<Node>>,
    },
    Claim {
        name: Name,
        previous: Option<Box<Claim>>,
    },
    /// An object of any other kind was created, changed or deleted.
    Other(ObjectRef),
    /// A pool's catalog changed.
    Catalogs,
}
