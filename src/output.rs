//! Standard output.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::exit::{ClosedPipe, safe};
use crate::wording::json_with_flags;

/// Writes to standard output, at once.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        other => other.context("cannot write to standard output"),
    }
}

/// Prints a table or a report for people, which may quote their text.
pub fn print_report(text: &str) -> Result<()> {
    print(safe(text).as_bytes())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(json_with_flags(&serde_json::to_string_pretty(value)?).as_bytes())
}
