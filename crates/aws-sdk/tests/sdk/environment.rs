//! Credentials and the region as a pod is given them. The snapshot program stands for any process with a client.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;

const EXPIRY: &str = "2100-01-01T00:00:00Z";
const TOKEN: &str = "the-token-of-the-pod";

/// The snapshot program, with no credentials and no region. It writes `snapshot.csv` in `home`.
pub(crate) fn program(home: &Path, endpoint: &str) -> Command {
    let mut program = Command::new(env!("CARGO_BIN_EXE_ec2-snapshot"));
    program.arg("snapshot.csv").current_dir(home).env_clear().env("HOME", home);
    program.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL", endpoint);
    program
}

type Seen = Arc<Mutex<Vec<HeaderMap>>>;

/// Stands in for STS and the Pod Identity agent, and for an EC2 that notes each request and refuses it.
struct Pod {
    home: TempDir,
    url: String,
    ec2_requests: Seen,
}

impl Pod {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, ec2_requests) = (format!("http://{}", listener.local_addr().unwrap()), Seen::default());
        let router = Router::new().fallback(answer).with_state(ec2_requests.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("token"), TOKEN).unwrap();
        Self { home, url, ec2_requests }
    }

    /// What the program fails with.
    async fn run(&self, variables: &[(&str, &str)]) -> String {
        let output = program(self.home.path(), &self.url).envs(variables.iter().copied()).output().await.unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(!self.home.path().join("snapshot.csv").exists());
        String::from_utf8(output.stderr).unwrap()
    }

    fn header(&self, name: &str) -> String {
        self.ec2_requests.lock().unwrap().last().expect("EC2 was not called")[name].to_str().unwrap().into()
    }

    fn assert_signed(&self, key: &str, region: &str) {
        let signature = self.header("authorization");
        assert!(signature.contains(&format!("Credential={key}/")), "{signature}");
        assert!(signature.contains(&format!("/{region}/ec2/")), "{signature}");
    }
}

async fn answer(State(seen): State<Seen>, uri: Uri, headers: HeaderMap, body: String) -> (StatusCode, String) {
    if uri.path() == "/v1/credentials" && headers["authorization"] == TOKEN {
        let keys = r#""AccessKeyId": "POD", "SecretAccessKey": "dummy", "Token": "pod-session""#;
        return (StatusCode::OK, format!(r#"{{{keys}, "Expiration": "{EXPIRY}"}}"#));
    }
    if body.contains("Action=AssumeRoleWithWebIdentity") {
        if !body.contains(TOKEN) || !body.contains("role%2Fcontroller") {
            let error = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>";
            return (StatusCode::FORBIDDEN, error.into());
        }
        let reply = format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>IRSA</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey>\
             <SessionToken>irsa-session</SessionToken><Expiration>{EXPIRY}</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        );
        return (StatusCode::OK, reply);
    }
    seen.lock().unwrap().push(headers);
    let error = "<Error><Code>UnauthorizedOperation</Code><Message>Not today.</Message></Error>";
    (StatusCode::FORBIDDEN, format!("<Response><Errors>{error}</Errors></Response>"))
}

fn web_identity(role: &str) -> [(&str, &str); 3] {
    [("AWS_REGION", "eu-west-1"), ("AWS_ROLE_ARN", role), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")]
}

#[tokio::test]
async fn irsa_signs_with_the_assumed_role() {
    let pod = Pod::start().await;

    let error = pod.run(&web_identity("arn:aws:iam::123456789012:role/controller")).await;

    assert_eq!(error, "error: ec2:DescribeInstanceTypes failed: UnauthorizedOperation: Not today.\n");
    pod.assert_signed("IRSA", "eu-west-1");
    assert_eq!(pod.header("x-amz-security-token"), "irsa-session");
    let agent = pod.header("user-agent");
    assert!(agent.contains("lib/dovetail"), "{agent}");
}

#[tokio::test]
async fn pod_identity_signs_with_the_keys_of_the_agent() {
    let pod = Pod::start().await;

    pod.run(&[
        ("AWS_DEFAULT_REGION", "ap-south-1"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/v1/credentials", pod.url)),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
    ])
    .await;

    pod.assert_signed("POD", "ap-south-1");
    assert_eq!(pod.header("x-amz-security-token"), "pod-session");
}

#[tokio::test]
async fn a_profile_gives_keys_and_the_region() {
    let pod = Pod::start().await;
    let profile = "[profile dev]\nregion = ca-central-1\naws_access_key_id = DEV\naws_secret_access_key = dummy\n";
    std::fs::write(pod.home.path().join("config"), profile).unwrap();

    pod.run(&[("AWS_CONFIG_FILE", "config"), ("AWS_PROFILE", "dev")]).await;

    pod.assert_signed("DEV", "ca-central-1");
}

#[tokio::test]
async fn a_failure_to_get_credentials_says_why() {
    let pod = Pod::start().await;

    let none = pod.run(&[("AWS_REGION", "us-east-1")]).await;
    let refused = pod.run(&web_identity("arn:aws:iam::123456789012:role/another")).await;

    assert!(none.starts_with("error: ec2:DescribeInstanceTypes failed: NoCredentials: "), "{none}");
    assert!(refused.contains("NoCredentials") && refused.contains("AccessDenied"), "{refused}");
    assert!(pod.ec2_requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_missing_or_mistyped_region_is_named() {
    let pod = Pod::start().await;

    for variables in [&[][..], &[("AWS_REGION", "")]] {
        let error = pod.run(variables).await;
        assert_eq!(error, "error: no AWS region is set: set AWS_REGION, or `region` in the AWS profile\n");
    }
    for region in ["us-east-1a", "US-EAST-1", "us-east-1\n", "Frankfurt"] {
        let error = pod.run(&[("AWS_REGION", region)]).await;
        assert!(error.starts_with(&format!("error: {region:?} is not an AWS region")), "{error}");
    }
}
