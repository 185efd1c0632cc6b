//! The command line. Results go to standard output; progress and logs go to standard error.

mod allocator;
mod check;
mod estimates;
mod explain;
mod export;
mod init;
mod job_file;
mod local_run;
mod pods;
mod remote;
mod run;
mod saved;
mod summary;
mod text;
mod verify;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use policyjob_engine::plan;
use policyjob_engine::spec::input::PathSpec;
use policyjob_worker::threads;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use self::remote::{trigger, wait};
pub use self::saved::headline;
pub use self::summary::describe;
use crate::api::crd;
use crate::controller::{self, ControllerSettings};
use crate::local::machine;

/// The most workers of a local run.
const MAX_LOCAL_WORKERS: u16 = 256;

/// Tasks have threads of their own, so the runtime only moves messages, and needs few.
const MIN_RUNTIME_THREADS: usize = 2;
const MAX_RUNTIME_THREADS: usize = 8;

const EXIT_DONE: u8 = 0;
const EXIT_JOB_FAILED: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_TIMEOUT: u8 = 3;

/// Learns who should get which treatment, on this machine or on Kubernetes.
#[derive(Parser)]
#[command(
    name = "policyjob",
    version,
    after_help = "Exit status: 0 done; 1 the job failed; 2 the call or the job file is wrong; 3 wait timed out."
)]
struct CommandLine {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Run a PolicyJob, or one of a PolicySchedule's, on this machine
    Run(run::RunArguments),
    /// Look at some data, and print a commented job to start from
    Init(init::InitArguments),
    /// Find what a cluster would refuse in PolicyJobs, PolicySchedules and PolicyPools
    Check(check::CheckArguments),
    /// Print a job's logical, optimised and physical plan
    Explain(explain::ExplainArguments),
    /// Rerun a job under reordering and repartitioning, and compare the signatures
    Verify(job_file::JobFile),
    /// Print a result's summary, and its policy as rules
    Show(saved::ResultArguments),
    /// Write a policy as SQL or as an ONNX model
    Export(export::ExportArguments),
    /// Make one of a PolicySchedule's jobs on a cluster, now or for a past day
    Trigger(trigger::TriggerArguments),
    /// Follow a PolicyJob on a cluster until it ends
    Wait(wait::WaitArguments),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print completions for a shell
    Completions { shell: Shell },
    /// What the controller's pod runs
    Controller(ControllerSettings),
    /// What a worker's pod runs
    Worker(pods::WorkerArguments),
    /// What the shuffle service's pod runs
    Shuffle(pods::ShuffleArguments),
}

impl CliCommand {
    fn log_style(&self) -> LogStyle {
        match self {
            Self::Controller(_) => LogStyle::Pod,
            Self::Worker(arguments) if !arguments.process.child => LogStyle::Pod,
            Self::Shuffle(arguments) if !arguments.process.child => LogStyle::Pod,
            _ => LogStyle::Terminal,
        }
    }
}

/// Why a command did not succeed. Each has its own exit status.
enum CommandError {
    Job(anyhow::Error),
    Usage(anyhow::Error),
    Timeout(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self::Job(error.into())
    }
}

/// The address of a path that was given as the argument `name`. A relative one starts at the current folder.
fn argument_address(name: &str, path: &str) -> anyhow::Result<String> {
    let current_folder = std::env::current_dir()?;
    Ok(plan::address(name, &PathSpec(path.into()), Some(&current_folder))?)
}

/// Writes to standard output. A reader that has gone, such as `head`, is no failure.
fn print(text: impl AsRef<[u8]>) -> std::io::Result<()> {
    let mut output = std::io::stdout().lock();
    let written = output.write_all(text.as_ref()).and_then(|()| output.flush());
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes a line to standard error, where a failure to do so could not be reported.
fn note(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn warn(warning: impl Display) {
    note(format_args!("warning: {warning}"));
}

/// Does work that reads storage on a thread like a task's, which may block and has a deep stack.
fn blocking<T: Send>(work: impl FnOnce() -> Result<T, CommandError> + Send) -> Result<T, CommandError> {
    threads::on_deep_stack(work)?
}

/// A token that SIGTERM or Ctrl-C cancels.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            if signals.recv().await.is_some() {
                stop.cancel();
            }
        });
    }
    Ok(stop)
}

#[derive(Clone, Copy)]
enum LogStyle {
    /// JSON lines.
    Pod,
    /// Only errors, for a person to read, unless `POLICYJOB_LOG` asks for more.
    Terminal,
}

fn start_logs(style: LogStyle) {
    let default_filter = match style {
        LogStyle::Pod => "info",
        LogStyle::Terminal => "off,policyjob=error",
    };
    let filter = EnvFilter::try_from_env("POLICYJOB_LOG").unwrap_or_else(|_| EnvFilter::new(default_filter));

    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match style {
        LogStyle::Pod => logs.json().flatten_event(true).with_span_list(false).init(),
        LogStyle::Terminal => logs.init(),
    }
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "policyjob", &mut script);
    script
}

async fn execute(command: CliCommand) -> Result<(), CommandError> {
    start_logs(command.log_style());
    match command {
        CliCommand::Run(arguments) => run::run(arguments).await,
        CliCommand::Init(arguments) => blocking(|| init::init(&arguments)),
        CliCommand::Check(arguments) => blocking(|| check::check(&arguments)),
        CliCommand::Explain(arguments) => explain::explain(arguments).await,
        CliCommand::Verify(file) => verify::verify(file).await,
        CliCommand::Show(arguments) => blocking(|| saved::show(&arguments)),
        CliCommand::Export(arguments) => blocking(|| export::export(&arguments)),
        CliCommand::Trigger(arguments) => trigger::trigger(arguments).await,
        CliCommand::Wait(arguments) => wait::wait(arguments).await,
        CliCommand::Crds => Ok(print(crd::yaml()?)?),
        CliCommand::Completions { shell } => Ok(print(completions(shell))?),
        CliCommand::Controller(settings) => Ok(controller::run(settings, &stop_on_signal()?).await?),
        CliCommand::Worker(arguments) => pods::worker(arguments).await,
        CliCommand::Shuffle(arguments) => pods::shuffle(arguments).await,
    }
}

fn execute_on_runtime(command: CliCommand) -> Result<(), CommandError> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(machine::cores().clamp(MIN_RUNTIME_THREADS, MAX_RUNTIME_THREADS))
        .enable_all()
        .build()?;
    let ended = runtime.block_on(execute(command));
    runtime.shutdown_background();
    ended
}

/// Runs a command line, whose first word is the program, and gives its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    threads::quieten_task_panics();
    let (status, error) = match execute_on_runtime(CommandLine::parse_from(words).command) {
        Ok(()) => return EXIT_DONE,
        Err(CommandError::Job(error)) => (EXIT_JOB_FAILED, error),
        Err(CommandError::Usage(error)) => (EXIT_USAGE, error),
        Err(CommandError::Timeout(error)) => (EXIT_TIMEOUT, error),
    };
    note(format_args!("error: {error:#}"));
    status
}
