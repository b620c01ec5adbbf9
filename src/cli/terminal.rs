//! Standard error: the log, and below it one line of progress.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use slowhound_model::text::{self, format};
use slowhound_os::sync::locked;
use slowhound_service::scheduling::Progress;
use slowhound_service::watch::Show;
use tracing::{Level, info};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;

/// Where there is no terminal to redraw, progress is a line of the log this often.
const LOG_PROGRESS_EVERY: Duration = Duration::from_secs(30);
const DAEMON_LOGS_PROGRESS_EVERY: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object on each line
    Json,
}

pub struct Terminal(Arc<ProgressLine>);

struct ProgressLine {
    line: ProgressBar,
    logged_at: Mutex<Instant>,
    log_every: Duration,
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
    /// A daemon's log has times, levels and what each line is about, and no progress line.
    pub fn start(is_daemon: bool, format: LogFormat) -> Self {
        let is_formal = is_daemon || format == LogFormat::Json;
        let line = if is_formal { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        if let Ok(style) = ProgressStyle::with_template("{spinner} [{elapsed_precise}] {wide_msg}")
        {
            line.set_style(style);
        }
        let for_log = line.clone();
        let log = tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(move || AboveProgress(for_log.clone()));
        let log = match format {
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
            LogFormat::Text if is_daemon => log.boxed(),
            LogFormat::Text => log.without_time().with_level(false).boxed(),
        };
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        let wanted = ours.and(filter_fn(move |entry| is_formal || entry.is_event()));
        tracing_subscriber::registry().with(log.with_filter(wanted)).init();
        let log_every = if is_daemon { DAEMON_LOGS_PROGRESS_EVERY } else { LOG_PROGRESS_EVERY };
        Self(Arc::new(ProgressLine { line, logged_at: Mutex::new(Instant::now()), log_every }))
    }

    pub fn show(&self, progress: Progress) {
        self.0.show(progress);
    }

    pub fn shared(&self) -> Show {
        let line = Arc::clone(&self.0);
        Arc::new(move |progress| line.show(progress))
    }
}

impl ProgressLine {
    fn show(&self, Progress { mut activity, time_left }: Progress) {
        activity += &time_left.map_or("; time left not known".to_owned(), |it| {
            format!("; about {} left", format::rough(it))
        });
        let mut logged_at = locked(&self.logged_at);
        if !self.line.is_hidden() {
            self.line.set_message(activity);
        } else if logged_at.elapsed() >= self.log_every {
            *logged_at = Instant::now();
            info!("{activity}");
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.line.finish_and_clear();
    }
}
