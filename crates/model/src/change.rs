use std::sync::Arc;

use crate::{Claim, Name, Node, ObjectId, ObjectRef, Pod};

/// What an edit did. The cluster already shows it; `previous` is what it showed before.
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
    /// An object of any other kind came, changed or went.
    Other(ObjectRef),
    /// A pool's catalog changed.
    Catalogs,
}
