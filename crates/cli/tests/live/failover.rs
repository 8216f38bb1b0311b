//! Two replicas, whose leader meets one mishap after another. `--nocapture` shows how long each takeover took.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dovetail_model::Timestamp;
use dovetail_testbed::{Link, Options, Program};
use serde_json::{Value, json};

use crate::consolidation::{oversized_fleet, until_consolidated};
use crate::stage::manifests::{class, loners, pool};
use crate::stage::{Release, Stage, metric, text};

const LEASE: &str = "karpenter-leader-election";
const NAMESPACE: &str = "kube-system";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mishap {
    Terminated,
    Killed,
    CutOff,
    Frozen,
}

const MISHAPS: [Mishap; 4] = [Mishap::Terminated, Mishap::Killed, Mishap::CutOff, Mishap::Frozen];

/// Each pod needs a node of its own, and the pool gives none back, so a node too many would show.
#[tokio::test]
async fn a_scale_up_outlives_its_leader() -> Result<()> {
    const REPLICAS: usize = 8;
    let stage = Stage::start(Options::default()).await?;
    let mut pair = Pair::start(&stage).await?;
    stage.create(&[class("main", 1), pool("main")]).await?;
    for (round, mishap) in MISHAPS.into_iter().enumerate() {
        let wanted = (round + 1) * REPLICAS;
        stage.create(&[loners("web", "main", wanted)]).await?;
        let has_begun = async || Ok(stage.list("nodeclaims", "").await?.len() > round * REPLICAS);
        stage.until("a first claim", has_begun).await?;
        pair.fail_over(mishap).await?;
        stage.until_running("app=web", wanted).await?;
        assert_eq!(stage.until_settled().await?, wanted, "{mishap:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_consolidation_outlives_its_leader() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let builder = stage.controller().start().await?;
    let sources = oversized_fleet(&stage).await?;
    drop(builder);
    let mut pair = Pair::start(&stage).await?;
    for mishap in MISHAPS {
        let has_evicted = async || Ok(pair.leader.lines()?.iter().any(|line| line["reason"] == "Evicted"));
        stage.until("the leader to evict a pod", has_evicted).await?;
        pair.fail_over(mishap).await?;
    }
    until_consolidated(&stage, &sources).await.map(drop)
}

#[tokio::test]
async fn nothing_is_done_while_karpenter_renews_its_lease() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let renew = async || {
        let now = format!("{:.6}", Timestamp::now());
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE, "namespace": NAMESPACE},
            "spec": {"holderIdentity": "karpenter-0_1", "leaseDurationSeconds": 6, "renewTime": now},
        });
        stage.create(&[lease]).await
    };
    stage.create(&[class("main", 0), pool("main"), loners("web", "main", 1)]).await?;
    renew().await?;
    let replica = Replica::start(&stage).await?;
    for _ in 0..8 {
        renew().await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert!(stage.get("nodepools", "main").await?["status"].is_null());
    assert!(replica.program.log()?.contains("karpenter-0_1 holds the Lease"));
    stage.until_running("app=web", 1).await?;

    drop(replica);
    stage.kubectl(&["delete", "lease", LEASE, "--namespace", NAMESPACE]).await?;
    let elsewhere = stage.controller().env("DISABLE_LEADER_ELECTION", "false").env("LEADER_ELECTION_NAMESPACE", "none");
    let mut elsewhere = elsewhere.spawn()?;
    assert!(!elsewhere.wait_for_exit().await?.success());
    assert!(elsewhere.log()?.contains("Check LEADER_ELECTION_NAMESPACE"));
    Ok(())
}

struct Replica {
    program: Program,
    link: Link,
}

impl Replica {
    /// It writes slowly, so that a mishap finds it with work in its queue.
    async fn start(stage: &Stage) -> Result<Self> {
        let link = Link::to(stage.kubeconfig_of(Release::Kwok)).await?;
        let settings = [
            ("DISABLE_LEADER_ELECTION", "false"),
            ("LEADER_ELECTION_NAMESPACE", NAMESPACE),
            ("KUBE_CLIENT_QPS", "12"),
            ("KUBE_CLIENT_BURST", "1"),
            ("LOG_LEVEL", "debug"),
        ];
        let program = settings.into_iter().fold(stage.controller(), |program, (name, value)| program.env(name, value));
        Ok(Self { program: program.env("KUBECONFIG", link.kubeconfig()).start().await?, link })
    }

    async fn is_leading(&self) -> Result<bool> {
        Ok(metric(&self.program, "leader_election_master_status", LEASE).await? == 1.0)
    }

    fn lines(&self) -> Result<Vec<Value>> {
        Ok(self.program.log()?.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    fn time_of(&self, message: &str) -> Result<Timestamp> {
        let line = self.lines()?.into_iter().find(|line| line["message"] == message).context("not yet")?;
        Ok(text(&line["time"]).parse()?)
    }
}

struct Pair<'a> {
    stage: &'a Stage,
    leader: Replica,
    standby: Replica,
}

impl<'a> Pair<'a> {
    async fn start(stage: &'a Stage) -> Result<Self> {
        let leader = Replica::start(stage).await?;
        stage.until("a leader", async || leader.is_leading().await).await?;
        Ok(Self { stage, leader, standby: Replica::start(stage).await? })
    }

    /// Afterwards the standby leads, and a new replica stands by.
    async fn fail_over(&mut self, mishap: Mishap) -> Result<()> {
        const ACTING: &str = "the cluster has been read";
        let Self { stage, leader, standby } = self;
        let began = Instant::now();
        assert!(standby.time_of(ACTING).is_err(), "both replicas act");
        match mishap {
            Mishap::Terminated => leader.program.signal("TERM")?,
            Mishap::Killed => leader.program.kill(),
            Mishap::CutOff => leader.link.cut(),
            Mishap::Frozen => leader.program.signal("STOP")?,
        }
        if mishap == Mishap::Terminated {
            assert!(leader.program.wait_for_exit().await?.success());
            let identity =
                leader.lines()?.iter().find_map(|line| line.get("identity").cloned()).context("never led")?;
            let lease = stage.kubectl(&["get", "lease", LEASE, "--namespace", NAMESPACE, "-o", "json"]).await?;
            assert!(!lease.contains(text(&identity)), "the Lease was not released");
        }
        stage.until("the standby to act", async || Ok(standby.time_of(ACTING).is_ok())).await?;
        println!("{mishap:?}: the standby acted within {:.1?}", began.elapsed());

        if mishap == Mishap::CutOff {
            assert!(leader.program.ensure_running().is_err(), "the old leader outlasted its Lease");
        }
        if mishap == Mishap::Frozen {
            // By now the new leader has made the claims that the old one has yet to send.
            tokio::time::sleep(Duration::from_secs(2)).await;
            leader.program.signal("CONT")?;
        }
        if matches!(mishap, Mishap::CutOff | Mishap::Frozen) {
            assert_eq!(leader.program.wait_for_exit().await?.code(), Some(1));
            assert!(leader.program.log()?.contains("lost the Lease"));
        }
        *leader = std::mem::replace(standby, Replica::start(stage).await?);
        Ok(())
    }
}
