//! Listing, splitting and merging a plan's ranges, and the partitions that a scan reads.

use std::path::PathBuf;
use std::sync::Arc;

use geoshard_core::Plan;
use serde::{Serialize, Serializer};

use super::save;
use crate::{JobError, Notice, Observer, Result};

/// A change to a plan's ranges.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum RangeChange {
    /// Split the range that holds this key or cell. The rest of it goes to an idle or a new partition.
    Split(String),
    /// Give two neighbouring partitions' keys to the lower.
    Merge(u32, u32),
}

/// The options of [`ranges`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RangesOptions {
    /// With none, the ranges are only listed.
    pub change: Option<RangeChange>,
    /// A file to save the changed plan in.
    pub output: Option<PathBuf>,
}

/// A plan and its ranges. It serializes as `docs/formats.md` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Ranges {
    /// The plan, after any change.
    #[serde(rename = "plan_id", serialize_with = "id_of")]
    pub plan: Plan,
    /// Its ranges, in the order of their keys.
    pub ranges: Vec<Range>,
}

/// The keys from one bound up to the next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Range {
    /// Its first key or cell. The first range has none.
    pub from: Option<String>,
    /// Where its keys go.
    pub partition: u32,
}

/// What a scan must read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Scan {
    /// The partitions that may hold its keys.
    pub partitions: Vec<u32>,
}

fn id_of<S: Serializer>(plan: &Plan, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(plan.id().as_str())
}

/// Lists a plan's ranges, after a change if one is asked for.
///
/// # Errors
/// If the plan has no ranges, the change is impossible, or the file cannot be written.
pub fn ranges(old: &Plan, options: &RangesOptions, observer: &Arc<dyn Observer>) -> Result<Ranges> {
    let plan = match &options.change {
        Some(RangeChange::Split(key)) => {
            note_text_among_numbers(old, key, observer);
            old.split(key).map_err(JobError::option)?
        }
        Some(RangeChange::Merge(one, other)) => {
            old.merge(*one, *other).map_err(JobError::option)?
        }
        None if options.output.is_some() => {
            return Err(JobError::option("`output=` needs `split=` or `merge=`"));
        }
        None => old.clone(),
    };
    let ranges = Vec::from_iter(
        plan.bounds().into_iter().map(|(from, partition)| Range { from, partition }),
    );
    if ranges.is_empty() {
        let reason = format!("the plan has no ranges: its strategy is {}", plan.strategy());
        return Err(JobError::Option(reason));
    }
    options.output.as_deref().map_or(Ok(()), |path| save(&plan, path))?;
    Ok(Ranges { plan, ranges })
}

/// The partitions that a scan between two keys or cells must read, both included.
///
/// # Errors
/// If the plan cannot be scanned, or these are not its kind of key.
pub fn scan(plan: &Plan, from: &str, to: &str, observer: &Arc<dyn Observer>) -> Result<Scan> {
    [from, to].into_iter().for_each(|key| note_text_among_numbers(plan, key, observer));
    Ok(Scan { partitions: plan.scan(from, to).map_err(JobError::option)? })
}

/// All text comes after every number, so a mistyped number would pass for the last key.
fn note_text_among_numbers(plan: &Plan, key: &str, observer: &Arc<dyn Observer>) {
    let is_number = |text: &str| text.parse::<f64>().is_ok_and(f64::is_finite);
    let bounds = Vec::from_iter(plan.bounds().into_iter().filter_map(|(from, _)| from));
    let has_numbers = !bounds.is_empty() && bounds.iter().all(|bound| is_number(bound));
    if plan.field_key().is_some() && has_numbers && !is_number(key) {
        let note =
            format!("the bounds are numbers, and {key:?} is text, which comes after them all");
        observer.notice(Notice::Note(&note));
    }
}
