//! How a run ends, and the status that says so.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::sync::{LazyLock, OnceLock};

use geoshard_core::{login_in, printable};
use geoshard_jobs::JobError;
pub use geoshard_jobs::units::counted;

use crate::wording::with_flags;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Done,
    /// The run finished, but records were rejected.
    Problems,
}

impl Outcome {
    pub fn with_problems(count: u64) -> Self {
        if count == 0 { Self::Done } else { Self::Problems }
    }
}

/// The arguments are wrong, whatever the data.
#[derive(Debug)]
pub struct Usage(String);

/// The reader of standard output has gone, as `head` does.
#[derive(Debug)]
pub struct ClosedPipe;

pub fn usage(reason: impl ToString) -> anyhow::Error {
    Usage(reason.to_string()).into()
}

/// Whether the options are at fault, and not the data or the system.
fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>() || error.downcast_ref().is_some_and(JobError::is_option)
}

pub fn status(result: anyhow::Result<Outcome>) -> u8 {
    match result {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Problems) => 3,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            tell(format!("error: {}", with_causes(&error)));
            if is_usage(&error) { 2 } else { 1 }
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<ClosedPipe>()
        || matches!(error.downcast_ref(), Some(JobError::Output(cause)) if cause.kind() == ErrorKind::BrokenPipe)
}

/// A library's error already ends with its cause.
fn with_causes(error: &anyhow::Error) -> String {
    let causes = error.chain().map(ToString::to_string);
    causes
        .reduce(|text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
        .unwrap_or_default()
}

/// The message as it may be shown. Every one goes through here.
pub fn safe(message: &str) -> String {
    // A password with a space in it can be found only in the argument that it came in.
    static LOGINS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let logins = words.filter_map(|word| Some(format!("{}@", login_in(&word)?)));
        logins.collect()
    });
    printable(&LOGINS.iter().fold(with_flags(message), |text, login| text.replace(login, "***@")))
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn tell(line: String) {
    match LOG.get() {
        Some(log) => log(&safe(&line)),
        None => drop(std::io::stderr().write_all((safe(&line) + "\n").as_bytes())),
    }
}

static LOG: OnceLock<fn(&str)> = OnceLock::new();

/// Has a service's log take every later line.
pub fn tell_through(log: fn(&str)) {
    LOG.get_or_init(|| log);
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for Usage {}
impl std::error::Error for ClosedPipe {}
