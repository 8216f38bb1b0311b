//! A real Prometheus, which scrapes programs every second.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Program;
use crate::install::{conda_forge, is_on_path};
use crate::port::Port;
use crate::process::{Process, Recipe};

pub struct Prometheus {
    _process: Process,
    port: Port,
}

impl Prometheus {
    /// `prometheus` or `promtool`: the one on PATH, or else conda-forge's.
    pub fn program(name: &str) -> Result<PathBuf> {
        if is_on_path(name) {
            Ok(name.into())
        } else {
            Ok(conda_forge("prometheus", &["prometheus"])?.join("bin").join(name))
        }
    }

    /// Each target is a job's name and its program. It may take a moment to answer.
    pub fn start(home: &Path, targets: &[(&str, &Program)], rules: &Path) -> Result<Self> {
        let job = |(name, program): &(&str, &Program)| json!({"job_name": name, "static_configs": [{"targets": [format!("127.0.0.1:{}", program.metrics_port())]}]});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rules],
            "scrape_configs": targets.iter().map(job).collect::<Vec<_>>(),
        });
        let (file, port) = (home.join("prometheus.yaml"), Port::reserve()?);
        std::fs::write(&file, config.to_string())?;
        let args = [
            format!("--config.file={}", file.display()),
            format!("--storage.tsdb.path={}", home.join("prometheus").display()),
            format!("--web.listen-address=127.0.0.1:{}", port.number),
        ];
        let (executable, log) = (Self::program("prometheus")?, home.join("prometheus.log"));
        let recipe = Recipe { executable, args: args.map(Into::into).into(), env: Vec::new(), log };
        Ok(Self { _process: Process::spawn(recipe)?, port })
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
