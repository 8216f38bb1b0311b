//! Whether EC2's quotas on vCPUs leave a pool room to grow.

use dovetail_aws::doctor::{PoolSurvey, Quota, QuotaUse, Survey};
use dovetail_model::{Cluster, keys};

use super::unanswered;
use crate::checks::{Findings, Severity, Topic};

/// What a pool with no limit is expected to have left. A new account starts with 5.
const FEW_VCPUS: i64 = 32;

/// One quota that the pool draws on.
struct Room {
    quota: Quota,
    usage: QuotaUse,
    /// The vCPUs of the pool's smallest type under it.
    smallest: u32,
}

impl Room {
    /// Zero if no node fits.
    fn vcpus(&self) -> i64 {
        let free = self.usage.limit.saturating_sub(self.usage.used);
        if free >= self.smallest { free.into() } else { 0 }
    }

    fn describe(&self) -> String {
        let (Quota { is_spot, families, code }, QuotaUse { limit, used }) = (self.quota, self.usage);
        format!("{used} of {limit} {} {families} vCPUs are in use ({code})", market(is_spot))
    }
}

fn market(is_spot: bool) -> &'static str {
    if is_spot { keys::SPOT } else { keys::ON_DEMAND }
}

pub(super) fn check(pool: &PoolSurvey, survey: &Survey, cluster: &Cluster, findings: &mut Findings) {
    let subject = format!("NodePool {}", pool.name);
    let mut rooms = Vec::new();
    for (&quota, &smallest) in &pool.smallest {
        match survey.quotas.get(&quota) {
            Some(Ok(usage)) => rooms.push(Room { quota, usage: *usage, smallest }),
            Some(Err(error)) => return unanswered(Topic::Quota, &subject, error, findings),
            None => {}
        }
    }
    let Some(first) = rooms.first() else {
        if pool.allows_some_type {
            let detail = "it buys only reservations, or types whose quota Dovetail does not know";
            findings.unknown(Topic::Quota, subject, detail, "Look the quota up in the Service Quotas console");
        }
        return;
    };
    let describe = |rooms: &[Room]| rooms.iter().map(Room::describe).collect::<Vec<_>>().join(", ");
    let raise = |room: &Room| {
        let (region, code) = (&survey.region, room.quota.code);
        format!(
            "Run `aws service-quotas request-service-quota-increase --region {region} --service-code ec2 \
             --quota-code {code} --desired-value VCPUS`"
        )
    };
    let (free, wanted) = (rooms.iter().map(Room::vcpus).sum::<i64>(), vcpus_below_limit(pool, cluster));
    let by_market = || rooms.chunk_by(|a, b| a.quota.is_spot == b.quota.is_spot);
    findings.or_pass(Topic::Quota, &subject, describe(&rooms), |findings| {
        let severity = if free == 0 { Severity::Failed } else { Severity::Warning };
        for full in by_market().filter(|rooms| rooms.iter().all(|room| room.vcpus() == 0)) {
            let detail = format!("it can launch no {} node: {}", market(full[0].quota.is_spot), describe(full));
            findings.add(severity, Topic::Quota, &subject, detail, raise(&full[0]));
        }
        if (1..wanted.unwrap_or(FEW_VCPUS)).contains(&free) {
            let limit = wanted.map(|wanted| format!(", and its limit allows {wanted}")).unwrap_or_default();
            let detail = format!("quotas allow only {free} more vCPUs{limit}: {}", describe(&rooms));
            let widest = rooms.iter().find(|room| room.quota.families == "Standard").unwrap_or(first);
            findings.warn(Topic::Quota, &subject, detail, raise(widest));
        }
    });
}

/// How many more vCPUs the pool's limit allows, if it has one.
fn vcpus_below_limit(pool: &PoolSurvey, cluster: &Cluster) -> Option<i64> {
    let limit = cluster.pools.get(&pool.name)?.limits.get(keys::CPU)?;
    let used = cluster.pool_usage().get(&pool.name).map_or(0, |usage| usage.cpu);
    Some(limit.saturating_sub(used) / 1000)
}
