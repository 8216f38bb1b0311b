//! How a provider tells the controller of interruptions.

use std::time::Duration;

use dovetail_model::Interruption;
use tokio::sync::{mpsc, oneshot};

/// Less than the time for which a queue hides a message that has been read.
const TIMEOUT: Duration = Duration::from_secs(15);
const BACKLOG: usize = 64;

#[derive(Debug, Clone)]
pub struct Inbox(mpsc::Sender<Delivery>);

/// An interruption, as the controller receives it.
#[derive(Debug)]
pub struct Delivery {
    pub interruption: Interruption,
    pub acknowledge: oneshot::Sender<()>,
}

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Delivery>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (Self(sender), receiver)
    }

    /// Returns `true` once all that follows from the interruption is on the cluster's objects, which is at once if
    /// it concerns no claim. Only then may its message be deleted: otherwise it must come again, which is harmless.
    ///
    /// It gives up after 15 s, so hand in the interruptions of a batch side by side.
    pub async fn handle(&self, interruption: Interruption) -> bool {
        let (acknowledge, acknowledged) = oneshot::channel();
        let handled =
            async { self.0.send(Delivery { interruption, acknowledge }).await.is_ok() && acknowledged.await.is_ok() };
        tokio::time::timeout(TIMEOUT, handled).await.unwrap_or(false)
    }
}
