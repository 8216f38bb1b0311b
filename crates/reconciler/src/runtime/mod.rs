//! What every task works with: the work queue, the outbox, back-offs, and drafts of objects.

mod backoff;
mod conditions;
mod context;
mod draft;
mod index;
mod outbox;
mod reported;
mod work_queue;

pub(crate) use backoff::Backoff;
pub(crate) use conditions::{AWAITING, ConditionEditor};
pub(crate) use context::{Context, Runtime};
pub(crate) use draft::{ClaimDraft, NodeDraft, has_finalizer, has_taint, set_finalizer};
pub(crate) use index::{Index, claims_of_node, claims_sharing_instance};
pub(crate) use outbox::Subject;
pub(crate) use work_queue::{Task, WorkQueue};
