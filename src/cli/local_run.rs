//! Running a loaded job on this machine, and showing its progress.

use std::io::IsTerminal;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Stage, View};
use policyjob_engine::local;
use policyjob_worker::meter::Meter;

use super::{CommandError, note, stop_on_signal, warn};
use crate::api::status::{JobState, Phase, PolicyJobStatus, WorkerCounts};
use crate::local::LoadedJob;

const BAR_LENGTH: u64 = 1000;
const BAR_TEMPLATE: &str = "{msg:8} {wide_bar} {percent:>3}% {elapsed}";

impl LoadedJob {
    /// Runs the job with a progress bar. What runs in this process is added to `meter`.
    ///
    /// Where standard error is no terminal, each stage gets a line in place of the bar, unless the run is `quiet`.
    pub(super) async fn run(self, meter: Arc<Meter>, quiet: bool) -> Result<PolicyJobStatus, CommandError> {
        let mut display = ProgressDisplay {
            bar: ProgressBar::new(BAR_LENGTH).with_style(ProgressStyle::with_template(BAR_TEMPLATE)?),
            prints_stages: !quiet && !std::io::stderr().is_terminal(),
            printed_stage: None,
            warned_of_shortage: false,
        };
        let mut status = running_status();
        let stop = stop_on_signal()?;

        let watch = |view: &View| {
            display.show(view);
            status.set_progress(view);
        };
        let retry_policy = self.spec.retry_policy();
        let ended = local::run(self.job, retry_policy, self.options, meter, stop.cancelled(), watch).await;
        display.bar.finish_and_clear();
        let ended = ended?;

        status.workers = Some(WorkerCounts {
            peak: ended.peak_workers,
            ..WorkerCounts::default()
        });
        status.enter(ended.outcome.into(), Timestamp::now());
        Ok(status)
    }
}

/// The status of a job that has just started.
fn running_status() -> PolicyJobStatus {
    let mut status = PolicyJobStatus {
        observed_generation: Some(1),
        ..PolicyJobStatus::default()
    };
    let running = JobState::Active {
        phase: Phase::Running,
        cause: Cause::new("Running", ""),
        stalled: false,
        quota: None,
    };
    status.enter(running, Timestamp::now());
    status
}

struct ProgressDisplay {
    /// It draws itself only on a terminal.
    bar: ProgressBar,
    prints_stages: bool,
    printed_stage: Option<Stage>,
    warned_of_shortage: bool,
}

impl ProgressDisplay {
    fn show(&mut self, view: &View) {
        if let Some(shortage) = view.shortage
            && !self.warned_of_shortage
        {
            self.warned_of_shortage = true;
            self.bar.suspend(|| warn(shortage.local_warning()));
        }

        self.bar.set_position((view.progress * BAR_LENGTH as f64) as u64);
        self.bar.set_message(view.stage.to_string());

        if self.prints_stages && self.printed_stage != Some(view.stage) {
            self.printed_stage = Some(view.stage);
            let percent = (view.progress * 100.0).floor();
            note(format_args!("{:<8} {percent:>3.0}%", view.stage));
        }
    }
}
