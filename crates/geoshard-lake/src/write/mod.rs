//! Turning rows into a lake's files.
//!
//! ```text
//! rows → partition and cell position → sorted runs → cuts → files → clustered row groups → lake
//! ```
//!
//! The input is read once. Everything after that works on ranges of one sort key, which can be
//! loaded from the runs in bounded memory and on any thread.

mod adding;
mod cluster;
mod cuts;
pub mod distributed;
mod encoder;
mod evolve;
pub(crate) mod export;
mod files;
mod formats;
mod ingest;
pub(crate) mod kd;
mod key_values;
pub(crate) mod layout;
pub(crate) mod naming;
mod options;
mod partitioner;
mod partitioning;
mod report;
mod returned_keys;
mod sort;
mod start;
mod transaction;
mod trial;
pub(crate) mod weight;
mod wkb_point;
pub(crate) mod workers;

pub(crate) use encoder::{SIDES, geo_of_table};
pub(crate) use formats::numbered;
pub(crate) use ingest::{Ingested, Selection};
pub(crate) use naming::first_fault;
pub(crate) use options::{Budget, DEFAULTS};
pub use options::{
    GeoParquet, LakeFormat, MaxRejects, Mode, Observer, Partitioning, Stage, WriteOptions,
};
pub(crate) use partitioner::{MAX_PARTITIONS, partition_of_each_row};
pub use report::Written;
pub(crate) use returned_keys::without_returned_keys;
pub(crate) use start::Start;
pub(crate) use transaction::Transaction;
pub(crate) use trial::{Measured, Shape, Trial, position_of};

use crate::LakeError;
use crate::error::Result;

pub(crate) fn no_rows() -> LakeError {
    LakeError::Refused("the input has no rows, and a lake needs at least one".into())
}

pub(crate) fn check_cancelled(observer: &dyn Observer) -> Result<()> {
    match observer.is_cancelled() {
        true => Err(LakeError::Cancelled),
        false => Ok(()),
    }
}
