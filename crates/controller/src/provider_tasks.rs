//! The provider's background tasks: receiving interruptions and collecting garbage. They start once the cluster has
//! been read.

use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::{Inbox, Provider};
use tokio::sync::mpsc::Sender;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::event_loop::Message;

const GARBAGE_COLLECTION_PERIOD: Duration = Duration::from_mins(1);
const GARBAGE_COLLECTION_TIMEOUT: Duration = Duration::from_mins(5);

pub(crate) async fn run<P: Provider>(provider: Arc<P>, messages: Sender<Message<P::Class>>) {
    let (inbox, mut deliveries) = Inbox::new();
    let deliver = async {
        while let Some(delivery) = deliveries.recv().await {
            messages.send(Message::Interrupted(delivery)).await.ok();
        }
    };
    tokio::join!(provider.watch(inbox), deliver, collect_garbage(&*provider, &messages));
}

async fn collect_garbage<P: Provider>(provider: &P, messages: &Sender<Message<P::Class>>) {
    loop {
        let (reply, in_use_reply) = oneshot::channel();
        messages.send(Message::ListInUse(reply)).await.ok();
        if let Ok(in_use) = in_use_reply.await {
            match timeout(GARBAGE_COLLECTION_TIMEOUT, provider.collect_garbage(&in_use)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(%error, "could not clean up in the cloud"),
                Err(error) => tracing::warn!(%error, "could not clean up in the cloud"),
            }
        }
        sleep(GARBAGE_COLLECTION_PERIOD).await;
    }
}
