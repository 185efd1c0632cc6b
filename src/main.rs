//! The `policyjob` command.

fn main() -> std::process::ExitCode {
    policyjob::cli::main(std::env::args_os()).into()
}
