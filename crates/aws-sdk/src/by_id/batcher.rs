//! Gathers concurrent questions about single instances into one request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use dovetail_aws::api::{Action, Error};
use futures::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use crate::metrics::Metrics;
use crate::transport::{MAX_FILTER_VALUES, incomplete};

/// How long the first question waits for company.
const WINDOW: Duration = Duration::from_millis(50);
/// A slow batch should not hold up the next. Beyond this many, questions wait and make the next batch larger.
const CONCURRENT_BATCHES: usize = 4;

pub(super) type Answers<T> = BTreeMap<String, Result<T, Error>>;

struct Question<T> {
    id: String,
    asked: Instant,
    reply: oneshot::Sender<Result<T, Error>>,
}

pub(super) struct Batcher<T> {
    action: Action,
    questions: mpsc::UnboundedSender<Question<T>>,
}

impl<T: Clone + Send + Sync + 'static> Batcher<T> {
    /// Batches run in a task of their own, so a caller that gives up takes no other with it. It ends with the batcher.
    pub(super) fn start<F>(
        action: Action,
        name: &'static str,
        metrics: Metrics,
        answer: impl Fn(Vec<String>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Answers<T>> + Send + 'static,
    {
        let (questions, queue) = mpsc::unbounded_channel();
        tokio::spawn(stream::unfold(queue, gather).for_each_concurrent(CONCURRENT_BATCHES, move |batch| {
            let waited = batch.first().map(|question| question.asked.elapsed()).unwrap_or_default();
            metrics.record_batch(name, batch.len(), waited);
            let ids: BTreeSet<_> = batch.iter().map(|question| question.id.clone()).collect();
            deliver(answer(ids.into_iter().collect()), batch)
        }));
        Self { action, questions }
    }

    pub(super) async fn ask(&self, id: &str) -> Result<T, Error> {
        if !is_instance_id(id) {
            let message = format!("{id:?} is not an instance ID");
            return Err(Error::refused(self.action, "InvalidInstanceID.Malformed", message));
        }
        let (reply, answer) = oneshot::channel();
        self.questions.send(Question { id: id.to_owned(), asked: Instant::now(), reply }).ok();
        answer.await.unwrap_or_else(|_| Err(incomplete(self.action, id)))
    }
}

type Queue<T> = mpsc::UnboundedReceiver<Question<T>>;

async fn gather<T>(mut queue: Queue<T>) -> Option<(Vec<Question<T>>, Queue<T>)> {
    loop {
        let mut batch = vec![queue.recv().await?];
        tokio::time::sleep(WINDOW).await;
        batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_FILTER_VALUES - 1));
        // A termination that nobody waits for may no longer be wanted.
        batch.retain(|question| !question.reply.is_closed());
        if !batch.is_empty() {
            return Some((batch, queue));
        }
    }
}

async fn deliver<T: Clone>(answers: impl Future<Output = Answers<T>>, batch: Vec<Question<T>>) {
    let answers = answers.await;
    for question in batch {
        if let Some(answer) = answers.get(&question.id) {
            question.reply.send(answer.clone()).ok();
        }
    }
}

/// IDs come from cluster objects. In a filter, anything else could be a wildcard or fail the whole batch.
fn is_instance_id(id: &str) -> bool {
    id.strip_prefix("i-")
        .is_some_and(|rest| (1..=32).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
