//! A real Prometheus, which scrapes programs every second.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Tool;
use crate::port::Port;
use crate::process::{Process, ProcessSpec};

pub struct Prometheus {
    _process: Process,
    port: Port,
}

impl Prometheus {
    /// Each target is a job's name and a port on loopback. Prometheus may take a moment to answer.
    pub fn start(directory: &Path, targets: &[(&str, u16)], rules: &Path) -> Result<Self> {
        let job = |(name, port): &(&str, u16)| json!({"job_name": name, "static_configs": [{"targets": [format!("127.0.0.1:{port}")]}]});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rules],
            "scrape_configs": targets.iter().map(job).collect::<Vec<_>>(),
        });
        let (file, port) = (directory.join("prometheus.yaml"), Port::reserve()?);
        std::fs::write(&file, config.to_string())?;
        let args = [
            format!("--config.file={}", file.display()),
            format!("--storage.tsdb.path={}", directory.join("prometheus").display()),
            format!("--web.listen-address=127.0.0.1:{}", port.number),
        ];
        let (executable, log) = (Tool::Prometheus.install()?.join("bin/prometheus"), directory.join("prometheus.log"));
        let spec = ProcessSpec { executable, args: args.map(Into::into).into(), env: Vec::new(), log };
        Ok(Self { _process: Process::spawn(spec)?, port })
    }

    /// The `data` of a call such as `query` or `rules`.
    pub fn get(&self, call: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let request = agent.get(format!("{}/api/v1/{call}", self.port.url("http")));
        let mut reply: Value = request.query_pairs(parameters.iter().copied()).call()?.body_mut().read_json()?;
        ensure!(reply["status"] == "success", "{reply}");
        Ok(reply["data"].take())
    }

    /// The labels and value of each series.
    pub fn query(&self, expression: &str) -> Result<Vec<(Value, f64)>> {
        let data = self.get("query", &[("query", expression)])?;
        let series = data["result"].as_array().into_iter().flatten();
        series.map(|it| Ok((it["metric"].clone(), it["value"][1].as_str().unwrap_or_default().parse()?))).collect()
    }
}
