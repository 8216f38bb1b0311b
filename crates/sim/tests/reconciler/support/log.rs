//! What tests ask about the controller's requests and decisions. Only this file knows how a decision is built.

use dovetail_model::{Kind, Name, Timestamp};
use dovetail_reconciler::{Decision, DecisionKind, Request, Severity};

use super::World;

/// A decision as a user sees it.
#[derive(Debug)]
pub(crate) struct Report {
    /// The kind of the object that it is about.
    pub(crate) about: Kind,
    /// The reason of its Kubernetes event. Empty if the decision is only logged.
    pub(crate) reason: String,
    pub(crate) is_warning: bool,
    pub(crate) message: String,
}

impl Report {
    fn of(Decision { object, what, .. }: &Decision) -> Self {
        let (reason, is_warning) = (what.event_reason().unwrap_or_default(), what.severity() == Severity::Warning);
        Self { about: object.kind, reason: reason.into(), is_warning, message: what.to_string() }
    }
}

/// Requests.
impl World {
    /// Each with the time of its arrival.
    pub(crate) fn requests(&self) -> &[(Timestamp, Request)] {
        &self.log().requests
    }

    pub(crate) fn count_requests(&self, is_counted: impl Fn(&Request) -> bool) -> usize {
        self.requests().iter().filter(|(_, request)| is_counted(request)).count()
    }

    /// The time and the claim's UID of each launch that made an instance.
    pub(crate) fn launches(&self) -> &[(Timestamp, Name)] {
        &self.log().launches
    }

    /// Refused evictions count too.
    pub(crate) fn evictions(&self) -> usize {
        self.count_requests(|request| matches!(request, Request::Evict { .. }))
    }

    /// Empties the log.
    pub(crate) fn forget(&mut self) {
        self.start_log();
    }
}

/// Decisions.
impl World {
    fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.log().decisions.iter().map(|(_, decision)| decision)
    }

    pub(crate) fn reports(&self) -> impl Iterator<Item = Report> {
        self.decisions().map(Report::of)
    }

    pub(super) fn print_decisions(&self) {
        for (time, decision) in &self.log().decisions {
            println!("{} {}: {}", time.strftime("%T%.3f"), decision.object.id.name, Report::of(decision).message);
        }
        println!("{} the test ends", self.now().strftime("%T%.3f"));
    }

    /// The messages of the events with this reason.
    pub(crate) fn events(&self, reason: &str) -> Vec<String> {
        let has_reason = |decision: &&Decision| decision.what.event_reason() == Some(reason);
        self.decisions().filter(has_reason).map(|decision| Report::of(decision).message).collect()
    }

    /// How many events have this reason, and these words in their message.
    pub(crate) fn count_events(&self, reason: &str, words: &str) -> usize {
        self.events(reason).iter().filter(|message| message.contains(words)).count()
    }

    /// How many decisions have these words in their message, whether or not they are events.
    pub(crate) fn count_messages(&self, words: &str) -> usize {
        self.reports().filter(|report| report.message.contains(words)).count()
    }

    /// Why each claim was deleted, as the label of its metric.
    pub(crate) fn removals(&self) -> Vec<&'static str> {
        let label = |decision: &Decision| match &decision.what {
            DecisionKind::Removed { why, .. } => Some(why.as_str()),
            _ => None,
        };
        self.decisions().filter_map(label).collect()
    }

    pub(crate) fn removed(&self, label: &str) -> usize {
        self.removals().into_iter().filter(|each| *each == label).count()
    }

    /// How many batches of pending pods were solved.
    pub(crate) fn solves(&self) -> usize {
        self.count_messages("pods without a place")
    }

    /// How many moves were started.
    pub(crate) fn moves(&self) -> usize {
        self.events("ConsolidationApproved").len() + self.events("ReplacementStarted").len()
    }

    /// The message of each move that was undone.
    pub(crate) fn undone(&self) -> Vec<String> {
        [self.events("ConsolidationRejected"), self.events("ReplacementUndone")].concat()
    }

    /// One move has been undone, and its event has these words.
    #[track_caller]
    pub(crate) fn assert_undone(&self, words: &str) {
        assert!(matches!(&self.undone()[..], [message] if message.contains(words)), "{:?}", self.undone());
    }

    /// Whether the event of an outdated node that is not replaced has these words.
    pub(crate) fn says_it_stays(&self, words: &str) -> bool {
        let messages = self.events("DisruptionBlocked");
        messages.iter().any(|message| message.starts_with("the node stays, although") && message.contains(words))
    }
}
