//! The top of the command line.

use std::ffi::OsString;

use crate::commands::{
    assemble, chunk, compare, consume, dead_letters, key, lake, migrate, normalize, plan, produce,
    ranges, territory, watch,
};
use crate::exit::{self, Outcome};
use crate::output;
use clap::{CommandFactory, Parser, Subcommand};

/// Decides where spatial data goes, so that load is even and neighbours stay together.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  geoshard key events.geojsonl --format tsv
  geoshard plan sample.geojsonl --partitions 12 -o plan.json
  geoshard produce events.geojsonl --to kafka://localhost:9092/events --plan plan.json
  geoshard consume kafka://localhost:9092/events --group mapper
  geoshard watch kafka://localhost:9092/events --group mapper
  geoshard lake write places.parquet --to lake --by country_code

Exit status: 0 done; 1 failed; 2 wrong usage; 3 finished, but records were rejected or a check found
problems."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Key(key::Args),
    Plan(plan::Args),
    Compare(compare::Args),
    Ranges(ranges::Args),
    Territory(territory::Args),
    Produce(Box<produce::Args>),
    Consume(consume::Args),
    Watch(watch::Args),
    #[command(subcommand)]
    Migrate(migrate::Command),
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    Normalize(normalize::Args),
    Chunk(chunk::Args),
    Assemble(assemble::Args),
    #[command(subcommand)]
    Lake(lake::Command),
    /// Print a completion script for a shell
    #[command(after_help = "\
Examples:
  geoshard completions bash > ~/.local/share/bash-completion/completions/geoshard
  geoshard completions fish > ~/.config/fish/completions/geoshard.fish")]
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
}

/// Runs a command line that starts with the program's name, and gives the exit status.
pub fn main(words: Vec<OsString>) -> u8 {
    // A thread that waits on a pipe may outlive the command, with its arguments.
    let cli: &'static Cli = match Cli::try_parse_from(words) {
        Ok(cli) => Box::leak(Box::new(cli)),
        Err(error) => return usage_status(&error),
    };
    exit::status(match &cli.command {
        Command::Key(args) => key::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Ranges(args) => ranges::run(args),
        Command::Territory(args) => territory::run(args),
        Command::Produce(args) => produce::run(args),
        Command::Consume(args) => consume::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Migrate(command) => migrate::run(command),
        Command::DeadLetters(command) => dead_letters::run(command),
        Command::Normalize(args) => normalize::run(args),
        Command::Chunk(args) => chunk::run(args),
        Command::Assemble(args) => assemble::run(args),
        Command::Lake(command) => lake::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "geoshard", &mut script);
            output::print(&script).map(|()| Outcome::Done)
        }
    })
}

/// clap repeats what it could not take, which may be an address with a password.
fn usage_status(error: &clap::Error) -> u8 {
    let text = error.render().to_string();
    match exit::safe(&text) == text {
        true => drop(error.print()),
        false => exit::tell(text.trim_end().to_owned()),
    }
    error.exit_code() as u8
}
