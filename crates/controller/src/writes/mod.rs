//! Runs the planner's writes side by side, each starting in its turn.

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
use crate::decider::Message;
use crate::leadership::Tenure;
use crate::report::CloudMetrics;

/// Each call to the API server takes a connection of its own.
const CONCURRENT_CALLS: u32 = 32;

/// Separate queues, so that a slow API server, a crowd of launches and the cloud's other calls hold up only their own.
pub(crate) struct Writer<C> {
    runtime: Handle,
    inputs: Sender<Message<C>>,
    kubernetes_slots: Slots,
    to_kubernetes: UnboundedSender<Request>,
    /// Served only while `to_kubernetes` is empty.
    to_kubernetes_later: UnboundedSender<Request>,
    to_launch: UnboundedSender<(Request, cloud::Call<C>)>,
    to_cloud: UnboundedSender<(Request, cloud::Call<C>)>,
}

impl<C: Send + Sync + 'static> Writer<C> {
    /// Each write comes back exactly once, on `inputs`.
    pub(crate) fn start<P: Provider<Class = C>>(
        client: Client,
        quota: Quota,
        provider: Arc<P>,
        metrics: CloudMetrics,
        inputs: Sender<Message<C>>,
        tenure: &Tenure,
    ) -> Self {
        let classes = Resource::of(Kind::NodeClass, P::CLASS_KIND);
        let ((to_kubernetes, first), (to_kubernetes_later, later)) = (unbounded(), unbounded());
        let queue = select_with_strategy(first, later, |(): &mut ()| PollNext::Left);
        let (kubernetes_slots, limiter, ours) = (Slots::new(), Some(RateLimiter::direct(quota)), tenure.clone());
        tokio::spawn(serve(queue, kubernetes_slots.clone(), limiter, inputs.clone(), move |write| {
            let client = client.clone();
            ours.clone().guard(async move {
                // Made only now, since thousands of waiting bodies would take much memory.
                let (outcome, reply) = match kubernetes::Call::of(&write, Some(classes)) {
                    Some(call) => call.perform(&client, &write).await,
                    None => (Outcome::Failed("it is no call to the API server".into()), None),
                };
                Finished { write, outcome, reply }
            })
        }));
        let [to_launch, to_cloud] = std::array::from_fn(|_| {
            let (sender, queue) = unbounded();
            let (provider, metrics, tenure) = (provider.clone(), metrics.clone(), tenure.clone());
            tokio::spawn(serve(queue, Slots::new(), None, inputs.clone(), move |(write, call)| {
                let (provider, metrics) = (provider.clone(), metrics.clone());
                tenure.clone().guard(async move {
                    let outcome = cloud::Call::perform(&call, &*provider, &metrics).await;
                    Finished { write, outcome, reply: None }
                })
            }));
            sender
        });
        let runtime = Handle::current();
        Self { runtime, inputs, kubernetes_slots, to_kubernetes, to_kubernetes_later, to_launch, to_cloud }
    }

    pub(crate) fn kubernetes_slots(&self) -> Slots {
        self.kubernetes_slots.clone()
    }

    /// Runs a job on a thread of its own, so that it delays no step.
    pub(crate) fn run(&self, job: Computation) {
        let (inputs, is_search, began) = (self.inputs.clone(), job.is_search(), Instant::now());
        self.runtime.spawn(async move {
            let input = match tokio::task::spawn_blocking(|| job.run()).await {
                Ok(answer) => Message::Answered(Box::new(answer), is_search.then(|| began.elapsed())),
                Err(_) => Message::JobPanicked,
            };
            inputs.send(input).await.ok();
        });
    }

    /// The queues close only when the process ends, so a write that they refuse needs no answer.
    pub(crate) fn submit<P: Provider<Class = C>>(&self, write: Request, cluster: &Cluster, classes: &Classes<P>) {
        if let Some(call) = cloud::Call::of(&write, classes) {
            let queue = if matches!(write, Request::Launch { .. }) { &self.to_launch } else { &self.to_cloud };
            queue.unbounded_send((write, call)).ok();
        } else {
            let queue = if write.can_wait(cluster) { &self.to_kubernetes_later } else { &self.to_kubernetes };
            queue.unbounded_send(write).ok();
        }
    }
}

/// Each call under way holds one.
#[derive(Clone)]
pub(crate) struct Slots(Arc<Semaphore>);

impl Slots {
    fn new() -> Self {
        Self(Arc::new(Semaphore::new(CONCURRENT_CALLS as usize)))
    }

    /// Waits for the calls under way, and lets no other begin.
    pub(crate) async fn take_all(&self) {
        if let Ok(all) = self.0.acquire_many(CONCURRENT_CALLS).await {
            all.forget();
        }
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) write: Request,
    pub(crate) outcome: Outcome,
    pub(crate) reply: Option<kubernetes::Reply>,
}

async fn serve<C: Send + Sync + 'static, Item, F: Future<Output = Finished> + Send + 'static>(
    mut queue: impl Stream<Item = Item> + Unpin,
    slots: Slots,
    limiter: Option<DefaultDirectRateLimiter>,
    inputs: Sender<Message<C>>,
    perform: impl Fn(Item) -> F,
) {
    while let Some(item) = queue.next().await {
        let slot = slots.0.clone().acquire_owned().await;
        if let Some(limiter) = &limiter {
            limiter.until_ready().await;
        }
        let (finished, inputs) = (perform(item), inputs.clone());
        tokio::spawn(async move {
            let finished = finished.await;
            drop(slot);
            inputs.send(Message::Finished(Box::new(finished))).await.ok();
        });
    }
}
