//! What is tried again, and what an error then says.

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_aws::api::{Action, Aws, Error, FleetRequest, TemplateRequest};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpSocket;
use tokio::time::timeout;

use crate::client_at;
use crate::script::{Reply, Script, error, throttled};

fn server_error() -> Reply {
    error(500, "InternalError", "An internal error has occurred.")
}

fn denied() -> Reply {
    error(403, "UnauthorizedOperation", "You are not authorized.")
}

async fn failed_launch(script: &Script) -> Error {
    let (aws, request) = (script.client(), FleetRequest::default());
    let launched = timeout(Duration::from_secs(60), aws.create_fleet(&request)).await;
    launched.expect("the controller would drop the call").unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_has_its_attempts_and_says_whether_aws_may_have_acted() {
    let cases = [
        (throttled(), "RequestLimitExceeded", 8, false),
        (server_error(), "InternalError", 4, true),
        (Reply::Http(502, "<html>Bad Gateway".into()), "UnreadableReply", 4, true),
        (Reply::Http(200, "<html>Welcome</html>".into()), "UnreadableReply", 4, true),
        (Reply::BrokenConnection, "NoReply", 4, true),
        (Reply::Silence, "Timeout", 2, true),
        (error(400, "RequestExpired", "Request has expired."), "RequestExpired", 4, false),
        (error(500, "InsufficientInstanceCapacity", "None left."), "InsufficientInstanceCapacity", 1, false),
        (error(400, "IdempotentParameterMismatch", "Not the same."), "IdempotentParameterMismatch", 1, false),
        (denied(), "UnauthorizedOperation", 1, false),
    ];
    for (reply, code, attempts, may_have_acted) in cases {
        let script = Script::new(move |_| reply.clone());
        let error = failed_launch(&script).await;
        assert_eq!((&*error.code, script.requests().len(), error.may_have_acted), (code, attempts, may_have_acted));
        assert_eq!(error.action, Action::CreateFleet);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_does_not_hide_an_earlier_lost_reply() {
    let error = failed_launch(&Script::of([Reply::BrokenConnection, throttled(), denied()])).await;

    assert_eq!(error.to_string(), "ec2:CreateFleet failed: UnauthorizedOperation: You are not authorized.");
    assert!(error.may_have_acted);
}

#[tokio::test(start_paused = true)]
async fn pauses_double_up_to_eight_seconds() {
    let script = Script::new(|_| throttled());
    failed_launch(&script).await;

    let requests = script.requests();
    for (pair, longest) in requests.windows(2).zip([250, 500, 1000, 2000, 4000, 8000, 8000]) {
        let pause = (pair[1].at - pair[0].at).as_millis();
        assert!((longest / 2..=longest + 1).contains(&pause), "{pause} ms where {longest} is the most");
    }
}

#[tokio::test(start_paused = true)]
async fn every_attempt_of_a_creation_is_the_same_request_and_each_call_has_its_own_token() {
    let mut attempts = 0;
    let script = Script::new(move |request| {
        attempts += 1;
        if attempts % 2 == 1 { server_error() } else { request.answer("<launchTemplate/>") }
    });
    let aws = script.client();
    for client_token in [Some("claim-1".to_owned()), None] {
        aws.create_fleet(&FleetRequest { client_token, ..FleetRequest::default() }).await.unwrap();
        aws.create_launch_template(&TemplateRequest::default()).await.unwrap();
    }

    let requests = script.requests();
    assert!(requests.chunks(2).all(|pair| pair[0].params == pair[1].params));
    assert_eq!(requests[0].get("ClientToken"), "claim-1");
    assert_eq!(requests.iter().map(|request| request.get("ClientToken")).collect::<BTreeSet<_>>().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_long_poll_has_its_wait_on_top_of_the_timeout() {
    let wait = Duration::from_secs(20);
    let error = Script::new(|_| Reply::Silence).client().receive_message("queue", wait, wait).await.unwrap_err();

    assert_eq!(error.message, "no reply within 40s");
}

#[tokio::test]
async fn a_refused_connection_had_no_effect() {
    // Bound, so that nothing else takes the port, and not listening.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let aws = client_at(&format!("http://{}", socket.local_addr().unwrap()));

    let error = aws.create_fleet(&FleetRequest::default()).await.unwrap_err();

    assert_eq!((&*error.code, error.may_have_acted), ("Unreachable", false), "{error}");
}

#[tokio::test(start_paused = true)]
async fn metrics_count_requests_attempts_and_batches() {
    let aws = Script::of([throttled(), throttled()]).client();
    let mut registry = Registry::default();
    aws.register_metrics(&mut registry);
    let (first, second) = tokio::join!(aws.describe_instance("i-1"), aws.describe_instance("i-2"));
    assert_eq!((first, second), (Ok(None), Ok(None)));

    let mut text = String::new();
    encode(&mut text, &registry).unwrap();
    for line in [
        r#"aws_sdk_go_request_total{service="EC2",action="DescribeInstances",code="200"} 1"#,
        r#"aws_sdk_go_request_retry_count_sum{service="EC2",action="DescribeInstances",code="200"} 2.0"#,
        r#"aws_sdk_go_request_attempt_total{service="EC2",action="DescribeInstances",code="503"} 2"#,
        r#"karpenter_cloudprovider_batcher_batch_size_sum{batcher="describe_instances"} 2.0"#,
    ] {
        assert!(text.lines().any(|found| found == line), "no {line} in\n{text}");
    }
}
