//! The commands as functions, for the Python package. It may change in any release.
//!
//! Options come as the words of a command line, so that both have one parser and one set of rules.

pub mod topics;

use std::ffi::OsString;

use anyhow::Result;

pub use crate::cli::main;
pub use crate::exit::is_usage;
use crate::exit::usage;

/// What follows a command's name.
pub type Words = Vec<OsString>;

fn parse<A: clap::Args>(words: Words) -> Result<A> {
    let command = A::augment_args(clap::Command::new("geoshard").no_binary_name(true));
    let parsed = command.try_get_matches_from(words).and_then(|found| A::from_arg_matches(&found));
    parsed.map_err(|error| {
        // The paragraphs after the first are about the command line.
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
        usage(Vec::from_iter(lines.map(str::trim)).join(" "))
    })
}
