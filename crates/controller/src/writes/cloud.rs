//! Carries writes to the provider.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dovetail_cloud::{Provider, Target, Termination};
use dovetail_model::{Attempt, Claim, LaunchError};
use dovetail_planner::{Outcome, Write};

use crate::report::CloudMetrics;

const TIMEOUT: Duration = Duration::from_secs(60);

/// One write, with all that the provider needs for it.
pub(super) enum Call<C> {
    /// The class, or why there is none.
    Launch(Box<Claim>, Result<Arc<C>, String>),
    Terminate(Option<Target>),
    List,
}

impl<C> Call<C> {
    pub(super) fn of(write: &Write, class_named: impl Fn(&str) -> Result<Arc<C>, String>) -> Option<Self> {
        match write {
            Write::Launch { claim } => Some(Self::Launch(claim.clone(), class_named(&claim.spec.class.name))),
            Write::Terminate { claim, claim_uid, provider_id } => {
                let by_claim = claim_uid.clone().map(|uid| Target::Claim { name: claim.clone(), uid });
                Some(Self::Terminate(provider_id.clone().map(Target::ProviderId).or(by_claim)))
            }
            Write::ListInstances => Some(Self::List),
            _ => None,
        }
    }

    pub(super) async fn perform<P: Provider<Class = C>>(&self, provider: &P, metrics: &CloudMetrics) -> Outcome {
        let began = Instant::now();
        let outcome = tokio::time::timeout(TIMEOUT, self.ask(provider)).await;
        let outcome = outcome.unwrap_or_else(|_| Outcome::Failed(format!("no reply within {} s", TIMEOUT.as_secs())));
        let method = match self {
            Self::Launch(..) => "Create",
            Self::Terminate(_) => "Delete",
            Self::List => "List",
        };
        metrics.record(P::NAME, method, began.elapsed(), &outcome);
        outcome
    }

    async fn ask<P: Provider<Class = C>>(&self, provider: &P) -> Outcome {
        let result = match self {
            Self::Launch(claim, Ok(class)) => {
                let launched = provider.launch(claim, Attempt { number: 1, may_be_repeat: true }, class).await;
                let launched = launched.map(|launch| launch.instance);
                return launched.map_or_else(Outcome::LaunchFailed, |instance| Outcome::Launched(Box::new(instance)));
            }
            Self::Launch(_, Err(problem)) => return Outcome::LaunchFailed(LaunchError::ClassNotReady(problem.clone())),
            Self::Terminate(Some(target)) => provider.terminate(target).await.map(|progress| match progress {
                Termination::Begun => Outcome::Terminating,
                Termination::Complete | Termination::NotFound => Outcome::Terminated,
            }),
            Self::Terminate(None) => return Outcome::Failed("neither a provider ID nor a claim's UID is known".into()),
            Self::List => provider.list().await.map(Outcome::Instances),
        };
        result.unwrap_or_else(|error| Outcome::Failed(error.to_string()))
    }
}
