//! All that is slow, on threads of its own, so that no key waits for it.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use dovetail_model::{Cluster, MachineId, ObjectId, Price, Timestamp};
use dovetail_offline::input::{ClusterWatch, Pricing};
use dovetail_planner::Savings;

use super::board::Board;
use crate::cluster_access::{ClusterAccess, block_on};
use crate::explain;
use crate::solver_settings::SolverSettings;

const REFRESH: Duration = Duration::from_secs(1);
/// A search for savings is followed by a pause this many times as long.
const REST: u32 = 4;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Subject {
    Machine(MachineId),
    Pod(ObjectId),
}

pub(super) enum News {
    Board(Box<Board>),
    Saving(Price),
    Explained(Subject, String),
    /// The board is out of date until the next one.
    Disconnected,
    Failed(Error),
}

#[derive(Clone)]
pub(super) struct Feed {
    sender: Sender<News>,
    solver: Arc<SolverSettings>,
}

impl Feed {
    pub(super) fn new(sender: Sender<News>, solver: Arc<SolverSettings>) -> Self {
        Self { sender, solver }
    }

    pub(super) fn show(&self, cluster: &Cluster, now: Timestamp) {
        self.send(News::Board(Box::new(Board::new(cluster.clone(), now))));
    }

    /// The thread ends when the next search is due.
    pub(super) fn appraise(&self, cluster: Cluster, now: Timestamp) -> JoinHandle<()> {
        let (feed, began) = (self.clone(), Instant::now());
        thread::spawn(move || {
            feed.send(News::Saving(Savings::of(&cluster, &feed.solver.outlook(&cluster, now).plan()).open));
            thread::sleep(began.elapsed() * REST);
        })
    }

    pub(super) fn explain(&self, board: &Board, subject: Subject) {
        let (feed, cluster, now) = (self.clone(), board.cluster.clone(), board.now);
        thread::spawn(move || {
            let text = match &subject {
                Subject::Machine(id) => explain::of_machine(&cluster, id, &feed.solver, now),
                Subject::Pod(id) => explain::of_pod(&cluster, id, &feed.solver),
            };
            feed.send(News::Explained(subject, text.unwrap_or_else(|| "It has gone.".into())));
        });
    }

    pub(super) fn follow(&self, access: ClusterAccess, pricing: Pricing) {
        let feed = self.clone();
        thread::spawn(move || block_on(feed.watch(access, pricing)).map_err(|error| feed.send(News::Failed(error))));
    }

    async fn watch(&self, access: ClusterAccess, pricing: Pricing) -> Result<()> {
        let mut watch = ClusterWatch::start(&access.connect().await?, pricing, self.solver.feature_gates.kinds).await?;
        let mut search = None::<JoinHandle<()>>;
        loop {
            if let Some(cluster) = watch.cluster().await? {
                let now = Timestamp::now();
                self.show(cluster, now);
                if search.as_ref().is_none_or(JoinHandle::is_finished) {
                    search = Some(self.appraise(cluster.clone(), now));
                }
            } else {
                self.send(News::Disconnected);
            }
            watch.follow_for(REFRESH).await?;
        }
    }

    /// Nobody listens once the user has quit.
    fn send(&self, news: News) {
        let _ = self.sender.send(news);
    }
}
