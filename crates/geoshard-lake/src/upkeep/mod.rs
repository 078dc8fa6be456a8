//! Changes to a lake that take no input. Each touches only the files that it must, and keeps the layout.

mod compact;
mod delete;
mod expire;
mod runs;

use std::num::NonZeroUsize;

pub use compact::compact;
pub use delete::delete;
pub use expire::{Expired, expire, expire_when_due};
use geoshard_io::Location;
pub use runs::merge_runs;

use crate::error::Result;
use crate::write::Transaction;
use crate::{WriteOptions, Written, commit, snapshot};

/// How to run a compaction or a delete.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct UpkeepOptions {
    /// Works out what would change, and changes nothing.
    pub dry_run: bool,
    /// Says that no engine reads the lake now. A Hive lake in an object store needs it to replace files.
    pub no_readers: bool,
    /// About the most bytes to hold in memory. The default is 2 GB.
    pub memory: Option<u64>,
    /// The most threads to use. The default is one a core.
    pub threads: Option<NonZeroUsize>,
}

/// Runs a change on the lake as it is, and again if another writer gets in first.
fn run(
    lake: &Location,
    options: &UpkeepOptions,
    change: impl Fn(Transaction) -> Result<Written>,
) -> Result<Written> {
    let UpkeepOptions { dry_run, no_readers, memory, threads } = *options;
    let options = WriteOptions { dry_run, no_readers, memory, threads, ..WriteOptions::default() };
    options.check()?;
    let is_missing = lake.is_in_catalog() && geoshard_io::iceberg::Table::open(lake)?.is_none();
    if is_missing || lake.local_path().is_some_and(|path| !path.exists()) {
        return Err(snapshot::no_lake(lake));
    }
    commit::retrying(lake, &options, |writer| {
        let mut transaction = Transaction::on_lake(writer, &options)?;
        transaction.set_schema(&transaction.schema()?);
        transaction.forget_missing()?;
        change(transaction)
    })
}
