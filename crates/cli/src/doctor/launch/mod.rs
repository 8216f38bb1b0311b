//! `dovetail doctor --launch`: one node and one pod, which are removed whatever happens.
//!
//! No controller takes part, so this works before the installation. Nothing is written to a pool or class, and there is
//! no NodeClaim.

mod clean_up;
mod objects;
mod progress;

use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use dovetail_aws::Ec2;
use dovetail_aws::doctor::{Survey, Trial, TrialError};
use dovetail_aws_sdk::Client;
use dovetail_cloud::ClusterFacts;
use dovetail_controller::Connection;
use dovetail_model::Pool;
use dovetail_offline::checks::Finding;
use dovetail_offline::doctor::choose_pool;
use objects::Objects;
use progress::{Poll, Progress, Stopped};
use serde_json::Value;

use super::TrialArgs;

pub(super) struct Context<'a> {
    pub(super) args: &'a TrialArgs,
    pub(super) connection: &'a Connection,
    pub(super) facts: &'a ClusterFacts,
    pub(super) ec2: &'a Ec2<Client>,
    pub(super) survey: &'a Survey,
}

/// Returns the steps. An error means that nothing was made.
pub(super) async fn run(cx: &Context<'_>, pools: &[&Pool], classes: &[&Value]) -> Result<Vec<Finding>> {
    let mut progress = Progress::start(cx.args.timeout)?;
    let name = format!("dovetail-doctor-{:012x}", RandomState::new().hash_one(()) >> 16);
    let objects = Objects::new(&name, cx.args);
    match plan(cx, pools, classes, &objects).await {
        Ok((mut trial, detail)) => {
            progress.pass("plan", detail);
            // A step that stops has recorded why.
            let _ = start(cx, &mut trial, &objects, &mut progress).await;
            clean_up::run(cx, &mut trial, &objects, &mut progress).await;
        }
        Err((cause, remedy)) => drop(progress.fail("plan", format!("nothing was launched: {cause}"), remedy)),
    }
    Ok(progress.into_steps())
}

/// Finds out all that can be known for free. An error is a cause and its remedy.
async fn plan<'a>(
    cx: &Context<'a>,
    pools: &[&'a Pool],
    classes: &[&Value],
    objects: &Objects<'_>,
) -> Result<(Trial<'a, Client>, String), (String, &'static str)> {
    const OTHER_POOL: &str = "Name another pool with --pool";
    const RIGHTS: &str = "Use a kubeconfig that allows it";
    let (name, price) = choose_pool(cx.survey, cx.facts, cx.args.pool.as_deref())?;
    let found = pools.iter().find(|pool| pool.meta.name == *name).and_then(|pool| {
        Some((pool, classes.iter().find(|class| class["metadata"]["name"] == *pool.template.class.name)?))
    });
    let (pool, class) = found.ok_or_else(|| (format!("NodePool {name} has no class"), OTHER_POOL))?;
    let trial = Trial::new(cx.ec2, pool, class, objects.name).map_err(|error| (error.cause, OTHER_POOL))?;

    let on_pods = (cx.args.namespace.as_str(), &["create", "get", "delete"][..]);
    let missing = cx.connection.own_missing_rights(&["list", "patch", "delete"], on_pods).await;
    let missing = missing.map_err(|error| (error.to_string(), RIGHTS))?;
    if !missing.is_empty() {
        return Err((format!("you may not {}", missing.join(", ")), RIGHTS));
    }
    let dry_run = cx.connection.create(&format!("{}?dryRun=All", objects.pods()), &objects.pod(objects.name)).await;
    dry_run.map_err(|cause| (format!("the pod would be refused: {cause}"), "Pass another --namespace or --image"))?;
    Ok((trial, format!("{} will have a node of NodePool {name}, for at most {price}", objects.name)))
}

async fn start(
    cx: &Context<'_>,
    trial: &mut Trial<'_, Client>,
    objects: &Objects<'_>,
    progress: &mut Progress,
) -> Result<(), Stopped> {
    const OF_AWS: &str = "Correct what AWS names. The findings above may say more";
    const OF_JOINING: &str = "Check the node role's access, and that the subnets and security groups reach the API \
                              server. `aws ec2 get-console-output` shows the boot for a short while yet";
    const OF_READINESS: &str =
        "Check that the CNI's DaemonSet tolerates every taint, and that the subnets reach its registry";
    const OF_POD: &str = "Check that the subnets reach the registry and have free addresses, or pass another --image";
    let connection = cx.connection;

    let profile = progress.step("class", OF_AWS, async || of_aws(trial.prepare(cx.facts).await)).await?;
    progress.pass("class", format!("it resolved, with the instance profile {profile}"));

    let instance = progress.step("instance", OF_AWS, async || of_aws(trial.launch().await)).await?;
    progress
        .pass("instance", format!("EC2 launched {}, a {} in {}", instance.id, instance.instance_type, instance.zone));

    let node = progress.step("join", OF_JOINING, async || objects.registered(connection).await).await?;
    progress.pass("join", format!("the Node {node} registered, with a taint that keeps other pods off"));

    progress.step("ready", OF_READINESS, async || objects.node_is_ready(connection).await).await?;
    progress.pass("ready", "the node is Ready");

    progress.step("pod", OF_POD, async || objects.pod_runs(connection, &node).await).await?;
    progress.pass("pod", format!("{}/{} runs on the node", cx.args.namespace, objects.name));
    Ok(())
}

fn of_aws<T>(answer: Result<T, TrialError>) -> Poll<T> {
    match answer {
        Ok(value) => Poll::Done(value),
        Err(TrialError { cause, may_pass: true }) => Poll::Waiting(cause),
        Err(TrialError { cause, may_pass: false }) => Poll::Failed(cause),
    }
}
