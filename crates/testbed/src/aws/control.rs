//! The client of the mock's control interface, which `python/aws_mock/control.py` serves.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::PATIENCE;

#[derive(Clone)]
pub(super) struct Control {
    agent: ureq::Agent,
    pub(super) url: String,
}

impl Control {
    pub(super) fn new(url: String) -> Self {
        let config =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(PATIENCE));
        Self { agent: config.build().into(), url }
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, verb: &str, arguments: Value) -> Result<T> {
        let sent = self.agent.post(format!("{}/_mock/{verb}", self.url)).send_json(&arguments);
        let mut reply = sent.context("the mock of AWS does not answer")?;
        let body: Value = reply.body_mut().with_config().read_json()?;
        ensure!(reply.status().is_success(), "the mock of AWS refused {verb} {arguments}: {body}");
        Ok(serde_json::from_value(body)?)
    }
}
