//! The command line. Results go to standard output; progress and logs go to standard error.

mod explain;
mod init;
mod job_file;
mod machine;
mod pods;
mod run;
mod saved;
mod summary;
mod verify;
mod wait;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use policyjob_learn::numeric::kernel::Kernel;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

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
    /// Run a PolicyJob on this machine
    Run(run::RunArguments),
    /// Look at some data, and print a commented job to start from
    Init(init::InitArguments),
    /// Print a job's logical, optimised and physical plan
    Explain(explain::ExplainArguments),
    /// Rerun a job under reordering and repartitioning, and compare the signatures
    Verify(job_file::JobFile),
    /// Print a result's summary, and its policy as rules
    Show(saved::ResultArguments),
    /// Print a policy in another language
    Export(saved::Export),
    /// Follow a PolicyJob on a cluster until it ends
    Wait(wait::WaitArguments),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// What the controller's pod runs
    Controller(crate::controller::ControllerSettings),
    /// What a worker's pod runs
    Worker(pods::WorkerArguments),
    /// What the shuffle service's pod runs
    Shuffle(pods::ShuffleArguments),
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

fn kernel() -> Result<Kernel, CommandError> {
    match std::env::var("POLICYJOB_KERNEL").unwrap_or_default().as_str() {
        "" => Ok(Kernel::Vector),
        "scalar" => Ok(Kernel::Scalar),
        other => Err(CommandError::Usage(anyhow::anyhow!(
            "POLICYJOB_KERNEL is {other:?}; set it to scalar, or leave it unset"
        ))),
    }
}

/// Writes to standard output. A reader that has gone, such as `head`, is no failure.
fn print(text: impl AsRef<[u8]>) -> std::io::Result<()> {
    let mut output = std::io::stdout().lock();
    output
        .write_all(text.as_ref())
        .and_then(|()| output.flush())
        .or_else(|error| {
            if error.kind() == std::io::ErrorKind::BrokenPipe {
                Ok(())
            } else {
                Err(error)
            }
        })
}

/// Writes a line to standard error, where a failure to do so could not be reported.
fn note(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Does work that reads storage on a thread like a task's, which may block and has a deep stack.
fn blocking<T: Send>(work: impl FnOnce() -> Result<T, CommandError> + Send) -> Result<T, CommandError> {
    std::thread::scope(|scope| {
        let thread = policyjob_worker::threads::thread().spawn_scoped(scope, work)?;
        thread
            .join()
            .map_err(|_| CommandError::from(policyjob_protocol::failure::Failure::bug("a thread failed")))?
    })
}

/// A token that SIGTERM or Ctrl-C cancels.
fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.inspect(|()| stop.cancel()) });
    }
    Ok(stop)
}

/// Pods log JSON lines. A person at a terminal sees only errors, unless `POLICYJOB_LOG` asks for more.
fn start_logs(in_pod: bool) {
    let filter = EnvFilter::try_from_env("POLICYJOB_LOG")
        .unwrap_or_else(|_| EnvFilter::new(if in_pod { "info" } else { "off,policyjob=error" }));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    if in_pod {
        logs.json().flatten_event(true).with_span_list(false).init()
    } else {
        logs.init()
    }
}

async fn execute(command: CliCommand) -> Result<(), CommandError> {
    start_logs(match &command {
        CliCommand::Controller(_) => true,
        CliCommand::Worker(pods::WorkerArguments { process, .. })
        | CliCommand::Shuffle(pods::ShuffleArguments { process, .. }) => !process.child,
        _ => false,
    });
    match command {
        CliCommand::Run(arguments) => run::run(arguments).await,
        CliCommand::Init(arguments) => blocking(|| init::init(&arguments)),
        CliCommand::Explain(arguments) => explain::explain(arguments).await,
        CliCommand::Verify(file) => verify::verify(file).await,
        CliCommand::Show(place) => blocking(|| saved::show(&place)),
        CliCommand::Export(arguments) => blocking(|| saved::export(&arguments)),
        CliCommand::Wait(arguments) => wait::wait(arguments).await,
        CliCommand::Crds => Ok(print(crate::api::crd::yaml()?)?),
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "policyjob", &mut script);
            Ok(print(script)?)
        }
        CliCommand::Controller(settings) => Ok(crate::controller::run(settings, &stop_on_signal()?).await?),
        CliCommand::Worker(arguments) => pods::worker(arguments).await,
        CliCommand::Shuffle(arguments) => pods::shuffle(arguments).await,
    }
}

pub fn main() -> ExitCode {
    let command = CommandLine::parse().command;
    // Tasks have threads of their own, so the runtime only moves messages.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(machine::cores().clamp(2, 8))
        .enable_all()
        .build();
    let ended = runtime.map_err(CommandError::from).and_then(|runtime| {
        let ended = runtime.block_on(execute(command));
        runtime.shutdown_background();
        ended
    });
    let (status, error) = match ended {
        Ok(()) => return ExitCode::SUCCESS,
        Err(CommandError::Job(error)) => (1, error),
        Err(CommandError::Usage(error)) => (2, error),
        Err(CommandError::Timeout(error)) => (3, error),
    };
    note(format_args!("error: {error:#}"));
    ExitCode::from(status)
}
