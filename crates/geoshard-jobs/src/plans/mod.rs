//! Learning plans, comparing strategies, and listing and changing a plan's ranges.

mod cells;
pub mod columns;
mod compare;
mod halo;
mod learn;
mod measured;
mod ranges;

use std::path::Path;

pub use compare::{ComparedStrategies, ComparisonOptions, Joinability, compare, joinability};
use geoshard_core::Plan;
pub use halo::HaloCost;
pub use learn::{OldPlan, PlanReport, Planned, PlanningOptions, learn};
pub use measured::Measured;
pub use ranges::{Range, RangeChange, Ranges, RangesOptions, Scan, ranges, scan};

use crate::routing::check_plan_output;
use crate::{Result, files};

/// Writes a plan file, whole or not at all.
///
/// # Errors
/// If it cannot be written, or would replace a topic's plan.
pub fn save(plan: &Plan, path: &Path) -> Result<()> {
    check_plan_output(path, None)?;
    files::replace(path, plan.to_json().as_bytes())
}
