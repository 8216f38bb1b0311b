//! Calls about single instances share requests, but not their failures.

use std::time::Duration;

use dovetail_aws::api::{Aws, Error, InstanceState};
use futures::future::join_all;
use tokio::time::timeout;

use crate::instance_id;
use crate::script::{Reply, Request, Script, error, throttled};

fn shutting_down(request: &Request) -> Reply {
    let item = |id| {
        format!("<item><instanceId>{id}</instanceId><currentState><name>shutting-down</name></currentState></item>")
    };
    let items: String = request.values("InstanceId").into_iter().map(item).collect();
    request.answer(&format!("<instancesSet>{items}</instancesSet>"))
}

async fn terminate(script: &Script, count: usize) -> Vec<Result<Option<InstanceState>, Error>> {
    let aws = script.client();
    join_all((0..count).map(async |number| aws.terminate_instance(&instance_id(number)).await)).await
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_names_no_instance_is_narrowed_down_to_the_one_at_fault() {
    let script = Script::new(|request| {
        let is_ours = !request.values("InstanceId").contains(&&*instance_id(37));
        if is_ours { shutting_down(request) } else { error(403, "UnauthorizedOperation", "Not authorized.") }
    });

    let mut answers = terminate(&script, 64).await;

    assert!(answers.remove(37).unwrap_err().is_denied());
    assert_eq!(answers, vec![Ok(Some(InstanceState::ShuttingDown)); 63]);
    assert_eq!(script.requests().len(), 1 + 2 * 6);
}

#[tokio::test(start_paused = true)]
async fn a_not_found_error_for_a_batch_does_not_mark_every_instance_gone() {
    let script = Script::new(|request| match request.values("InstanceId")[..] {
        [_] => shutting_down(request),
        ref ids => error(400, "InvalidInstanceID.NotFound", &format!("The instance IDs {ids:?} do not exist")),
    });

    assert_eq!(terminate(&script, 3).await, vec![Ok(Some(InstanceState::ShuttingDown)); 3]);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_batch_is_not_split_into_more_requests() {
    let script = Script::new(|_| throttled());

    let answers = terminate(&script, 20).await;

    assert!(answers.into_iter().all(|answer| answer.unwrap_err().code == "RequestLimitExceeded"));
    assert_eq!(script.requests().len(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_before_its_batch_leaves_is_not_sent_and_a_repeated_id_is_sent_once() {
    let script = Script::new(shutting_down);
    let aws = script.client();

    let dropped = timeout(Duration::from_millis(1), aws.terminate_instance("i-1"));
    let (_, first, second) = tokio::join!(dropped, aws.terminate_instance("i-2"), aws.terminate_instance("i-2"));

    assert_eq!([first, second], [const { Ok(Some(InstanceState::ShuttingDown)) }; 2]);
    assert_eq!(script.requests().iter().flat_map(|it| it.values("InstanceId")).collect::<Vec<_>>(), ["i-2"]);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_instance_id_is_refused_without_a_request() {
    let script = Script::of([]);
    let aws = script.client();

    for id in ["", "i-", "i-*", "aws:///us-east-1a/i-1", &format!("i-{}", "0".repeat(300))] {
        assert_eq!(aws.describe_instance(id).await.unwrap_err().code, "InvalidInstanceID.Malformed");
        assert_eq!(aws.terminate_instance(id).await.unwrap_err().code, "InvalidInstanceID.Malformed");
    }
    assert!(script.requests().is_empty());
}
