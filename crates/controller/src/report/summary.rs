//! Prometheus summaries, which the client library lacks and Karpenter's dashboards query.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::series::POOL_LABEL;

/// The quantiles and their period are Karpenter's.
const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
const WINDOW: Duration = Duration::from_mins(10);
const MOST_SAMPLES: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Summary {
    name: &'static str,
    help: &'static str,
    /// By pool, which is a label's value and so needs no escaping.
    series: Arc<Mutex<BTreeMap<Option<String>, Samples>>>,
}

#[derive(Default)]
struct Samples {
    recent: VecDeque<(Instant, f64)>,
    sum: f64,
    count: u64,
}

impl Summary {
    pub(super) fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, series: Arc::default() }
    }

    pub(super) fn observe(&self, pool: Option<&str>, value: f64, now: Instant) {
        let mut series = self.lock();
        let samples = series.entry(pool.map(Into::into)).or_default();
        samples.recent.truncate(MOST_SAMPLES - 1);
        samples.recent.push_front((now, value));
        samples.sum += value;
        samples.count += 1;
    }

    pub(super) fn keep_pools(&self, pools: &BTreeSet<&str>) {
        self.lock().retain(|pool, _| pool.as_deref().is_none_or(|pool| pool.is_empty() || pools.contains(pool)));
    }

    pub(crate) fn encode(&self, out: &mut impl Write, now: Instant) -> fmt::Result {
        let Self { name, help, .. } = self;
        writeln!(out, "# HELP {name} {help}.\n# TYPE {name} summary")?;
        for (pool, Samples { recent, sum, count }) in self.lock().iter() {
            let mut values: Vec<_> = recent.iter().filter(|(at, _)| now < *at + WINDOW).map(|it| it.1).collect();
            values.sort_by(f64::total_cmp);
            let label = pool.as_ref().map(|pool| format!("{POOL_LABEL}=\"{pool}\","));
            let label = label.unwrap_or_default();
            for quantile in QUANTILES {
                let rank = (quantile * values.len() as f64).ceil() as usize;
                let value = values.get(rank.saturating_sub(1)).unwrap_or(&f64::NAN);
                writeln!(out, "{name}{{{label}quantile=\"{quantile}\"}} {value}")?;
            }
            let labels = label.strip_suffix(',').map(|label| format!("{{{label}}}")).unwrap_or_default();
            writeln!(out, "{name}_sum{labels} {sum}\n{name}_count{labels} {count}")?;
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Option<String>, Samples>> {
        self.series.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_cover_the_window_and_totals_all_time() {
        let (summary, start) = (Summary::new("took", "Time"), Instant::now());
        summary.observe(Some("a"), 1000.0, start);
        (1..=10).for_each(|value| summary.observe(Some("a"), value.into(), start + WINDOW));
        let values_at = |now| {
            let mut text = String::new();
            summary.encode(&mut text, now).unwrap();
            assert!(
                text.contains("took{nodepool=\"a\",quantile=\"0\"} ") && text.contains("took_sum{nodepool=\"a\"} ")
            );
            text.lines().skip(2).filter_map(|line| line.split(' ').nth(1)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(values_at(start + WINDOW), "1 5 9 10 10 1055 11");
        assert_eq!(values_at(start + 2 * WINDOW), "NaN NaN NaN NaN NaN 1055 11");
    }
}
