//! The `geoshard` command.

fn main() -> std::process::ExitCode {
    geoshard::main(std::env::args_os().collect()).into()
}
