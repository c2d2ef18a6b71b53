use std::fmt::Write;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressState, ProgressStyle};

use crate::datastore::Access;

/// A bar on a terminal's standard error. It appears only once the work has taken a second.
pub struct Progress {
    bar: ProgressBar,
    reveal: tokio::task::JoinHandle<()>,
}

impl Progress {
    /// Without a number of tasks, the bar only shows that something is going on.
    pub fn start(doing: &'static str, tasks: Option<usize>) -> Self {
        let template = if tasks.is_some() {
            "{spinner} {prefix} {bar:24} {pos}/{len} {rows}{elapsed}"
        } else {
            "{spinner} {prefix} {elapsed}"
        };
        let bar = ProgressBar::with_draw_target(tasks.map(|tasks| tasks as u64), ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_prefix(doing)
            .with_finish(ProgressFinish::AndClear);
        let late = bar.downgrade();
        let reveal = tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some(bar) = late.upgrade() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(100));
            }
        });
        Self { bar, reveal }
    }

    /// Also shows how many rows of lists have been read.
    pub fn counting(self, access: &Access) -> Self {
        let rows = access.rows_read.clone();
        let draw = move |_: &ProgressState, out: &mut dyn Write| {
            if let rows @ 1.. = rows.load(Ordering::Relaxed) {
                let _ = write!(out, "{} rows ", HumanCount(rows));
            }
        };
        self.bar.set_style(self.bar.style().with_key("rows", draw));
        self
    }

    pub fn advance(&self) {
        self.bar.inc(1);
    }

    /// For work whose size is known only once it has begun.
    pub fn set_of(&self, done: usize, all: usize) {
        self.bar.set_length(all as u64);
        self.set(done);
    }

    pub fn set(&self, done: usize) {
        self.bar.set_position(done as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.reveal.abort();
        self.bar.finish_and_clear();
    }
}
