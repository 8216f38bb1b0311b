//! Progress on standard error, and the table at the end.

use std::fmt::Display;
use std::time::{Duration, Instant};

use comfy_table::{Table, presets};

pub(crate) struct Report {
    began: Instant,
    table: Table,
}

impl Report {
    pub(crate) fn new() -> Self {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN).set_header(["What", "Figure"]);
        Self { began: Instant::now(), table }
    }

    pub(crate) fn progress(&self, text: impl Display) {
        let seconds = self.began.elapsed().as_secs();
        eprintln!("[{}:{:02}] {text}", seconds / 60, seconds % 60);
    }

    pub(crate) fn add(&mut self, what: impl Display, figure: impl Display) {
        self.progress(format_args!("  {what}: {figure}"));
        self.table.add_row([what.to_string(), figure.to_string()]);
    }

    pub(crate) fn table(&self) -> &Table {
        &self.table
    }
}

pub(crate) fn time(span: Duration) -> String {
    match span.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1000.0),
    }
}
