//! The mock of AWS must refuse what AWS refuses, or the tests that rely on it could not fail.

mod boots;
mod layer;

use anyhow::Result;
use dovetail_testbed::aws::{AwsMock, AwsOptions};

/// One test, since a start takes seconds.
#[test]
fn the_mock_is_as_strict_as_aws() -> Result<()> {
    let aws = AwsMock::start(AwsOptions { stock_policy: true, ..AwsOptions::default() })?;
    layer::requests_past_a_limit_are_refused(&aws)?;
    layer::the_stock_policy_is_enforced(&aws)?;
    layer::repeated_filters_all_count(&aws)?;
    layer::fleets_choose_fail_and_replay(&aws)?;
    layer::a_bucket_runs_dry(&aws)?;
    boots::wrong_user_data_keeps_a_node_out(&aws)
}
