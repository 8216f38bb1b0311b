//! Regenerates the built-in snapshot of EC2's types and on-demand prices. Run it as `cargo xtask ec2-snapshot`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use dovetail_aws::api::Aws;
use dovetail_aws::on_demand_prices;
use dovetail_aws_catalog::Snapshot;
use dovetail_aws_sdk::Client;
use jiff::Timestamp;
use jiff::tz::TimeZone;

const USAGE: &str = "\
Usage: cargo xtask ec2-snapshot [FILE]

Writes the instance types and on-demand prices of AWS_REGION to FILE, or over the built-in snapshot.
It needs ec2:DescribeInstanceTypes and pricing:GetProducts.";

const SOURCE: &str = "AWS's DescribeInstanceTypes and Price List APIs; from earlier snapshots, AWS's bandwidths and \
    branch interface limits as published with Karpenter's AWS provider";

#[tokio::main]
async fn main() -> ExitCode {
    let result = match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => write(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(Snapshot::PATH)).await,
        [flag] if flag == "--help" || flag == "-h" => {
            println!("{USAGE}");
            Ok(())
        }
        [file] if !file.as_encoded_bytes().starts_with(b"-") => write(file.into()).await,
        _ => Err(format!("expected at most a file\n\n{USAGE}").into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn write(file: PathBuf) -> Result<(), Box<dyn Error>> {
    let snapshot = take(&Client::from_env().await?).await?;
    fs::write(&file, snapshot.write()?).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    let Snapshot { region, types, on_demand, .. } = &snapshot;
    println!("Wrote {} types of {region}, {} with a price, to {}", types.len(), on_demand.len(), file.display());
    let new = types.iter().map(|facts| facts.name.as_str()).filter(|name| Snapshot::built_in().facts(name).is_none());
    let new: Vec<_> = new.collect();
    if !new.is_empty() {
        println!("No API gives branch_interfaces. Fill it in for the new types: {}", new.join(", "));
    }
    Ok(())
}

async fn take(aws: &Client) -> Result<Snapshot, Box<dyn Error>> {
    let region = aws.region();
    if region.starts_with("cn-") {
        return Err(format!("a snapshot is in dollars, and the prices of {region} are in yuan").into());
    }
    let mut types = aws.describe_instance_types().await?;
    types.sort_by(|a, b| a.name.cmp(&b.name));
    types.iter_mut().for_each(|facts| Snapshot::built_in().complete(facts));
    let mut on_demand = on_demand_prices(aws).await?;
    on_demand.retain(|name, _| types.iter().any(|facts| facts.name == *name));
    if on_demand.is_empty() {
        return Err(format!("AWS listed no type with a price in {region}").into());
    }
    let date = Timestamp::now().to_zoned(TimeZone::UTC).date();
    Ok(Snapshot { date, region: region.into(), source: SOURCE.into(), types, on_demand })
}
