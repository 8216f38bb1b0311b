//! What a process has used, as Linux tells it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// `/proc` counts in hundredths of a second on every architecture.
const TICK: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) resident_mib: f64,
    pub(crate) peak_mib: f64,
    pub(crate) threads: f64,
    pub(crate) cpu: Duration,
}

impl Usage {
    pub(crate) fn of(process: u32) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let field = |name| {
            let number = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            number.and_then(|number| number.parse::<f64>().ok()).context("the process has ended")
        };
        let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: u32 = after_name.skip(11).take(2).map(str::parse::<u32>).sum::<Result<_, _>>()?;
        Ok(Self {
            resident_mib: field("VmRSS:")? / 1024.0,
            peak_mib: field("VmHWM:")? / 1024.0,
            threads: field("Threads:")?,
            cpu: TICK * ticks,
        })
    }
}

pub(crate) fn open_files(process: u32) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{process}/fd"))?.count())
}
