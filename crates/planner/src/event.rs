use std::sync::Arc;

use dovetail_model::{Claim, Interruption, Name, Node, ObjectId, ObjectRef, Pod};

use crate::{Answer, Outcome, Write};

/// Something that happened. The cluster already shows it; `previous` is what the cluster showed before.
#[derive(Debug, Clone)]
pub enum Event {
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
    /// The cloud has announced something. A later [`Step`](crate::Step) acknowledges the receipt.
    Interrupted {
        interruption: Interruption,
        receipt: u64,
    },
    /// A job has been run.
    Answered(Answer),
    Finished {
        write: Write,
        outcome: Outcome,
    },
}
