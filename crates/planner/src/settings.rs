use dovetail_model::SignedDuration;
use dovetail_solver::{Options, Terms};

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// A batch of pending pods closes when none has joined it for this long,
    pub batch_idle: SignedDuration,
    /// or this long after its first.
    pub batch_max: SignedDuration,
    pub steering: bool,
    /// Used as they are, seed included, so that the controller plans what `plan` prints.
    pub solver: Options,
    /// What a move must save. The planner sets `most_removed` itself.
    pub terms: Terms,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            steering: true,
            solver: Options::default(),
            terms: Terms::default(),
        }
    }
}
