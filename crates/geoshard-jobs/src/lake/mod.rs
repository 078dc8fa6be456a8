//! Advising on, writing, keeping up, reading and checking lakes.
//!
//! ```
//! use std::sync::Arc;
//!
//! use geoshard_io::Location;
//! use geoshard_jobs::{Observer, lake};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (input, path) = (folder.path().join("towns.csv"), folder.path().join("lake"));
//! # std::fs::write(&input, "country,lon,lat\nLI,9.5,47.1\n")?;
//! let (target, observer) = (Location::from(path), Arc::new(()) as Arc<dyn Observer>);
//! let mut options = lake::WriteOptions::default();
//! options.layout.by = vec!["country".into()];
//! let report = lake::write(&[input], &target, &options, &observer)?;
//! assert_eq!((report.written.rows, report.rejected), (1, 0));
//! assert_eq!(lake::check(&target, &Default::default(), &observer)?.problems, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advise;
mod check;
mod condition;
mod layout;
mod logs;
mod observer;
mod read;
mod rules;
mod scan;
mod sink;
mod topic_flags;
mod upkeep;
mod write;

pub use crate::topics::rows::MessageColumn;
pub use advise::{AdviseOptions, AdviseReport, advise};
pub use check::{CheckOptions, check};
pub use condition::{ConditionOptions, condition};
pub use geoshard_lake::{
    Advice, Audit, Candidate, ColumnShare, Engine, Estimate, Expired, GeoParquet, Info, LakeFormat,
    LogSummary, MaxRejects, Severity, UpkeepOptions, Written,
};
pub use layout::{LayoutOptions, SizeOptions};
pub use logs::LogOptions;
pub use read::{ReadOptions, ReadReport, read};
pub use scan::{ScanOptions, ScanReport, scan};
pub use sink::FollowOptions;
pub use upkeep::{compact, delete, expire, info};
#[doc(hidden)]
pub use write::begin_distributed_write;
pub use write::{WriteOptions, WriteReport, write};
