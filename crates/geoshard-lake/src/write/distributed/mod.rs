//! One write, shared out among tasks that may run on other machines, and more than once.
//!
//! ```text
//! tasks survey their rows → the driver divides the work → tasks assign rows → a shuffle
//!     → each task cuts, clusters and stages its files → the driver names and commits them
//! ```
//!
//! A task writes whole partitions, or stretches of the cell order of large ones. It stages files
//! out of readers' sight under names of its own attempt. The driver takes one report for each task and
//! moves only those files in, so other attempts leave no trace.

mod division;
mod driver;
mod staging;
mod task;

pub use driver::Driver;
use serde::{Deserialize, Serialize};
use staging::Staging;
pub use task::Task;

use super::cuts::Stretch;
use super::ingest::Anomalies;
use crate::manifest::{DataFile, Manifest, Settings};

/// What some rows of one partition come to. Those of many tasks add up, member by member.
#[derive(Default)]
pub struct Survey {
    /// The partition's value.
    pub value: Option<String>,
    /// How many rows.
    pub rows: u64,
    /// Their size in memory.
    pub weight: u64,
    /// About their size in a file.
    pub bytes: f64,
    /// A sample of their positions in the grid's order, as bits.
    pub positions: Vec<i64>,
}

/// All that a task is told.
#[derive(Serialize, Deserialize)]
struct JobSpec {
    lake: String,
    staging: Staging,
    /// With the layout, the partitions and any schema that the rows must take, but no files.
    manifest: Manifest,
    /// The boundaries, as a plan file.
    areas: Option<String>,
    settings: Settings,
    memory: Option<u64>,
    threads: usize,
    skew_rows: Option<f64>,
    /// For each of the manifest's partitions, in the grid's order. There are none before the survey.
    shares: Vec<Vec<Share>>,
}

/// The rows of one partition that one task writes.
#[derive(Serialize, Deserialize)]
struct Share {
    task: u32,
    /// `None` for all of them.
    stretch: Option<Stretch>,
}

/// What one attempt at a task has staged.
#[derive(Serialize, Deserialize)]
struct Report {
    task: u32,
    /// In the grid's order within each partition.
    files: Vec<Staged>,
    anomalies: Anomalies,
}

#[derive(Serialize, Deserialize)]
struct Staged {
    /// Its partition's index in the manifest.
    entry: usize,
    cell: String,
    /// Its path is the one that its staged name comes from.
    file: DataFile,
}

const CHANGED: &str =
    "the rows changed between two readings: cache or checkpoint them, and write again";
