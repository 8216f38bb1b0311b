//! Describes and terminates instances in batches, so that one bad ID does not fail the other calls.

mod batcher;

use std::sync::Arc;

use aws_sdk_ec2::Client as Ec2;
use aws_sdk_ec2::types::InstanceStateChange;
use dovetail_aws::api::{Action, Error, Filter, Instance, InstanceState};

use crate::replies;
use crate::transport::{Call, Cause, Transport};
use batcher::{Batcher, Results};

pub(crate) struct ById {
    descriptions: Batcher<Option<Instance>>,
    terminations: Batcher<Option<InstanceState>>,
}

impl ById {
    pub(crate) fn start(transport: &Arc<Transport>, ec2: &Ec2) -> Self {
        let describer = Sender { transport: transport.clone(), ec2: ec2.clone() };
        let (terminator, metrics) = (describer.clone(), &transport.metrics);
        Self {
            descriptions: Batcher::start(
                Action::DescribeInstances,
                "describe_instances",
                metrics.clone(),
                move |ids| describer.clone().describe(ids),
            ),
            terminations: Batcher::start(
                Action::TerminateInstances,
                "terminate_instances",
                metrics.clone(),
                move |ids| terminator.clone().terminate(ids),
            ),
        }
    }

    pub(crate) async fn describe(&self, id: &str) -> Result<Option<Instance>, Error> {
        self.descriptions.call(id).await
    }

    pub(crate) async fn terminate(&self, id: &str) -> Result<Option<InstanceState>, Error> {
        self.terminations.call(id).await
    }
}

#[derive(Clone)]
struct Sender {
    transport: Arc<Transport>,
    ec2: Ec2,
}

impl Sender {
    /// Uses a filter, which skips an unknown ID. The parameter `InstanceIds` would fail the whole request.
    async fn describe(self, ids: Vec<String>) -> Results<Option<Instance>> {
        let filters = [Filter::new("instance-id", &ids)];
        let send = |filters, token| self.ec2.describe_instances().set_filters(filters).set_next_token(token).send();
        let found = self
            .transport
            .search(Action::DescribeInstances, &filters, send, replies::page_of_instances, |it| it.instance_id())
            .await
            .map(|found| found.into_iter().map(replies::instance).collect::<Vec<_>>());
        let result = |id: &String| match &found {
            Ok(found) => Ok(found.iter().find(|instance| instance.id == *id).cloned()),
            Err(error) => Err(error.clone()),
        };
        ids.iter().map(|id| (id.clone(), result(id))).collect()
    }

    /// EC2 refuses a whole request for one instance that is unknown, protected or not ours. A refused batch is
    /// therefore split until each refusal is of one instance.
    async fn terminate(self, ids: Vec<String>) -> Results<Option<InstanceState>> {
        let mut results = Results::new();
        let mut batches = vec![ids];
        let mut may_have_acted = false;
        while let Some(ids) = batches.pop() {
            let call = Call { terminations: ids.len() as u32, ..Action::TerminateInstances.into() };
            let request = self.ec2.terminate_instances().set_instance_ids(Some(ids.clone()));
            match self.transport.send(call, || request.clone().send()).await {
                Ok(reply) => results.extend(reply.terminating_instances().iter().filter_map(new_state)),
                Err(failure) if failure.cause == Cause::Refused && ids.len() > 1 => {
                    // Even if one instance is protected, EC2 terminates those in other zones.
                    may_have_acted |= failure.error.may_have_acted || failure.error.code == "OperationNotPermitted";
                    batches.extend(split(ids, &failure.error.message));
                }
                Err(failure) => {
                    let error =
                        Error { may_have_acted: may_have_acted || failure.error.may_have_acted, ..failure.error };
                    let result = if error.code == "InvalidInstanceID.NotFound" { Ok(None) } else { Err(error) };
                    results.extend(ids.into_iter().map(|id| (id, result.clone())));
                }
            }
        }
        results
    }
}

fn new_state(change: &InstanceStateChange) -> Option<(String, Result<Option<InstanceState>, Error>)> {
    Some((change.instance_id.clone()?, Ok(Some(replies::instance_state(change.current_state())))))
}

/// Splits a refused batch into the IDs that the message names and the rest, or else into halves. Reading the message
/// only saves requests: each instance's result still comes from a request, and not from the message.
fn split(mut ids: Vec<String>, refusal: &str) -> [Vec<String>; 2] {
    let (named, others): (Vec<_>, Vec<_>) = ids.iter().cloned().partition(|id| refusal.contains(id));
    if named.is_empty() || others.is_empty() { [ids.split_off(ids.len() / 2), ids] } else { [named, others] }
}
