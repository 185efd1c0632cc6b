//! The `policyjob` command.

fn main() -> std::process::ExitCode {
    policyjob::cli::main()
}
