//! Checks on which options go together.

use crate::{JobError, Result};

/// Refuses two of these options at once. Each is its name, and whether it is given.
pub(super) fn at_most_one(options: &[(&str, bool)]) -> Result<()> {
    let mut given = options.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| name);
    given.next().zip(given.next()).map_or(Ok(()), |(first, second)| {
        Err(JobError::Option(format!("`{first}=` cannot be used with `{second}=`")))
    })
}

pub(super) fn require(holds: bool, rule: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| JobError::option(rule))
}
