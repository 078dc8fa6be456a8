//! The lake commands. A report is the text that `--json` prints.

use anyhow::Result;
use geoshard_io::{Location, ReadOptions};
use geoshard_lake::WriteOptions;
use serde_json::to_string;

use super::{Cancelled, Words, parse};
use crate::commands::lake::{advise, check, condition, scan, write};

/// Runs `lake advise`, and also gives the count of rejected records.
pub fn advise(words: Words, cancelled: Cancelled) -> Result<(String, u64)> {
    let mut args: advise::Args = parse(words)?;
    args.run.cancelled = cancelled;
    let (advice, rejected) = advise::advise(&args)?;
    Ok((to_string(&advice)?, rejected))
}

/// Runs `lake write`.
pub fn write(words: Words, cancelled: Cancelled) -> Result<String> {
    let mut args: write::Args = parse(words)?;
    args.run.cancelled = cancelled;
    Ok(to_string(&write::write(&args)?)?)
}

/// What `lake write` is asked for, apart from its inputs.
pub fn write_options(words: Words) -> Result<(Location, WriteOptions, ReadOptions)> {
    let args: write::Args = parse(words)?;
    Ok((args.lake()?, args.options()?, args.format.options()))
}

/// Runs `lake where`, and gives the bare condition.
pub fn condition(words: Words) -> Result<String> {
    condition::condition(&parse(words)?)
}

/// Runs `lake scan`.
pub fn scan(words: Words) -> Result<String> {
    Ok(to_string(&scan::scan(&parse(words)?)?)?)
}

/// Runs `lake check`.
pub fn check(words: Words) -> Result<String> {
    Ok(to_string(&check::check(&parse(words)?)?)?)
}
