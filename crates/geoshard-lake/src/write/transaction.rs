//! One commit while it is prepared: the lake as it will be, and the files that go.

use std::collections::HashSet;

use geoshard_core::Grid;
use geoshard_io::{Input, Location, Table, TableSchema};

use super::ingest::Anomalies;
use super::{Budget, Partitioning, Written};
use crate::commit::{Commit, Writer};
use crate::error::{During, Result};
use crate::load::earlier_types;
use crate::manifest::{DataFile, Manifest, Settings, StoredSchema, commit_id, stays_inside};
use crate::{CommitSummary, LakeError, Operation};

pub(crate) struct Transaction {
    pub(crate) writer: Writer,
    pub(crate) commit: Commit,
    pub(crate) settings: Settings,
    pub(crate) partitioning: Partitioning,
    pub(crate) budget: Budget,
    pub(crate) notes: Vec<String>,
    pub(crate) anomalies: Anomalies,
    pub(super) grid: Grid,
    /// Whether it chooses the layout, and does not follow the lake's.
    pub(crate) is_fresh: bool,
    pub(crate) added: Vec<DataFile>,
    /// The rows of the lake's files that were taken out, and the count of those files.
    pub(super) removed: (u64, usize),
    pub(super) names_given: usize,
    pub(super) no_readers: bool,
    /// The same two counts, of the files that were written again under their own names.
    pub(super) widened: (u64, usize),
}

impl Transaction {
    pub(crate) fn lake(&self) -> &Location {
        &self.writer.lake
    }

    /// The lake as it will be.
    pub(crate) fn next(&mut self) -> &mut Manifest {
        &mut self.commit.next
    }

    pub(crate) fn schema(&self) -> Result<TableSchema> {
        self.commit.next.table_schema(self.lake())
    }

    pub(crate) fn set_schema(&mut self, schema: &TableSchema) {
        self.commit.next.schema = Some(StoredSchema::new(schema, &self.commit.next.layout));
    }

    /// Takes the files that were removed by hand off the list. It comes before any of the lake's files is read.
    pub(crate) fn forget_missing(&mut self) -> Result<()> {
        let (lake, next) = (&self.writer.lake, &mut self.commit.next);
        next.check_files(lake)?;
        let mut present = HashSet::new();
        for file in lake.list()? {
            if next.file(&file.path).is_some_and(|ours| ours.bytes != file.size) {
                return Err(LakeError::Refused(format!(
                    "{} is not the file that geoshard wrote there: restore it, or move it out of the lake",
                    lake.join(&file.path)
                )));
            }
            // A copy that was under way when its writer was killed may land after a later commit has removed it.
            let base = self
                .writer
                .base()
                .filter(|base| base.file(&file.path).is_none() && stays_inside(&file.path));
            if !self.writer.is_dry_run()
                && base.zip(commit_id(&file.path)).is_some_and(|(base, id)| base.has_commit(id))
            {
                lake.join(&file.path).remove().during("remove old files from", lake)?;
            }
            present.insert(file.path);
        }
        self.forget(|file| !present.contains(&file.path));
        Ok(())
    }

    /// The same for an Iceberg table, whose snapshot lists its files whether or not they are there.
    pub(crate) fn forget_missing_in_table(&mut self) -> Result<()> {
        let (lake, mut missing) = (&self.writer.lake, HashSet::new());
        if !lake.is_snapshot() {
            return Ok(());
        }
        // One listing saves asking for each, unless it fails at a file that another writer has just moved.
        let data = lake.join("data");
        let present = HashSet::<_>::from_iter(
            data.list().unwrap_or_default().iter().map(|file| data.join(&file.path).address()),
        );
        for file in self.commit.next.files.iter() {
            let location = lake.join(&file.path);
            if !present.contains(&location.address()) && location.list()?.is_empty() {
                missing.insert(file.path.clone());
            }
        }
        self.forget(|file| missing.contains(&file.path));
        Ok(())
    }

    fn forget(&mut self, is_missing: impl Fn(&DataFile) -> bool) {
        let missing = self.remove(is_missing);
        // This commit does not remove their rows.
        self.removed.0 -= missing.iter().map(|file| file.rows).sum::<u64>();
        self.notes.extend(missing.first().map(|first| {
            format!(
                "Files that were removed by hand are taken off the manifest: {}, such as {}.",
                missing.len(),
                first.path
            )
        }));
    }

    /// Takes files out of the lake, and gives them in the order in which they were written.
    pub(crate) fn remove(&mut self, is_removed: impl Fn(&DataFile) -> bool) -> Vec<DataFile> {
        let mut files = self.commit.next.files.remove(&is_removed);
        files.sort_by_key(DataFile::generation);
        self.removed.0 += files.iter().map(|file| file.rows).sum::<u64>();
        self.removed.1 += files.len();
        files
    }

    /// The rows of some of the lake's files, if there are any.
    pub(crate) fn rows_of(
        &self,
        files: &[DataFile],
        schema: &TableSchema,
    ) -> Result<Option<Table>> {
        let open = || self.storable(Self::rows_in(self.lake(), files, schema)?);
        (!files.is_empty()).then(open).transpose()
    }

    pub(super) fn rows_in(
        lake: &Location,
        files: &[DataFile],
        schema: &TableSchema,
    ) -> Result<Table> {
        let lake = Input::from(lake);
        let files = Vec::from_iter(files.iter().map(|file| lake.file(file.listed())));
        Ok(Table::of_files(&files, &mut |_| Ok(()))?.under(schema)?)
    }

    /// Commits, if anything has changed. `new_rows` of those that were added came from inputs.
    pub(crate) fn finish(mut self, operation: Operation, new_rows: u64) -> Result<Written> {
        let schema = self.schema()?;
        self.number_columns(&schema)?;
        let next = &mut self.commit.next;
        let earlier = earlier_types::distinct(
            &next.sources.schemas,
            schema.declared.fields(),
            &self.writer.lake,
        )?;
        next.sources.schemas = earlier.into_iter().map(|(stored, _)| stored.clone()).collect();
        next.files.add(self.added.clone());
        if self.removed.1 > 0 {
            next.drop_empty_partitions();
        }
        let mut written = Written::new(&next.layout, &self.added, self.notes);
        written.notes.extend(self.anomalies.notes(&self.partitioning));
        written.rows_rewritten = written.rows - new_rows;
        (written.rows, written.placeless) = (new_rows, self.anomalies.no_place);
        (written.rows_removed, written.files_removed) =
            (self.removed.0 - written.rows_rewritten, self.removed.1);
        written.rows_rewritten += self.widened.0;
        written.files_removed += self.widened.1;
        written.files += self.widened.1;
        let mut written =
            written.with_size_notes(&next.layout, &self.added, &self.settings, self.is_fresh);
        if written.files + written.files_removed == 0
            && !self.writer.is_undone
            && self.writer.base().is_some_and(|base| base.sources == next.sources)
        {
            return Ok(written);
        }
        if self.writer.is_undone {
            written.notes.push("Another engine has changed the table's history, and its columns and its record of the sources now follow that.".into());
        }
        if next.files.is_empty() && !self.writer.is_iceberg {
            written.notes.push(
                "The lake has no files left, so engines find no table there until the next append."
                    .into(),
            );
        }
        let summary = CommitSummary {
            id: self.writer.id.clone(),
            generation: 0,
            time: String::new(),
            operation,
            rows_added: written.rows,
            rows_removed: written.rows_removed,
            files_added: written.files,
            files_removed: written.files_removed,
        };
        written.notes.extend(self.writer.commit(&mut self.commit, summary)?);
        Ok(written)
    }
}
