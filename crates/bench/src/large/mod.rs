//! The controller at Kubernetes' own limits. Two cores cannot run such a control plane, so a loopback server is used.

mod bulk;
mod population;
mod server;
mod store;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dovetail_testbed::{PATIENCE, Program, ProgramBuilder};
use server::{Server, State};
use tokio::time::sleep;

use crate::Bench;
use crate::report::{Report, time};
use crate::scrape::Scrape;
use crate::usage::Usage;

/// The wait for more pods, which is not counted as time to decide.
const BATCH_WINDOW: Duration = Duration::from_millis(100);
/// How often a kubelet posts a status that has not changed.
const HEARTBEAT: Duration = Duration::from_mins(5);
/// Each watch ends and is resumed once in this time.
const IDLE: Duration = Duration::from_mins(2);
const SEARCH_TIME: &str = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds_sum";

struct Run {
    server: Server,
    dovetail: Program,
    pods_sent: usize,
}

pub(crate) async fn run(bench: &Bench, pods: usize, report: &mut Report) -> Result<()> {
    report.progress(format_args!("Making a cluster of {pods} pods"));
    let (server, kubeconfig) = Server::start(population::store(bench, pods).await?).await?;
    let [nodes, pods] = ["nodes", "pods"].map(|plural| server.lock().store.names(plural));
    let size = pods.last().and_then(|name| server.lock().store.get("pods", name)).unwrap_or_default().to_string().len();
    report.add("Large cluster", format_args!("{} nodes, {} pods of {} kB", nodes.len(), pods.len(), size / 1000));
    tokio::spawn(beat(server.clone(), nodes));

    let [config, log] = ["kubeconfig", "large.log"].map(|name| bench.scratch.path().join(name));
    std::fs::write(&config, kubeconfig)?;
    let began = Instant::now();
    let dovetail = ProgramBuilder::new(bench.dovetail.clone(), &config, log)
        .args(["run", "--provider", "kwok", "--kube-client-qps", "2000"])
        .env("BATCH_IDLE_DURATION", format!("{}ms", BATCH_WINDOW.as_millis()))
        .env("INSTANCE_TYPES_FILE_PATH", &bench.types.small);
    let mut run = Run { server, dovetail: dovetail.start().await?, pods_sent: 0 };
    report.add("Large: ready after", time(began.elapsed()));
    run.until_quiet().await?;
    report.add("Large: memory at rest", format_args!("{:.0} MiB", run.usage()?.resident_mib));

    report.progress("Idling, with the kubelets' heartbeats");
    let before = run.usage()?.cpu;
    sleep(IDLE).await;
    let share = (run.usage()?.cpu - before).div_duration_f64(IDLE);
    report.add("Large: idle", format_args!("{:.2}% of a core", share * 100.0));

    report.progress("Expiring every watch");
    let began = Instant::now();
    run.server.lock().store.expire_watches();
    run.until("a new watch", |state| state.store.is_watched("pods")).await?;
    report.add("Large: a relist", time(began.elapsed()));
    run.until_quiet().await?;

    let began = Instant::now();
    let scrape = run.scrape().await?;
    let (took, series, size) = (time(began.elapsed()), scrape.series().count(), scrape.0.len() / 1_000_000);
    report.add("Large: a scrape", format_args!("{took} for {series} series in {size} MB"));

    report.add("Large: one new pod", run.decisions(10, false).await?);
    report.add("Large: one new pod, during scrapes", run.decisions(10, true).await?);

    report.progress("Deleting a third of the pods, so that searches have work");
    population::thin(&run.server).await;
    let (searched, began) = (run.scrape().await?.total(SEARCH_TIME), Instant::now());
    let decisions = run.decisions(60, false).await?;
    let (elapsed, searched) = (began.elapsed().as_secs_f64(), run.scrape().await?.total(SEARCH_TIME) - searched);
    let figure = format!("{decisions}; searching {:.0}% of the time", 100.0 * searched / elapsed);
    report.add("Large: one new pod, during consolidation", figure);
    report.add("Large: peak memory, over all this", format_args!("{:.0} MiB", run.usage()?.peak_mib));
    Ok(())
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

async fn beat(server: Server, nodes: Vec<String>) {
    let mut beats = tokio::time::interval(HEARTBEAT.div_f64(nodes.len() as f64));
    for name in nodes.iter().cycle() {
        beats.tick().await;
        let store = &mut server.lock().store;
        if let Some(mut node) = store.get("nodes", name) {
            node["status"]["conditions"][0]["lastHeartbeatTime"] = now().into();
            store.put(node);
        }
    }
}

impl Run {
    fn usage(&self) -> Result<Usage> {
        Usage::of(self.dovetail.id())
    }

    async fn scrape(&self) -> Result<Scrape> {
        self.dovetail.metrics().await.map(Scrape)
    }

    async fn until(&mut self, what: &str, has_come: impl Fn(&mut State) -> bool) -> Result<()> {
        let began = Instant::now();
        while !has_come(&mut self.server.lock()) {
            self.dovetail.ensure_running()?;
            if began.elapsed() > PATIENCE {
                let log = self.dovetail.log()?;
                anyhow::bail!("waited in vain for {what}. The log ends: {}", log.lines().last().unwrap_or_default());
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Waits until nothing has been written for longer than the pause between two searches.
    async fn until_quiet(&mut self) -> Result<()> {
        self.server.lock().last_write = Instant::now();
        self.until("rest", |state| state.last_write.elapsed() > Duration::from_secs(20)).await
    }

    /// Sends one pod after another. Each is timed from the end of its batch window until a write names it.
    async fn decisions(&mut self, seconds: u64, scrapes: bool) -> Result<String> {
        let (server, dovetail, sent) = (&self.server, &self.dovetail, &mut self.pods_sent);
        let send = async {
            let (began, mut times) = (Instant::now(), Vec::new());
            while began.elapsed().as_secs() < seconds {
                *sent += 1;
                let name = format!("late-{sent}-pod");
                server.lock().send_pod(&name);
                let due = Instant::now() + BATCH_WINDOW;
                let decided_at = loop {
                    sleep(Duration::from_millis(250)).await;
                    match server.lock().decided_at {
                        Some(at) => break at,
                        None => ensure!(due.elapsed() < PATIENCE, "no place was found for {name}"),
                    }
                };
                times.push(decided_at.saturating_duration_since(due));
            }
            times.sort();
            let [median, high, worst] = [50, 90, 100].map(|percent| time(times[(times.len() - 1) * percent / 100]));
            Ok(format!("median {median}, 90% within {high}, worst {worst}, of {}", times.len()))
        };
        let scrape_on = async {
            loop {
                dovetail.metrics().await?;
            }
        };
        tokio::select! {
            figure = send => figure,
            failure = scrape_on, if scrapes => failure,
        }
    }
}
