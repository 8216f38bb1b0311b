//! Sends the reconciler's requests. They start in order and run concurrently.

pub(crate) mod bodies;
mod cloud;
pub(crate) mod kubernetes;

use std::sync::Arc;
use std::time::Instant;

use dovetail_cloud::Provider;
use dovetail_model::{Cluster, Kind};
use dovetail_reconciler::{Computation, Outcome, Request};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{PollNext, select_with_strategy};
use futures::{Stream, StreamExt};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use kube::Client;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::Sender;

use crate::api::Resource;
use crate::classes::Classes;
use crate::event_loop::Message;
use crate::leadership::LeaderGuard;
use crate::report::CloudMetrics;

/// Each call to the API server takes a connection of its own.
const CONCURRENT_CALLS: u32 = 32;

/// Sends requests from separate queues for the API server, for launches and for other cloud calls, so that a backlog in
/// one does not delay the others.
pub(crate) struct Writer<C> {
    runtime: Handle,
    messages: Sender<Message<C>>,
    kubernetes_permits: CallPermits,
    to_kubernetes: UnboundedSender<Request>,
    /// Served only while `to_kubernetes` is empty.
    to_kubernetes_later: UnboundedSender<Request>,
    to_launch: UnboundedSender<(Request, cloud::Call<C>)>,
    to_cloud: UnboundedSender<(Request, cloud::Call<C>)>,
}

impl<C: Send + Sync + 'static> Writer<C> {
    /// Starts the queues. Each request's outcome is sent exactly once to `messages`.
    pub(crate) fn start<P: Provider<Class = C>>(
        client: Client,
        quota: Quota,
        provider: Arc<P>,
        metrics: CloudMetrics,
        messages: Sender<Message<C>>,
        guard: &LeaderGuard,
    ) -> Self {
        let classes = Resource::of(Kind::NodeClass, P::CLASS_KIND);
        let ((to_kubernetes, first), (to_kubernetes_later, later)) = (unbounded(), unbounded());
        let queue = select_with_strategy(first, later, |(): &mut ()| PollNext::Left);
        let (kubernetes_permits, limiter, ours) = (CallPermits::new(), Some(RateLimiter::direct(quota)), guard.clone());
        tokio::spawn(serve(queue, kubernetes_permits.clone(), limiter, messages.clone(), move |request| {
            let client = client.clone();
            ours.clone().run(async move {
                // Build the call only now, since the bodies of thousands of queued requests would take much memory.
                let (outcome, reply) = match kubernetes::Call::of(&request, Some(classes)) {
                    Some(call) => call.perform(&client, &request).await,
                    None => (Outcome::Failed("it is no call to the API server".into()), None),
                };
                Finished { request, outcome, reply }
            })
        }));
        let [to_launch, to_cloud] = std::array::from_fn(|_| {
            let (sender, queue) = unbounded();
            let (provider, metrics, guard) = (provider.clone(), metrics.clone(), guard.clone());
            tokio::spawn(serve(queue, CallPermits::new(), None, messages.clone(), move |(request, call)| {
                let (provider, metrics) = (provider.clone(), metrics.clone());
                guard.clone().run(async move {
                    let outcome = cloud::Call::perform(&call, &*provider, &metrics).await;
                    Finished { request, outcome, reply: None }
                })
            }));
            sender
        });
        let runtime = Handle::current();
        Self { runtime, messages, kubernetes_permits, to_kubernetes, to_kubernetes_later, to_launch, to_cloud }
    }

    pub(crate) fn kubernetes_permits(&self) -> CallPermits {
        self.kubernetes_permits.clone()
    }

    /// Runs a computation on a thread of its own, so that it does not delay the event loop.
    pub(crate) fn run(&self, computation: Computation) {
        let (messages, is_search, began) = (self.messages.clone(), computation.is_search(), Instant::now());
        self.runtime.spawn(async move {
            let message = match tokio::task::spawn_blocking(|| computation.run()).await {
                Ok(answer) => Message::Computed(Box::new(answer), is_search.then(|| began.elapsed())),
                Err(_) => Message::ComputationPanicked,
            };
            messages.send(message).await.ok();
        });
    }

    /// Queues a request. The queues close only when the process ends, so a failure to queue can be ignored.
    pub(crate) fn submit<P: Provider<Class = C>>(&self, request: Request, cluster: &Cluster, classes: &Classes<P>) {
        if let Some(call) = cloud::Call::of(&request, classes) {
            let queue = if matches!(request, Request::Launch { .. }) { &self.to_launch } else { &self.to_cloud };
            queue.unbounded_send((request, call)).ok();
        } else {
            let queue = if request.can_wait(cluster) { &self.to_kubernetes_later } else { &self.to_kubernetes };
            queue.unbounded_send(request).ok();
        }
    }
}

/// Limits the number of concurrent calls. Each call holds one permit.
#[derive(Clone)]
pub(crate) struct CallPermits(Arc<Semaphore>);

impl CallPermits {
    fn new() -> Self {
        Self(Arc::new(Semaphore::new(CONCURRENT_CALLS as usize)))
    }

    /// Waits for the running calls to finish, and lets no new one start.
    pub(crate) async fn take_all(&self) {
        if let Ok(all) = self.0.acquire_many(CONCURRENT_CALLS).await {
            all.forget();
        }
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) request: Request,
    pub(crate) outcome: Outcome,
    pub(crate) reply: Option<kubernetes::Reply>,
}

async fn serve<C: Send + Sync + 'static, Item, F: Future<Output = Finished> + Send + 'static>(
    mut queue: impl Stream<Item = Item> + Unpin,
    permits: CallPermits,
    limiter: Option<DefaultDirectRateLimiter>,
    messages: Sender<Message<C>>,
    perform: impl Fn(Item) -> F,
) {
    while let Some(item) = queue.next().await {
        let permit = permits.0.clone().acquire_owned().await;
        if let Some(limiter) = &limiter {
            limiter.until_ready().await;
        }
        let (finished, messages) = (perform(item), messages.clone());
        tokio::spawn(async move {
            let finished = finished.await;
            drop(permit);
            messages.send(Message::Finished(Box::new(finished))).await.ok();
        });
    }
}
