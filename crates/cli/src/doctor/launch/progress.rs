//! Runs the steps of a trial until a deadline or a signal, and reports each as it ends.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use dovetail_offline::checks::{Finding, Severity, Topic};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::doctor::report::line_of_step;
use crate::printable;

pub(super) const POLL: Duration = Duration::from_secs(1);

/// The outcome of one try of a step.
pub(super) enum Poll<T> {
    Done(T),
    /// Says what is awaited.
    Waiting(String),
    Failed(String),
}

/// A step has failed, and has been recorded.
pub(super) struct Stopped;

pub(super) struct Progress {
    steps: Vec<Finding>,
    began: Instant,
    timeout: Duration,
    is_interrupted: watch::Receiver<bool>,
}

impl Progress {
    /// From here on a signal does not end the process, so that it always cleans up.
    pub(super) fn start(timeout: Duration) -> Result<Self> {
        let (sender, is_interrupted) = watch::channel(false);
        on_signals(move || {
            say("Interrupted. Please wait while what was made is removed.");
            sender.send_replace(true);
        })?;
        Ok(Self { steps: Vec::new(), began: Instant::now(), timeout, is_interrupted })
    }

    /// Tries until the step is done. A try is never dropped halfway, since what it makes must be known to be removed.
    pub(super) async fn step<T>(
        &mut self,
        step: &str,
        remedy: &str,
        mut attempt: impl AsyncFnMut() -> Poll<T>,
    ) -> Result<T, Stopped> {
        let mut awaited = String::from("it had not begun");
        loop {
            if *self.is_interrupted.borrow() {
                return Err(self.fail(step, format!("interrupted: {awaited}"), "Run this again"));
            }
            if self.began.elapsed() >= self.timeout {
                let detail = format!("not done within the --timeout of {} s: {awaited}", self.timeout.as_secs());
                return Err(self.fail(step, detail, remedy));
            }
            match attempt().await {
                Poll::Done(value) => return Ok(value),
                Poll::Waiting(cause) => awaited = cause,
                Poll::Failed(cause) => return Err(self.fail(step, cause, remedy)),
            }
            sleep(POLL).await;
        }
    }

    pub(super) fn pass(&mut self, step: &str, detail: impl Display) {
        self.record(Severity::Passed, step, detail.to_string(), String::new());
    }

    pub(super) fn fail(&mut self, step: &str, detail: impl Display, remedy: impl Display) -> Stopped {
        self.record(Severity::Failed, step, detail.to_string(), remedy.to_string());
        Stopped
    }

    pub(super) fn into_steps(self) -> Vec<Finding> {
        self.steps
    }

    fn record(&mut self, severity: Severity, step: &str, detail: String, remedy: String) {
        let finding = Finding { severity, topic: Topic::Launch, subject: step.into(), detail, remedy };
        say(&format!("{:>4} s  {}", self.began.elapsed().as_secs(), line_of_step(&finding)));
        self.steps.push(finding);
    }
}

fn say(line: &str) {
    // The terminal may have closed, and the instance must still be removed.
    let _ = writeln!(io::stderr(), "{}", printable::line(line));
}

#[cfg(unix)]
fn on_signals(notify: impl Fn() + Clone + Send + 'static) -> Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()] {
        let (mut signals, notify) = (signal(kind)?, notify.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                notify();
            }
        });
    }
    Ok(())
}

#[cfg(not(unix))]
fn on_signals(notify: impl Fn() + Send + 'static) -> Result<()> {
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            notify();
        }
    });
    Ok(())
}
