use dovetail_model::{Change, Interruption};

use crate::{Outcome, QueryResult, Request};

/// Something that happened.
#[derive(Debug, Clone)]
pub enum Input {
    Changed(Change),
    /// The cloud has announced something. A later [`Step`](crate::Step) acknowledges the receipt.
    Interrupted {
        interruption: Interruption,
        receipt: u64,
    },
    /// A job has been run.
    Answered(QueryResult),
    Finished {
        write: Request,
        outcome: Outcome,
    },
}
