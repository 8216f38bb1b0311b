//! Limits writes to the time in which this replica leads. Every task that writes runs under a [`LeaderGuard`].

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

#[derive(Debug, Clone)]
pub(crate) struct LeaderGuard(watch::Sender<Term>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Term {
    NotBegun,
    /// The end of the term on both clocks, since the monotonic one stops while the machine is suspended.
    Until(Instant, SystemTime),
    Unlimited,
}

impl LeaderGuard {
    pub(crate) fn new() -> Self {
        Self(watch::Sender::new(Term::NotBegun))
    }

    /// Allows writes from now on. This is for running without leader election.
    pub(crate) fn begin_unlimited(&self) {
        self.0.send_replace(Term::Unlimited);
    }

    pub(crate) fn has_begun(&self) -> bool {
        *self.0.borrow() != Term::NotBegun
    }

    pub(crate) async fn begun(&self) {
        self.0.subscribe().wait_for(|term| *term != Term::NotBegun).await.ok();
    }

    /// Runs `work` once this replica leads, and never polls it again after leadership ends.
    ///
    /// A process that was frozen wakes its tasks in any order, so each task must check the term itself.
    pub(crate) async fn run<T>(self, work: impl Future<Output = T>) -> T {
        self.begun().await;
        let mut work = pin!(work);
        poll_fn(|context| if self.has_ended() { Poll::Pending } else { work.as_mut().poll(context) }).await
    }

    /// Extends the term. Leadership that has ended is never revived, even if a renewal is confirmed late.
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
        matches!(*self.0.borrow(), Term::Until(monotonic, wall) if monotonic <= Instant::now() || wall <= SystemTime::now())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_runs_only_while_leading() {
        let (guard, began, writes) = (LeaderGuard::new(), Instant::now(), Cell::new(0));
        let write_each_second = async {
            loop {
                writes.set(writes.get() + 1);
                sleep(Duration::from_secs(1)).await;
            }
        };
        let renewals = async {
            // The last renewal is confirmed after the term has ended.
            for (second, end) in [(3, 7), (5, 9), (12, 20)] {
                sleep_until(began + Duration::from_secs(second)).await;
                guard.extend_to(began + Duration::from_secs(end));
            }
        };
        let both = async { tokio::join!(renewals, guard.clone().run(write_each_second)) };
        timeout(Duration::from_secs(30), both).await.unwrap_err();
        assert_eq!(writes.get(), 9 - 3);
    }
}
