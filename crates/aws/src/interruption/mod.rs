//! The provider's own loops: the queue, status checks, zonal shifts, capacity blocks and prices.

mod health;
mod messages;
mod metrics;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dovetail_cloud::{Inbox, Interruption, InterruptionKind};
use futures::future::join_all;
pub(crate) use metrics::Metrics;
use tokio::time::sleep;

use crate::Ec2;
use crate::api::{Aws, Error, Message};
use crate::fault::explain;

const LONG_POLL: Duration = Duration::from_secs(20);
const VISIBILITY: Duration = Duration::from_secs(20);
/// Short beside the two minutes of a spot warning.
const QUEUE_RETRY: Duration = Duration::from_secs(2);
const STATUS_PERIOD: Duration = Duration::from_secs(60);
const SHIFT_PERIOD: Duration = Duration::from_secs(30);
const REFRESH_PERIOD: Duration = Duration::from_secs(30);

/// Logs a loop's error when it begins or changes, and not each time round.
struct ErrorLog {
    task: &'static str,
    last_code: Option<String>,
}

impl ErrorLog {
    fn about(task: &'static str) -> Self {
        Self { task, last_code: None }
    }

    fn note<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        let code = outcome.as_ref().err().map(|error| error.code.clone());
        match &outcome {
            _ if code == self.last_code => {}
            Ok(_) => tracing::info!("can {} again", self.task),
            Err(error) => tracing::error!(error = explain(error), "cannot {}", self.task),
        }
        self.last_code = code;
        outcome.ok()
    }
}

impl<A: Aws> Ec2<A> {
    pub(crate) async fn run_watches(&self, inbox: &Inbox) {
        futures::join!(
            self.watch_queue(inbox),
            self.watch_statuses(inbox),
            self.watch_shifts(inbox),
            self.watch_blocks(inbox),
            self.watch_region(),
        );
    }

    async fn watch_queue(&self, inbox: &Inbox) {
        let Some(name) = self.settings.interruption_queue.as_deref().filter(|name| !name.is_empty()) else { return };
        let mut error_log = ErrorLog::about("read the interruption queue");
        let url = loop {
            match error_log.note(self.aws.get_queue_url(name).await) {
                Some(url) => break url,
                None => sleep(QUEUE_RETRY).await,
            }
        };
        loop {
            match error_log.note(self.aws.receive_message(&url, LONG_POLL, VISIBILITY).await) {
                Some(batch) => drop(join_all(batch.iter().map(|message| self.consume(&url, message, inbox))).await),
                None => sleep(QUEUE_RETRY).await,
            }
        }
    }

    /// A message is deleted once all that follows from it is on the cluster's objects. Until then it comes again.
    async fn consume(&self, url: &str, message: &Message, inbox: &Inbox) {
        let notice = messages::parse(&message.body).unwrap_or_else(|error| {
            let start: String = message.body.chars().take(200).collect();
            tracing::warn!(%error, ?start, "dropping a malformed message from the interruption queue");
            messages::Notice::default()
        });
        self.metrics.received(&notice, self.now());
        if deliver(inbox, notice.interruptions).await {
            match self.aws.delete_message(url, &message.receipt_handle).await {
                Ok(()) => self.metrics.deleted(),
                Err(error) => tracing::warn!(error = explain(&error), "cannot delete a handled message"),
            }
        }
    }

    /// The answer covers the whole account. The controller ignores instances that no claim has. A problem is delivered
    /// in each round for as long as it lasts, since the controller may spare its node at first.
    async fn watch_statuses(&self, inbox: &Inbox) {
        let mut error_log = ErrorLog::about("read instance status checks");
        let mut counted = BTreeSet::new();
        loop {
            if let Some(problems) = error_log.note(self.problems().await) {
                counted.retain(|id| problems.contains_key(id));
                for (id, (_, category)) in &problems {
                    if self.listing.lock().contains_key(id) && counted.insert(id.clone()) {
                        self.metrics.unhealthy(category);
                    }
                }
                let found = problems.into_iter().map(|(id, (kind, _))| Interruption { subject: id.into(), kind });
                deliver(inbox, found.collect()).await;
            }
            sleep(STATUS_PERIOD).await;
        }
    }

    async fn problems(&self) -> Result<BTreeMap<String, (InterruptionKind, &'static str)>, Error> {
        let mut problems = BTreeMap::new();
        for filter in health::filters() {
            for status in self.aws.describe_instance_status(&[filter]).await? {
                problems.extend(
                    health::worst_problem(&status, self.now()).map(|worst_problem| (status.instance_id, worst_problem)),
                );
            }
        }
        Ok(problems)
    }

    pub(crate) async fn read_shifts(&self) -> Result<(), crate::api::Error> {
        let shifts = self.aws.get_managed_resource(&self.eks_cluster().await?.arn).await?;
        self.zones.lock().shifts = shifts;
        Ok(())
    }

    async fn watch_shifts(&self, inbox: &Inbox) {
        if !self.settings.enable_zonal_shift {
            return;
        }
        let mut error_log = ErrorLog::about("read zonal shifts");
        let mut announced = BTreeSet::new();
        loop {
            error_log.note(self.read_shifts().await);
            let shifted = self.zones.lock().shifted(self.now());
            let change = |zone: &String| {
                let is_active = shifted.contains(zone);
                let kind =
                    if is_active { InterruptionKind::ZonalShiftActive } else { InterruptionKind::ZonalShiftCleared };
                Interruption { subject: zone.into(), kind }
            };
            let changes = shifted.symmetric_difference(&announced).map(change).collect();
            if deliver(inbox, changes).await {
                announced = shifted;
            }
            sleep(SHIFT_PERIOD).await;
        }
    }

    async fn watch_blocks(&self, inbox: &Inbox) {
        loop {
            let expiring = self.blocks.lock().expiring(self.now());
            let notice = |id: String| Interruption { subject: id.into(), kind: InterruptionKind::ReservationExpiring };
            deliver(inbox, expiring.into_iter().map(notice).collect()).await;
            sleep(REFRESH_PERIOD).await;
        }
    }

    /// The first load is left to the first class, whose status then reports any failure.
    async fn watch_region(&self) {
        loop {
            if !self.region.inventory().types.is_empty() {
                // The refresh logs its own faults, and fails only before the first load.
                drop(self.refresh_region().await);
            }
            sleep(REFRESH_PERIOD).await;
        }
    }
}

/// Whether all of them were handled.
async fn deliver(inbox: &Inbox, interruptions: Vec<Interruption>) -> bool {
    join_all(interruptions.into_iter().map(|each| inbox.handle(each))).await.into_iter().all(|handled| handled)
}
