//! Making, learning, loading and saving a plan.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use geoshard_core::Plan;

use super::{Cancelled, Words, parse};
use crate::commands::plan;
use crate::files;
use crate::plan_flags::{RouteFlags, check_plan_output, plan_at};

/// The plan that `key` would use, and the seed of its partitioner.
pub fn describe(words: Words) -> Result<(Plan, Option<u64>)> {
    let flags: RouteFlags = parse(words)?;
    Ok((flags.plan(None)?, flags.keys.seed))
}

/// Runs `plan`, and gives the plan, its report as JSON, and the count of records that it left out.
pub fn learn(words: Words, cancelled: Cancelled) -> Result<(Plan, String, u64)> {
    let mut args: plan::Args = parse(words)?;
    args.input.run.cancelled = cancelled;
    let made = plan::make(&args)?;
    Ok((made.plan, made.report, made.counts.rejected + made.counts.lost))
}

/// The plan in a file, or a topic's.
pub fn load(address: &OsStr, words: Words) -> Result<Plan> {
    plan_at(&parse(words)?, address)
}

/// Writes it whole or not at all, and never over a topic's.
pub fn save(plan: &Plan, path: &Path) -> Result<()> {
    check_plan_output("saving", path, None)?;
    files::replace(path, plan.to_json().as_bytes())
}
