//! The one process that divides the work and commits it.

use std::num::NonZeroUsize;

use geoshard_core::Plan;
use geoshard_io::{Location, Table};

use super::{CHANGED, JobSpec, Report, Staging, Survey, division};
use crate::commit::Writer;
use crate::commit::hive::staged_name;
use crate::error::{During, Result};
use crate::load::{fit, operation_of, refuse_metres};
use crate::manifest::Manifest;
use crate::write::encoder::Encoder;
use crate::write::partitioner::check_count;
use crate::write::{
    Selection, Start, Transaction, WriteOptions, Written, cuts, naming, partitioning,
};
use crate::{LakeError, Operation};

/// A write from its start to its commit. Dropping it clears the staging directory, and leaves the lake as it was.
pub struct Driver {
    transaction: Transaction,
    table: Table,
    options: WriteOptions,
    operation: Operation,
    /// How the rows widen the lake's schema.
    changes: Vec<String>,
    brief: JobSpec,
    /// The surveyed rows of each of the manifest's partitions.
    rows: Vec<u64>,
}

/// What tasks need of a manifest.
fn outline(manifest: &Manifest) -> Manifest {
    let mut outline = Manifest::new(manifest.layout.clone());
    (outline.schema, outline.partitions) = (manifest.schema.clone(), manifest.partitions.clone());
    outline
}

impl Driver {
    /// Opens the lake. `table` has the columns, and needs no rows. `reads_files` says that they come from that lake's
    /// files, and `snapshots` are those of any Iceberg tables that they come from.
    ///
    /// # Errors
    /// As [`write`](crate::write), for all that can be told without the rows.
    pub fn begin(
        table: &Table,
        lake: &Location,
        options: &WriteOptions,
        (reads_files, snapshots): (bool, &[i64]),
    ) -> Result<Self> {
        options.check()?;
        let writer = Writer::open(lake, &WriteOptions { dry_run: false, ..options.clone() })?;
        let (start, operation) =
            (Start::check(&writer, options, &[])?, operation_of(&writer, options));
        let read = Vec::from_iter(writer.snapshots.iter().filter(|(id, _)| snapshots.contains(id)));
        if !read.is_empty() && read.iter().all(|(_, is_current)| !is_current) {
            return Err(LakeError::Refused(format!(
                "the rows are of an earlier snapshot of {lake}, so this would lose what was committed since: run REFRESH TABLE and read it again, \
                 or to restore a version, give its metadata file to `geoshard lake write`"
            )));
        }
        let is_rewrite = reads_files || !read.is_empty();
        let own = writer.base().filter(|_| is_rewrite);
        let inherited = own.map(|base| base.sources_to_inherit(lake)).transpose()?;
        let own_layout = own.map(|base| base.layout.clone());
        let (transaction, table, changes) = if options.appends() && writer.base().is_some() {
            let mut transaction = Transaction::on_lake(writer, options)?;
            let (table, changes) = fit(&mut transaction, table, options)?;
            transaction.set_schema(&table.table_schema());
            (transaction, table, changes)
        } else {
            let table = writer.storable(table.clone())?;
            let mut transaction =
                Transaction::afresh(writer, start, options, &table, own_layout.as_ref())?;
            transaction.next().sources = inherited.unwrap_or_default();
            (transaction, table, Vec::new())
        };
        let (manifest, settings) = (outline(&transaction.commit.next), transaction.settings);
        Encoder::new(&table, &manifest.layout, settings)?;
        let folder =
            transaction.writer.shared_staging().ok_or("this is a dry run").during("write", lake)?;
        let brief = JobSpec {
            lake: lake.to_string(),
            staging: Staging::open(&folder, &transaction.writer.id)?,
            manifest,
            areas: partitioning::areas_plan(&transaction.partitioning).as_ref().map(Plan::to_json),
            settings,
            memory: options.memory,
            threads: options.threads.map_or(1, NonZeroUsize::get),
            skew_rows: None,
            shares: Vec::new(),
        };
        Ok(Self {
            transaction,
            table,
            options: options.clone(),
            operation,
            changes,
            brief,
            rows: Vec::new(),
        })
    }

    /// Whether the lake has taken a batch of this id. If so, [`commit`](Self::commit) with no reports.
    pub fn is_repeat(&self) -> bool {
        let batches = &self.transaction.commit.next.sources.batches;
        self.options.batch_id.as_ref().is_some_and(|id| batches.contains(id))
    }

    /// The text for [`Task::new`](super::Task::new). Ask again after [`divide`](Self::divide).
    pub fn brief(&self) -> String {
        serde_json::to_string(&self.brief).expect("a brief has only plain fields")
    }

    /// Settles the layout from one survey of each partition, and gives the number of tasks. That is
    /// at most `tasks` if `is_exact`, and otherwise follows the size of the data too.
    ///
    /// # Errors
    /// If there are too many partitions or files, or a new lake would have no rows.
    pub fn divide(&mut self, mut surveys: Vec<Survey>, tasks: u32, is_exact: bool) -> Result<u32> {
        let settings = self.brief.settings;
        surveys.sort_by(|a, b| a.value.cmp(&b.value));
        let rows = || surveys.iter().map(|survey| survey.rows);
        check_count(surveys.len()).and(cuts::check_count(rows().sum(), &settings))?;
        let values = Vec::from_iter(surveys.iter().map(|survey| survey.value.clone()));
        match (self.transaction.is_fresh, surveys.is_empty()) {
            (true, true) => return Err(crate::write::no_rows()),
            (true, false) => self.transaction.choose_layout(&self.table, &values)?,
            (false, true) => return Ok(0),
            (false, false) => self.evolve(&values)?,
        }
        self.transaction.prepare_files(&self.table.table_schema())?;
        let entries = naming::name_partitions(self.transaction.next(), &values);
        let JobSpec { manifest, shares, skew_rows, .. } = &mut self.brief;
        *manifest = outline(&self.transaction.commit.next);
        *skew_rows = self.transaction.skew_rows(rows()).filter(|_| self.transaction.is_fresh);

        let tasks = if is_exact { tasks.max(1) } else { division::task_count(&surveys, tasks) };
        let most_rows = skew_rows.unwrap_or(f64::INFINITY);
        let divided =
            division::divide(&surveys, &settings, most_rows, self.transaction.grid, tasks);
        shares.resize_with(manifest.partitions.len(), Vec::new);
        self.rows.resize(manifest.partitions.len(), 0);
        for ((entry, own), rows) in entries.into_iter().zip(divided).zip(rows()) {
            (shares[entry], self.rows[entry]) = (own, rows);
        }
        Ok(shares.iter().flatten().map(|share| share.task + 1).max().unwrap_or(0))
    }

    /// Writes the older files again here, if the new rows need that.
    fn evolve(&mut self, values: &[Option<String>]) -> Result<()> {
        let Self { transaction, table, changes, options, .. } = self;
        let faults = naming::faults_among(transaction.next(), values);
        let files = transaction.evolve(table, changes, &faults, options, &())?;
        let Some(older) = transaction.rows_of(&files, &table.table_schema())? else {
            return Ok(());
        };
        let ingested = transaction.ingest(&[Selection::all(&older)], &())?;
        transaction.add(ingested, &older, &())
    }

    /// Makes the files of one report for each task the lake, or part of it.
    ///
    /// # Errors
    /// If they do not hold the surveyed rows, are not in degrees, or cannot be moved.
    pub fn commit(self, reports: &[String]) -> Result<Written> {
        let is_repeat = self.is_repeat();
        let Self {
            mut transaction, table, options, brief: JobSpec { shares, staging, .. }, ..
        } = self;
        let (mut staged, mut rows) = (Vec::new(), vec![0; self.rows.len()]);
        for report in reports {
            let Report { task, files, anomalies } =
                serde_json::from_str(report).during("read", "a task's report")?;
            transaction.anomalies = transaction.anomalies + anomalies;
            for file in files {
                rows[file.entry] += file.file.rows;
                staged.push((shares[file.entry].iter().position(|share| share.task == task), file));
            }
        }
        if rows != self.rows {
            return Err(LakeError::Refused(CHANGED.to_owned()));
        }
        refuse_metres(transaction.anomalies.coordinates, "the input")?;
        staging.check()?;
        staged.sort_by_key(|(share, file)| (file.entry, *share));

        let cells = Vec::from_iter(staged.iter().map(|(_, file)| (file.entry, file.cell.as_str())));
        let (stems, location) = (transaction.name_files(&cells)?, staging.location()?);
        for ((_, mut staged), stem) in staged.into_iter().zip(stems) {
            let path = std::mem::replace(&mut staged.file.path, format!("{stem}.parquet"));
            transaction.stage(staged.file, location.join(&staged_name(&path)));
        }
        let new_rows = rows.iter().sum();
        match options.batch_id {
            Some(id) if is_repeat => transaction.notes.push(crate::load::repeated_batch(&id)),
            Some(id) if new_rows > 0 => transaction.next().sources.add_batch(&id),
            _ => {}
        }
        transaction.set_schema(&table.table_schema());
        transaction.finish(self.operation, new_rows)
    }
}
