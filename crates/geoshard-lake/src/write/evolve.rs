//! A lake's older files, when new rows need other columns, types or keys.

use std::fs::File;

use bytesize::ByteSize;
use geoshard_io::{Location, Table};

use super::encoder::MOST_GROUPS;
use super::export::Export;
use super::{Observer, Transaction, WriteOptions, check_cancelled, layout, workers};
use crate::LakeError;
use crate::error::{During, Result};
use crate::manifest::DataFile;

/// An append rewrites no more than this of a lake's files for a new column, type or key, unless it is allowed to.
const LARGEST_UNASKED_REWRITE: u64 = 1_000_000_000;

impl Transaction {
    /// Readies the lake for `table`, if that has `changes` to its columns or `faults` in its keys. Every file of a Hive
    /// lake has one schema and the same keys. So this gives all the files, unless it has written them again itself.
    pub(crate) fn evolve(
        &mut self,
        table: &Table,
        changes: &[String],
        faults: &[Option<String>],
        options: &WriteOptions,
        observer: &dyn Observer,
    ) -> Result<Vec<DataFile>> {
        let reasons = changes.iter().cloned().chain(
            faults.iter().flatten().map(|fault| format!("a directory's name cannot carry {fault}")),
        );
        let reasons = Vec::from_iter(reasons).join("; ");
        if reasons.is_empty() {
            return Ok(Vec::new());
        }
        self.forget_missing()?;
        let next = &self.commit.next;
        let bytes: u64 = next.files.iter().map(|file| file.bytes).sum();
        let size = ByteSize(bytes).display().si();
        if bytes > LARGEST_UNASKED_REWRITE && !options.allow_rewrite && !self.writer.is_dry_run() {
            return Err(LakeError::Refused(format!(
                "this input would have all {size} of {} written again ({reasons}): `allow_rewrite=` does that",
                self.lake()
            )));
        }
        self.notes
            .push(format!("The lake's older files, of {size}, are written again: {reasons}."));
        let evolved = layout::evolve(&next.layout, table, faults, &mut self.notes);
        let keeps_paths = evolved.keys == next.layout.keys
            && layout::retyped_key(next, &self.schema()?, table).is_none();
        self.commit.next.layout = evolved;
        let shared = self.writer.shared_staging().filter(|_| self.has_listing_readers());
        if let Some(staging) = shared.filter(|_| keeps_paths && self.removed.0 == 0) {
            return self.widen_files(table, &staging, observer).map(|()| Vec::new());
        }
        let files = self.remove(|_| true);
        self.commit.next.partitions.clear();
        self.commit.is_whole = true;
        Ok(files)
    }

    /// Writes each file again under its own name. A store replaces an object in one step, so no reader has a row twice.
    fn widen_files(
        &mut self,
        table: &Table,
        staging: &Location,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (next, schema) = (&self.commit.next, table.table_schema());
        let (files, partition_of) = (Vec::from_iter(next.files.iter()), next.partition_finder());
        let (lake, folder, settings) = (self.lake(), self.writer.staging(), self.settings);
        let widen = |index: usize| {
            let (file, name) = (files[index], format!("widened-{index}.staged"));
            let (rows, path) =
                (Self::rows_in(lake, std::slice::from_ref(file), &schema)?, folder.join(&name));
            let value = partition_of(file).and_then(|at| next.partitions[at].value.clone());
            let output = File::options().read(true).write(true).create_new(true).open(&path);
            let output = output.during("write in", folder.display())?;
            let mut export = Export::in_lake(&rows, &next.layout, settings, value, output)?;
            // Row groups keep their rows, and so their boxes.
            let mut done = 0;
            for group in 0..MOST_GROUPS {
                if done == file.rows {
                    break;
                }
                check_cancelled(observer)?;
                let group = rows.pruned(|_, own| own == group);
                for rows in group.read(0..group.parts()) {
                    let batch = rows?.batch;
                    done += batch.num_rows() as u64;
                    export.push(batch);
                }
                export.flush()?;
            }
            let bytes = export.finish()?;
            let staged = staging.join(&name);
            staged.move_in(&path).during("write to", staging)?;
            Ok((DataFile { bytes, ..file.clone() }, staged))
        };
        let widened = workers::run(files.len(), self.budget.workers, widen)?;
        drop(partition_of);
        self.widened = (files.iter().map(|file| file.rows).sum(), files.len());
        let (files, staged): (Vec<_>, Vec<_>) = widened.into_iter().unzip();
        self.commit.staged.extend(files.iter().map(|file| file.path.clone()).zip(staged));
        self.commit.next.files = files.into();
        Ok(())
    }
}
