//! `cargo xtask ec2-snapshot`.

use std::fs;

use dovetail_aws_catalog::Snapshot;
use dovetail_model::Price;
use dovetail_testbed::aws::{AwsMock, AwsOptions};
use tempfile::TempDir;

use crate::environment::program;

#[tokio::test]
async fn the_snapshot_has_the_types_and_prices_that_aws_gives_or_is_left_alone() {
    let (mock, home) = (AwsMock::start(AwsOptions::default()).unwrap(), TempDir::new().unwrap());
    let run = async || program(home.path(), mock.url()).envs(mock.env()).output().await.unwrap();
    let written = || fs::read_to_string(home.path().join("snapshot.csv")).unwrap();
    mock.set_on_demand_price("m5.large", 0.1234).unwrap();

    let output = run().await;

    assert!(output.status.success(), "{output:?}");
    let text = written();
    let snapshot = Snapshot::read(&text).unwrap();
    assert_eq!((&*snapshot.region, snapshot.types.len(), snapshot.on_demand.len()), ("us-east-1", 20, 20));
    assert_eq!(snapshot.on_demand["m5.large"], Price::from_dollars(0.1234));
    assert_eq!(snapshot.on_demand["m5.metal"], Price::from_dollars(4.608));
    // Among them are types with GPUs, Neuron, EFA, local disks and no hypervisor.
    for facts in &snapshot.types {
        assert_eq!(Some(facts), Snapshot::built_in().facts(&facts.name));
    }

    mock.deny("pricing:GetProducts").unwrap();
    let output = run().await;

    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.starts_with("error: pricing:GetProducts failed: AccessDeniedException"), "{error}");
    assert_eq!((output.status.code(), written()), (Some(1), text));
}
