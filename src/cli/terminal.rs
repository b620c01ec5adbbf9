//! Standard error: the log, and below it one line of progress.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing::{Level, info};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::text::{self, format};
use crate::work::Progress;

/// Where there is no terminal to redraw, progress is a line of the log this often.
const LOG_PROGRESS_EVERY: Duration = Duration::from_secs(30);

pub struct Terminal {
    line: ProgressBar,
    logged_at: Cell<Instant>,
}

struct AboveProgress(ProgressBar);

impl Write for AboveProgress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = text::printable(&String::from_utf8_lossy(bytes));
        // A closed log must not stop the work.
        let _ = self.0.suspend(|| io::stderr().write_all(line.as_bytes()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Terminal {
    /// A daemon's log has times and levels, and no progress line.
    pub fn start(is_daemon: bool) -> Self {
        let line = if is_daemon { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        if let Ok(style) = ProgressStyle::with_template("{spinner} [{elapsed_precise}] {wide_msg}")
        {
            line.set_style(style);
        }
        let for_log = line.clone();
        let log = tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(move || AboveProgress(for_log.clone()));
        let log =
            if is_daemon { log.boxed() } else { log.without_time().with_level(false).boxed() };
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        tracing_subscriber::registry().with(log.with_filter(ours)).init();
        Self { line, logged_at: Cell::new(Instant::now()) }
    }

    pub fn show(&self, Progress { mut activity, time_left }: Progress) {
        if let Some(seconds) = time_left.map(|left| left.as_secs()) {
            // Finer steps would claim more than the estimate knows.
            let step = if seconds < 120 { 10 } else { 60 };
            let rounded = Duration::from_secs((seconds / step + 1) * step);
            activity += &format!("; about {} left", format::duration(rounded));
        }
        if !self.line.is_hidden() {
            self.line.set_message(activity);
        } else if self.logged_at.get().elapsed() >= LOG_PROGRESS_EVERY {
            self.logged_at.set(Instant::now());
            info!("{activity}");
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}
