//! Computations that grow with the cluster. They run beside the steps, on a snapshot.

use dovetail_model::{Cluster, Timestamp};
use dovetail_solver::Options;

use crate::disruption::{DisruptionInputs, DisruptionPlan, Refit, Refitted, propose};

/// Each must be run, on any thread, and its answer come back in an [`Input`](crate::Event).
#[derive(Debug)]
pub struct Computation {
    pub(crate) cluster: Box<Cluster>,
    pub(crate) options: Options,
    pub(crate) now: Timestamp,
    pub(crate) question: Question,
}

#[derive(Debug)]
pub(crate) enum Question {
    Search(DisruptionInputs),
    Wave(Refit),
}

#[derive(Debug, Clone)]
pub struct QueryResult(pub(crate) Finding);

#[derive(Debug, Clone)]
pub(crate) enum Finding {
    Search(DisruptionPlan),
    Wave(Refitted),
}

impl Computation {
    /// Whether it looks for moves, as opposed to the next wave of those under way.
    pub fn is_search(&self) -> bool {
        matches!(self.question, Question::Search(_))
    }

    pub fn run(self) -> QueryResult {
        let Self { cluster, options, now, question } = self;
        QueryResult(match question {
            Question::Search(situation) => Finding::Search(propose(&cluster, &situation, &options, now)),
            Question::Wave(refit) => Finding::Wave(refit.run(&cluster, &options, now)),
        })
    }
}
