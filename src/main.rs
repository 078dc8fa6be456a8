//! The `geoshard` command.

fn main() -> std::process::ExitCode {
    geoshard::embed::main(std::env::args_os().collect()).into()
}
