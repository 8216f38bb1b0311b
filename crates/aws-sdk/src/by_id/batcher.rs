//! Combines concurrent calls about single instances into one request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use dovetail_aws::api::{Action, Error};
use futures::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use crate::metrics::Metrics;
use crate::transport::{MAX_FILTER_VALUES, incomplete};

/// How long the first call of a batch waits for others.
const WINDOW: Duration = Duration::from_millis(50);
/// Batches run concurrently, so that a slow one does not delay the next. Beyond this many, calls wait and make the next
/// batch larger.
const CONCURRENT_BATCHES: usize = 4;

pub(super) type Results<T> = BTreeMap<String, Result<T, Error>>;

struct QueuedCall<T> {
    id: String,
    queued_at: Instant,
    reply: oneshot::Sender<Result<T, Error>>,
}

pub(super) struct Batcher<T> {
    action: Action,
    calls: mpsc::UnboundedSender<QueuedCall<T>>,
}

impl<T: Clone + Send + Sync + 'static> Batcher<T> {
    /// Starts the task that sends batches. A caller that is cancelled therefore does not cancel the other calls of its
    /// batch. The task ends when the batcher is dropped.
    pub(super) fn start<F>(
        action: Action,
        name: &'static str,
        metrics: Metrics,
        send_batch: impl Fn(Vec<String>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Results<T>> + Send + 'static,
    {
        let (calls, queue) = mpsc::unbounded_channel();
        tokio::spawn(stream::unfold(queue, gather).for_each_concurrent(CONCURRENT_BATCHES, move |batch| {
            let waited = batch.first().map(|call| call.queued_at.elapsed()).unwrap_or_default();
            metrics.record_batch(name, batch.len(), waited);
            let ids: BTreeSet<_> = batch.iter().map(|call| call.id.clone()).collect();
            deliver(send_batch(ids.into_iter().collect()), batch)
        }));
        Self { action, calls }
    }

    pub(super) async fn call(&self, id: &str) -> Result<T, Error> {
        if !is_instance_id(id) {
            let message = format!("{id:?} is not an instance ID");
            return Err(Error::refused(self.action, "InvalidInstanceID.Malformed", message));
        }
        let (reply, result) = oneshot::channel();
        self.calls.send(QueuedCall { id: id.to_owned(), queued_at: Instant::now(), reply }).ok();
        result.await.unwrap_or_else(|_| Err(incomplete(self.action, id)))
    }
}

type Queue<T> = mpsc::UnboundedReceiver<QueuedCall<T>>;

async fn gather<T>(mut queue: Queue<T>) -> Option<(Vec<QueuedCall<T>>, Queue<T>)> {
    loop {
        let mut batch = vec![queue.recv().await?];
        tokio::time::sleep(WINDOW).await;
        batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_FILTER_VALUES - 1));
        // Drop cancelled calls, since a termination that nobody waits for may no longer be wanted.
        batch.retain(|call| !call.reply.is_closed());
        if !batch.is_empty() {
            return Some((batch, queue));
        }
    }
}

async fn deliver<T: Clone>(results: impl Future<Output = Results<T>>, batch: Vec<QueuedCall<T>>) {
    let results = results.await;
    for call in batch {
        if let Some(result) = results.get(&call.id) {
            call.reply.send(result.clone()).ok();
        }
    }
}

/// Whether the text is an instance ID. IDs come from cluster objects, and any other text in a filter could act as a
/// wildcard or fail the whole batch.
fn is_instance_id(id: &str) -> bool {
    id.strip_prefix("i-")
        .is_some_and(|rest| (1..=32).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
