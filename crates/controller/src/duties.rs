//! What the provider does of its own accord, once the cluster has been read.

use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::{Inbox, Provider};
use tokio::sync::mpsc::Sender;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::decider::Message;

const HOUSE_KEEPING_PERIOD: Duration = Duration::from_mins(1);
const HOUSE_KEEPING_TIMEOUT: Duration = Duration::from_mins(5);

pub(crate) async fn perform<P: Provider>(provider: Arc<P>, inputs: Sender<Message<P::Class>>) {
    let (inbox, mut deliveries) = Inbox::new();
    let deliver = async {
        while let Some(delivery) = deliveries.recv().await {
            inputs.send(Message::Interrupted(delivery)).await.ok();
        }
    };
    tokio::join!(provider.watch(inbox), deliver, keep_house(&*provider, &inputs));
}

async fn keep_house<P: Provider>(provider: &P, inputs: &Sender<Message<P::Class>>) {
    loop {
        let (reply, census) = oneshot::channel();
        inputs.send(Message::Census(reply)).await.ok();
        if let Ok(in_use) = census.await {
            match timeout(HOUSE_KEEPING_TIMEOUT, provider.keep_house(&in_use)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(%error, "could not clean up in the cloud"),
                Err(error) => tracing::warn!(%error, "could not clean up in the cloud"),
            }
        }
        sleep(HOUSE_KEEPING_PERIOD).await;
    }
}
