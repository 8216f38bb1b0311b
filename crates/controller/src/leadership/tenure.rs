//! The time in which this replica may write. Every task that writes runs under it.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

#[derive(Debug, Clone)]
pub(crate) struct Tenure(watch::Sender<Term>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Term {
    Awaited,
    /// By both clocks, since the steady one stands still while the machine is suspended.
    Until(Instant, SystemTime),
    Unlimited,
}

impl Tenure {
    pub(crate) fn awaited() -> Self {
        Self(watch::Sender::new(Term::Awaited))
    }

    /// With no election.
    pub(crate) fn begin_unlimited(&self) {
        self.0.send_replace(Term::Unlimited);
    }

    pub(crate) fn has_begun(&self) -> bool {
        *self.0.borrow() != Term::Awaited
    }

    pub(crate) async fn begun(&self) {
        self.0.subscribe().wait_for(|term| *term != Term::Awaited).await.ok();
    }

    /// Runs `work` once the tenure has begun, and never resumes it after the end.
    ///
    /// A process that was frozen wakes all its tasks in any order, so each has to look for itself.
    pub(crate) async fn guard<T>(self, work: impl Future<Output = T>) -> T {
        self.begun().await;
        let mut work = pin!(work);
        poll_fn(|context| if self.has_ended() { Poll::Pending } else { work.as_mut().poll(context) }).await
    }

    /// A tenure that has ended stays so, however late a renewal is confirmed.
    pub(super) fn extend_to(&self, end: Instant) {
        if !self.has_ended() {
            self.0.send_replace(Term::Until(end, SystemTime::now() + end.duration_since(Instant::now())));
        }
    }

    pub(crate) fn end(&self) {
        self.0.send_replace(Term::Until(Instant::now(), SystemTime::UNIX_EPOCH));
    }

    pub(super) async fn ended(&self) {
        while !self.has_ended() {
            let term = *self.0.borrow();
            let Term::Until(end, _) = term else { return pending().await };
            sleep_until(end.min(Instant::now() + Duration::from_secs(1))).await;
        }
    }

    fn has_ended(&self) -> bool {
        matches!(*self.0.borrow(), Term::Until(steady, wall) if steady <= Instant::now() || wall <= SystemTime::now())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_runs_only_within_the_tenure() {
        let (tenure, began, writes) = (Tenure::awaited(), Instant::now(), Cell::new(0));
        let write_each_second = async {
            loop {
                writes.set(writes.get() + 1);
                sleep(Duration::from_secs(1)).await;
            }
        };
        let renewals = async {
            // The last is confirmed after the end.
            for (second, end) in [(3, 7), (5, 9), (12, 20)] {
                sleep_until(began + Duration::from_secs(second)).await;
                tenure.extend_to(began + Duration::from_secs(end));
            }
        };
        let both = async { tokio::join!(renewals, tenure.clone().guard(write_each_second)) };
        timeout(Duration::from_secs(30), both).await.unwrap_err();
        assert_eq!(writes.get(), 9 - 3);
    }
}
