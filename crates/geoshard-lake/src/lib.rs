//! Lays out, writes, queries and audits lakes: Hive-partitioned GeoParquet, or Iceberg tables.
//!
//! ```
//! use geoshard_core::Window;
//! use geoshard_io::Location;
//! use geoshard_lake::{Partitioning, WriteOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (input, lake) = (folder.path().join("in.geojson"), folder.path().join("lake"));
//! # std::fs::write(&input, r#"{"properties":{"country":"LI"},"geometry":{"type":"Point","coordinates":[9.5,47.1]}}"#)?;
//! let (input, lake) = (Location::from(input), Location::from(lake));
//! let mut options = WriteOptions::default();
//! options.partitioning = Some(Partitioning::Column("country".into()));
//! let written = geoshard_lake::write(&[input], &lake, &options, &())?;
//! assert_eq!(written.rows, 1);
//!
//! let sql = geoshard_lake::condition(&lake, &[Window::new(9.0, 47.0, 10.0, 48.0)?])?;
//! assert!(sql.starts_with("country = 'LI' AND bbox.xmin <= 10"));
//! assert_eq!(geoshard_lake::check(&lake, &Default::default())?.problems, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advise;
mod check;
mod cluster_column;
mod column;
mod commit;
mod condition;
mod cost;
mod degrees;
mod error;
mod extent;
mod filter;
mod info;
mod inventory;
mod layout_file;
mod load;
mod log;
mod manifest;
mod names;
mod one_or_many;
mod partition_key;
mod period;
mod read;
mod scan;
mod skew;
mod snapshot;
mod sql;
mod upkeep;
mod write;

pub use advise::{Advice, AdviseOptions, Candidate, Recommendation, advise};
pub use check::{Audit, CheckOptions, Finding, Severity, check};
pub use cluster_column::ClusterColumn;
pub use commit::{CommitSummary, Operation};
pub use condition::condition;
pub use cost::Engine;
pub use error::LakeError;
pub use extent::FileExtent;
pub use info::{ColumnInfo, Info, LayoutInfo, SourceFile, SourceTopic, SourcesInfo, info};
pub use layout_file::Layout;
pub use load::write;
pub use log::{ColumnShare, Kind, LogOptions, LogSummary, Shares, Unparsed};
pub use partition_key::PartitionKey;
pub use read::{ReadOptions, Selected, read};
pub use scan::{Estimate, Fit, Flag, KindCost, ScanOptions, ScanReport, scan};
pub use skew::{PartitionSize, Skew};
pub use upkeep::{Expired, UpkeepOptions, compact, delete, expire};
// For geoshard's other crates, which are built with this one. They may change in any release.
pub use write::{
    GeoParquet, LakeFormat, MaxRejects, Mode, Observer, Partitioning, Stage, WriteOptions, Written,
};
#[doc(hidden)]
pub use {
    load::{
        Feed, FeedEvent, FeedRows, Intake, Sent, stored_letters, stored_offsets,
        stored_topic_options, write_with_feeds,
    },
    manifest::Offsets,
    upkeep::{expire_when_due, merge_runs},
    write::distributed,
};
