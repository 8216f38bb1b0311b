//! The part of `dovetail doctor` that calls AWS.

use anyhow::Result;
use dovetail_aws::Ec2;
use dovetail_aws_sdk::Client;
use dovetail_model::Cluster;
use dovetail_offline::checks::{Findings, Topic};
use dovetail_offline::doctor::{self, AWS_AUTH_PATH, Kubernetes};

use super::{Args, Examined, Report, launch};

pub(super) async fn check(args: &Args, examined: &Examined, mut findings: Findings) -> Result<Report> {
    let Examined { connection, installation, flags, region, input, facts } = examined;
    // This fails, since a run that asked AWS nothing must not exit with 0.
    let unasked = |mut findings: Findings, cause: String, remedy: &str| {
        findings.fail(Topic::Aws, "AWS", format!("nothing was checked there: {cause}"), remedy);
        Ok(Report::new(findings, None, Vec::new()))
    };
    let Ok(settings) = flags.aws.settings(flags.solver.feature_gates.reserved_capacity) else {
        return unasked(findings, "the EKS cluster's name is not known".into(), "Pass --cluster-name");
    };
    let ec2 = match Client::in_region(region.clone()).await {
        Ok(client) => Ec2::new(client, settings),
        Err(error) => return unasked(findings, error.to_string(), "Pass --region"),
    };
    let empty = Cluster::default();
    let cluster = input.as_ref().map_or(&empty, |input| input.cluster());
    let classes = input.as_ref().map(doctor::ec2_classes).unwrap_or_default();
    let pools: Vec<_> = cluster.pools.values().filter(|pool| pool.problem.is_none()).collect();
    let reboots = flags.controller_settings().reconciler.gates.reboot_for_repair;
    let survey = match ec2.survey(&classes, &pools, facts, reboots).await {
        Ok(survey) => survey,
        Err(error) => return unasked(findings, error.brief(), "Check your AWS credentials and your network"),
    };
    let aws_auth = connection.get(AWS_AUTH_PATH).await;
    doctor::check_aws(&survey, &Kubernetes { cluster, facts, aws_auth, installation }, &mut findings);

    let mut steps = Vec::new();
    if args.trial.launch {
        let context = launch::Context { args: &args.trial, connection, facts, ec2: &ec2, survey: &survey };
        steps = launch::run(&context, &pools, &classes).await?;
    }
    Ok(Report::new(findings, survey.identity.ok(), steps))
}
