//! Removes all that a trial has made. No signal stops this, and a failure of one part does not stop the next.

use std::time::Duration;

use dovetail_aws::Ec2;
use dovetail_aws::doctor::{Ending, TRIAL_KEY, Trial};
use dovetail_aws_sdk::Client;
use dovetail_cloud::Provider;
use dovetail_offline::doctor::remove_by_hand;
use tokio::time::{Instant, sleep};

use super::Context;
use super::objects::Objects;
use super::progress::{POLL, Progress};

const LONGEST_TERMINATION: Duration = Duration::from_mins(5);

pub(super) async fn run(
    cx: &Context<'_>,
    trial: &mut Trial<'_, Client>,
    objects: &Objects<'_>,
    progress: &mut Progress,
) {
    let (name, region) = (objects.name, &cx.survey.region);
    // The instance goes first: it costs money, and while it runs its kubelet could still register.
    let ending = terminate(trial).await;
    let ids = trial.instances().collect::<Vec<_>>().join(" ");
    match ending {
        Ok(Ending::NeverLaunched) => progress.pass("terminate", "no instance was launched"),
        Ok(Ending::Terminated) => progress.pass("terminate", format!("{ids} is terminated")),
        Ok(Ending::ShuttingDown) => progress.pass("terminate", format!("{ids} is still shutting down")),
        Ok(Ending::Unseen) | Err(_) => {
            let cause = ending.err().unwrap_or("EC2 does not show it".into());
            let remedy = match ids.is_empty() {
                true => format!("Terminate any instance in {region} with the tag {TRIAL_KEY}={name}"),
                false => format!("Run {}", remove_by_hand(region, &ids)),
            };
            progress.fail("terminate", format!("AN INSTANCE MAY STILL BE RUNNING: {cause}"), remedy);
        }
    }
    match objects.delete(cx.connection).await {
        Ok(()) => progress.pass("delete", "no pod or Node of the trial is left"),
        Err(cause) => {
            let remedy = format!("Run `kubectl -n {} delete pods,nodes -l {TRIAL_KEY}={name}`", cx.args.namespace);
            progress.fail("delete", cause, remedy);
        }
    }
    match trial.release().await {
        Ok(()) => progress.pass("release", "no launch template or instance profile of the trial is left"),
        Err(error) => {
            let remedy = format!("Delete those with the tag karpenter.k8s.aws/ec2nodeclass={name}");
            progress.fail("release", format!("a launch template or instance profile may be left: {error}"), remedy);
        }
    }
}

async fn terminate(trial: &mut Trial<'_, Client>) -> Result<Ending, String> {
    let began = Instant::now();
    loop {
        let ending = trial.terminate().await;
        let patience = match &ending {
            Ok(Ending::NeverLaunched | Ending::Terminated) => Duration::ZERO,
            Err(error) if !error.may_pass => Duration::ZERO,
            // The request that got no answer most likely launched nothing.
            Ok(Ending::Unseen) if trial.instances().next().is_none() => Ec2::<Client>::VISIBILITY_LAG,
            _ => LONGEST_TERMINATION,
        };
        if began.elapsed() >= patience {
            return ending.map_err(|error| error.cause);
        }
        sleep(POLL).await;
    }
}
