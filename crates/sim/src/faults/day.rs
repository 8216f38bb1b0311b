//! What happens on a bad day.

use dovetail_model::{OfferingKey, SignedDuration, keys};
use dovetail_reconciler::Settings;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::cluster::{Draft, MOST_REPLICAS, ZONES};
use crate::agenda::{millis, seconds};
use crate::{FaultRates, Scenario, ScenarioEvent, Timing};

const LENGTH: i64 = 15 * 60;

pub(super) fn draw(seed: u64) -> Scenario {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut draft = Draft::draw(rng);
    let setup = draft.setup();
    let apps: Vec<_> = setup.workloads.keys().cloned().collect();
    let mut times: Vec<_> = (0..rng.random_range(4..12)).map(|_| rng.random_range(30..LENGTH)).collect();
    times.sort();
    let mut timeline = vec![(SignedDuration::ZERO, ScenarioEvent::FaultRates(mishaps(rng)))];
    for time in times {
        let (app, zone) = (apps[rng.random_range(0..apps.len())].clone(), ZONES[rng.random_range(0..ZONES.len())]);
        let lasts = seconds(rng.random_range(0..=LENGTH - time));
        let happening = match rng.random_range(0..12) {
            0 => ScenarioEvent::Deploy(app),
            1 | 2 => ScenarioEvent::SpotInterruptions(rng.random_range(0.2..=1.0)),
            3 => {
                let [zone, capacity_type] =
                    [zone, keys::SPOT].map(|it| if rng.random_bool(0.6) { it } else { "" }.into());
                ScenarioEvent::StockOut(OfferingKey { instance_type: "".into(), zone, capacity_type }, lasts)
            }
            4 => ScenarioEvent::ZoneOutage(zone.into(), lasts),
            5 => {
                draft.pool.template.labels.insert("revision".into(), time.to_string().into());
                draft.pool.template_hash = time.to_string().into();
                ScenarioEvent::Apply(draft.setup())
            }
            _ => ScenarioEvent::Scale(app, rng.random_range(0..=MOST_REPLICAS)),
        };
        timeline.push((seconds(time), happening));
    }
    timeline.push((seconds(LENGTH), ScenarioEvent::FaultRates(FaultRates::default())));
    let mut up_to = |most| seconds(rng.random_range(0..=most));
    Scenario {
        start: dovetail_model::Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * 365 * 56),
        duration: seconds(LENGTH),
        setup,
        curves: Vec::new(),
        timeline,
        timing: Timing {
            join: up_to(40),
            ready: up_to(20),
            pod_start: up_to(10),
            pod_stop: up_to(10),
            shutdown: up_to(30),
        },
        settings: Settings { steering: rng.random_bool(0.8), ..Settings::default() },
        seed,
    }
}

/// Each kind is on for half the seeds, so that no one of them always hides the others.
fn mishaps(rng: &mut impl RngExt) -> FaultRates {
    let mut up_to = |most: f64| if rng.random_bool(0.5) { rng.random_range(0.0..most) } else { 0.0 };
    FaultRates {
        crash: up_to(0.05),
        lost_lease: up_to(0.02),
        conflict: up_to(0.3),
        lost_reply: up_to(0.2),
        throttling: up_to(0.3),
        stale_watch: up_to(0.1),
        broken_watch: up_to(0.02),
        never_joins: up_to(0.3),
        clock_skew: seconds(up_to(60.0) as i64),
        jitter: millis(up_to(2000.0) as i64),
    }
}
