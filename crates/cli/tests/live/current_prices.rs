//! `dovetail plan --current-prices`, against the mock of AWS.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use dovetail_testbed::aws::{AwsMock, AwsOptions};
use serde_json::{Value, json};

#[test]
fn a_plan_follows_the_prices_that_aws_gives_and_only_reads() -> Result<()> {
    let aws = AwsMock::start(AwsOptions { stock_policy: true, ..AwsOptions::default() })?;
    let plan = |flags: &[&str]| -> Result<Value> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dovetail"));
        command.env_clear().envs(aws.env()).current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples"));
        let output = command
            .args(["plan", "-o", "json", "-f", "ec2-pool.yaml.example", "workloads.yaml"])
            .args(flags)
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    };

    plan(&[])?;
    assert!(aws.requests()?.is_empty(), "without the flag, credentials are not used");

    aws.set_on_demand_price("m5.4xlarge", 0.001)?;
    let current = plan(&["--current-prices"])?;
    let bought = |node: &Value| (node["instanceType"].clone(), node["pricePerHour"].clone());
    assert_eq!(
        (bought(&current["newNodes"][0]), &current["unplaced"]),
        ((json!("m5.4xlarge"), json!(0.001)), &json!([]))
    );
    assert_eq!(current["assumptions"][0], "EC2 types and prices are those that AWS now gives for us-east-1.");
    let actions: BTreeSet<_> = aws.requests()?.into_iter().map(|request| request.action).collect();
    assert_eq!(
        Vec::from_iter(actions),
        [
            "ec2:DescribeInstanceTypeOfferings",
            "ec2:DescribeInstanceTypes",
            "ec2:DescribeSpotPriceHistory",
            "pricing:GetProducts"
        ]
    );

    aws.deny("pricing:GetProducts")?;
    let refusal = plan(&["--current-prices"]).unwrap_err().to_string();
    assert!(refusal.contains("--current-prices") && refusal.contains("GetProducts"), "{refusal}");
    Ok(())
}
