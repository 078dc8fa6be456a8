//! A lake's older files, when new rows need other columns, types or keys.

use bytesize::ByteSize;
use geoshard_io::Table;

use super::{Transaction, layout};
use crate::LakeError;
use crate::error::Result;
use crate::manifest::DataFile;

/// An append rewrites no more than this of a lake's files for a new column, type or key, unless it is allowed to.
const LARGEST_UNASKED_REWRITE: u64 = 1_000_000_000;

impl Transaction {
    /// Readies the lake for `table`, whose columns or values it cannot take as it is. Every file of a Hive lake
    /// has one schema and the same keys, so this gives all the files, which must be written again.
    pub(crate) fn evolve(
        &mut self,
        table: &Table,
        changes: &[String],
        faults: &[Option<String>],
        is_allowed: bool,
    ) -> Result<Vec<DataFile>> {
        self.forget_missing()?;
        let reasons = changes.iter().cloned().chain(
            faults.iter().flatten().map(|fault| format!("a directory's name cannot carry {fault}")),
        );
        let (reasons, files) = (Vec::from_iter(reasons).join("; "), self.remove(|_| true));
        let bytes: u64 = files.iter().map(|file| file.bytes).sum();
        let size = ByteSize(bytes).display().si();
        if bytes > LARGEST_UNASKED_REWRITE && !is_allowed && !self.writer.is_dry_run() {
            return Err(LakeError::Refused(format!(
                "this input would have all {size} of {} written again ({reasons}): `allow_rewrite=` does that",
                self.lake()
            )));
        }
        self.notes
            .push(format!("The lake's older files, of {size}, are written again: {reasons}."));
        let next = &mut self.commit.next;
        next.layout = layout::evolve(&next.layout, table, faults, &mut self.notes);
        next.partitions.clear();
        self.commit.is_whole = true;
        Ok(files)
    }
}
