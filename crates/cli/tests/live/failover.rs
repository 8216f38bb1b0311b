//! Two replicas, whose leader fails in one way after another. `--nocapture` shows how long each takeover took.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dovetail_model::Timestamp;
use dovetail_testbed::manifests::{class, one_per_node, pool};
use dovetail_testbed::objects::text;
use dovetail_testbed::{Options, Program, Proxy, Release, TestCluster};
use serde_json::Value;

use crate::DOVETAIL;
use crate::consolidation::{oversized_fleet, until_consolidated};
use crate::karpenter_lease::{LEASE, while_renewed};

const NAMESPACE: &str = "kube-system";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Failure {
    Terminated,
    Killed,
    CutOff,
    Frozen,
}

const FAILURES: [Failure; 4] = [Failure::Terminated, Failure::Killed, Failure::CutOff, Failure::Frozen];

/// Each pod needs a node of its own, and the pool gives none back, so a node too many would show.
#[tokio::test]
async fn a_scale_up_outlives_its_leader() -> Result<()> {
    const REPLICAS: usize = 8;
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut pair = Pair::start(&cluster).await?;
    cluster.apply_all(&[class("main", 1), pool("main")]).await?;
    for (round, failure) in FAILURES.into_iter().enumerate() {
        let wanted = (round + 1) * REPLICAS;
        cluster.apply_all(&[one_per_node("web", "main", wanted)]).await?;
        let has_begun = async || Ok(cluster.list("nodeclaims", "").await?.len() > round * REPLICAS);
        cluster.until("a first claim", has_begun).await?;
        pair.fail_over(failure).await?;
        cluster.until_running("app=web", wanted).await?;
        assert_eq!(cluster.until_nodes_ready().await?, wanted, "{failure:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_consolidation_outlives_its_leader() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let builder = cluster.controller().start().await?;
    let sources = oversized_fleet(&cluster).await?;
    drop(builder);
    let mut pair = Pair::start(&cluster).await?;
    for failure in FAILURES {
        let has_evicted = async || Ok(pair.leader.lines()?.iter().any(|line| line["reason"] == "Evicted"));
        cluster.until("the leader to evict a pod", has_evicted).await?;
        pair.fail_over(failure).await?;
    }
    until_consolidated(&cluster, &sources).await.map(drop)
}

#[tokio::test]
async fn nothing_is_done_while_karpenter_renews_its_lease() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    cluster.apply_all(&[class("main", 0), pool("main"), one_per_node("web", "main", 1)]).await?;
    let stand_by = async {
        let replica = Replica::start(&cluster).await?;
        cluster.until_logged(&replica.program, "karpenter-0_1 holds the Lease").await?;
        // This is longer than the Lease's duration, so the replica must have followed the renewals.
        tokio::time::sleep(Duration::from_secs(17)).await;
        assert!(cluster.get("nodepools", "main").await?["status"].is_null());
        Ok(replica)
    };
    let replica = while_renewed(&cluster, NAMESPACE, stand_by).await?;
    cluster.until_running("app=web", 1).await?;

    drop(replica);
    cluster.kubectl(&["delete", "lease", LEASE, "--namespace", NAMESPACE]).await?;
    let elsewhere =
        cluster.controller().env("DISABLE_LEADER_ELECTION", "false").env("LEADER_ELECTION_NAMESPACE", "none");
    let mut elsewhere = elsewhere.spawn()?;
    assert!(!elsewhere.wait_for_exit().await?.success());
    assert!(elsewhere.log()?.contains("Check LEADER_ELECTION_NAMESPACE"));
    Ok(())
}

struct Replica {
    program: Program,
    proxy: Proxy,
}

impl Replica {
    /// The replica writes slowly, so that a failure finds it with work in its queue.
    async fn start(cluster: &TestCluster) -> Result<Self> {
        let proxy = Proxy::to(cluster.kubeconfig_of(Release::Kwok)).await?;
        let settings = [
            ("DISABLE_LEADER_ELECTION", "false"),
            ("LEADER_ELECTION_NAMESPACE", NAMESPACE),
            ("KUBE_CLIENT_QPS", "12"),
            ("KUBE_CLIENT_BURST", "1"),
            ("LOG_LEVEL", "debug"),
        ];
        let program =
            settings.into_iter().fold(cluster.controller(), |program, (name, value)| program.env(name, value));
        Ok(Self { program: program.env("KUBECONFIG", proxy.kubeconfig()).start().await?, proxy })
    }

    async fn is_leading(&self) -> Result<bool> {
        Ok(self.program.metric("leader_election_master_status", LEASE).await? == 1.0)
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
    cluster: &'a TestCluster,
    leader: Replica,
    standby: Replica,
}

impl<'a> Pair<'a> {
    async fn start(cluster: &'a TestCluster) -> Result<Self> {
        let leader = Replica::start(cluster).await?;
        cluster.until("a leader", async || leader.is_leading().await).await?;
        Ok(Self { cluster, leader, standby: Replica::start(cluster).await? })
    }

    /// Afterwards the standby leads, and a new replica stands by.
    async fn fail_over(&mut self, failure: Failure) -> Result<()> {
        const ACTING: &str = "the cluster has been read";
        let Self { cluster, leader, standby } = self;
        let began = Instant::now();
        assert!(standby.time_of(ACTING).is_err(), "both replicas act");
        match failure {
            Failure::Terminated => leader.program.signal("TERM")?,
            Failure::Killed => leader.program.kill(),
            Failure::CutOff => leader.proxy.cut(),
            Failure::Frozen => leader.program.signal("STOP")?,
        }
        if failure == Failure::Terminated {
            assert!(leader.program.wait_for_exit().await?.success());
            let identity =
                leader.lines()?.iter().find_map(|line| line.get("identity").cloned()).context("never led")?;
            let lease = cluster.kubectl(&["get", "lease", LEASE, "--namespace", NAMESPACE, "-o", "json"]).await?;
            assert!(!lease.contains(text(&identity)), "the Lease was not released");
        }
        cluster.until("the standby to act", async || Ok(standby.time_of(ACTING).is_ok())).await?;
        println!("{failure:?}: the standby acted within {:.1?}", began.elapsed());

        if failure == Failure::CutOff {
            assert!(leader.program.ensure_running().is_err(), "the old leader outlasted its Lease");
        }
        if failure == Failure::Frozen {
            // By now the new leader has made the claims that the old one has yet to send.
            tokio::time::sleep(Duration::from_secs(2)).await;
            leader.program.signal("CONT")?;
        }
        if matches!(failure, Failure::CutOff | Failure::Frozen) {
            assert_eq!(leader.program.wait_for_exit().await?.code(), Some(1));
            assert!(leader.program.log()?.contains("lost the Lease"));
        }
        *leader = std::mem::replace(standby, Replica::start(cluster).await?);
        Ok(())
    }
}
