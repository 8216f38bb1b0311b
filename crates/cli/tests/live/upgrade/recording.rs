//! The objects of a cluster at one moment.

use std::fmt;

use anyhow::Result;
use dovetail_model::Timestamp;
use dovetail_testbed::{Options, TestCluster, Testbed, crds_of};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::DOVETAIL;

const KINDS: &str =
    "kwoknodeclasses,nodepools,disruptionpolicies,nodeclaims,nodes,deployments,replicasets,pods,poddisruptionbudgets";

#[derive(serde::Deserialize)]
pub(super) struct Recording {
    time: Timestamp,
    objects: Vec<Value>,
}

impl Recording {
    pub(super) async fn of(cluster: &TestCluster) -> Result<Self> {
        let mut list: Value = serde_json::from_str(&cluster.kubectl(&["get", KINDS, "--output=json"]).await?)?;
        let mut objects: Vec<Value> = serde_json::from_value(list["items"].take())?;
        for metadata in objects.iter_mut().filter_map(|object| object["metadata"].as_object_mut()) {
            metadata.remove("resourceVersion");
        }
        Ok(Self { time: Timestamp::now(), objects })
    }

    /// Reads a recording as if it had just been made. Every timestamp moves forward, those within annotations too.
    pub(super) fn read(text: &str) -> Result<Self> {
        let age_seconds = Timestamp::now().as_second() - serde_json::from_str::<Self>(text)?.time.as_second();
        let move_forward = |found: &Captures| {
            let time: Timestamp = format!("{}Z", &found[0]).parse().expect("the pattern matches only timestamps");
            let moved = Timestamp::from_second(time.as_second() + age_seconds).expect("the time is near today");
            moved.strftime("%FT%T").to_string()
        };
        Ok(serde_json::from_str(&Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")?.replace_all(text, move_forward))?)
    }

    pub(super) fn of_kind(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    /// Starts a cluster with these objects, under today's CRDs and service accounts. No controller is started.
    pub(super) async fn restore(&self) -> Result<TestCluster> {
        TestCluster::on(DOVETAIL, Testbed::restore(Options::default(), &crds_of(DOVETAIL)?, &self.objects).await?).await
    }
}

/// JSON, with one object to a line.
impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.objects.iter().map(Value::to_string).collect();
        writeln!(f, "{{\"time\": \"{}\", \"objects\": [\n{}\n]}}", self.time, lines.join(",\n"))
    }
}
