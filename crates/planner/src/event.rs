use dovetail_model::{Change, Interruption};

use crate::{Answer, Outcome, Write};

/// Something that happened.
#[derive(Debug, Clone)]
pub enum Event {
    Changed(Change),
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
