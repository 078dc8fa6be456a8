//! What runs where the rows are.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use arrow_array::RecordBatch;
use geoshard_core::Grid;
use geoshard_io::{Input, Table, TableSchema};

use super::{CHANGED, JobSpec, Report, Share, Staged, Survey, staging};
use crate::LakeError;
use crate::commit::hive::staged_name;
use crate::commit::iceberg;
use crate::error::{During, Result};
use crate::write::encoder::Encoder;
use crate::write::partitioner::{Local, Partitioner};
use crate::write::sort::gather;
use crate::write::{Budget, Partitioning, Selection, cuts, files, ingest, partitioning, weight};

/// A survey encodes one batch in this many, to learn how well the rows compress.
const BATCHES_A_TRIAL: usize = 32;

/// The steps that read rows. Any of them may be run again.
pub struct Task {
    brief: JobSpec,
    partitioning: Partitioning,
    grid: Grid,
    /// That of the lake, if the rows are appended.
    schema: Option<TableSchema>,
    /// Each value's index among the manifest's partitions.
    entries: HashMap<Option<String>, usize>,
}

fn changed() -> LakeError {
    LakeError::Refused(CHANGED.to_owned())
}

impl Task {
    /// # Errors
    /// If it is not a [brief](super::Driver::brief) of this release, or the staging directory is out of reach.
    pub fn new(brief: &str) -> Result<Self> {
        let mut brief: JobSpec = serde_json::from_str(brief)
            .during("read", "the driver's brief, perhaps of another release")?;
        brief.staging.check()?;
        let (partitioning, grid) =
            partitioning::stored(&brief.manifest.layout, &brief.lake, || Ok(brief.areas.take()))?;
        let values = brief.manifest.partitions.iter().map(|partition| partition.value.clone());
        let schema =
            brief.manifest.schema.as_ref().map(|schema| schema.decode(&brief.lake)).transpose()?;
        Ok(Self { entries: values.zip(0..).collect(), brief, partitioning, grid, schema })
    }

    fn partitioner(&self, table: &Table) -> Result<Partitioner<'_>> {
        Partitioner::new(&self.partitioning, self.grid, self.brief.settings.cluster, table)
    }

    /// Sums up batches with the columns of `table`, and keeps this share of their positions.
    ///
    /// # Errors
    /// The first of `batches`, or if there are too many partitions.
    pub fn survey<E: From<LakeError>>(
        &self,
        table: &Table,
        batches: impl Iterator<Item = Result<RecordBatch, E>>,
        fraction: f64,
    ) -> Result<Vec<Survey>, E> {
        let (partitioner, mut local) =
            (self.partitioner(table)?.with_key_type(self.schema.as_ref()), Local::default());
        let encoder = Encoder::new(table, &self.brief.manifest.layout, self.brief.settings)?;
        let (mut surveys, mut tried, mut rng): (Vec<Survey>, _, _) = (Vec::new(), (0, 0), None);
        for (number, batch) in batches.enumerate() {
            let (batch, mut keys) = (batch?, Vec::new());
            partitioner.assign(&batch, &mut local, |partition, position| {
                keys.push((partition, position))
            })?;
            let weights = weight::of_rows(&partitioner.without_key(&batch)?);
            for (&(partition, position), &weight) in keys.iter().zip(&weights) {
                surveys.resize_with(surveys.len().max(partition as usize + 1), Survey::default);
                let survey = &mut surveys[partition as usize];
                (survey.rows, survey.weight) = (survey.rows + 1, survey.weight + u64::from(weight));
                // Seeded by the rows, so that tasks draw apart and a second attempt draws the same.
                let rng = rng.get_or_insert_with(|| fastrand::Rng::with_seed(position));
                survey.positions.extend((rng.f64() < fraction).then_some(position.cast_signed()));
            }
            if !keys.is_empty() && (tried.1 == 0 || number % BATCHES_A_TRIAL == 0) {
                let mut order = Vec::from_iter((0..keys.len()).map(|row| (0, row)));
                order.sort_by_key(|&(_, row)| keys[row]);
                let sorted = gather(&batch.schema(), &[batch], &order)?;
                tried.0 += encoder.encode(&sorted, None)?.bytes;
                tried.1 += weights.iter().copied().map(u64::from).sum::<u64>();
            }
        }
        for (survey, value) in surveys.iter_mut().zip(partitioner.values()) {
            (survey.value, survey.bytes) =
                (value, survey.weight as f64 * tried.0 as f64 / tried.1 as f64);
        }
        Ok(surveys)
    }

    fn entry(&self, value: &Option<String>) -> Result<(usize, &[Share])> {
        let entry = *self.entries.get(value).ok_or_else(changed)?;
        let shares = self.brief.shares.get(entry).filter(|shares| !shares.is_empty());
        Ok((entry, shares.ok_or_else(changed)?))
    }

    /// The task of each row of a batch with the columns of `table`.
    ///
    /// # Errors
    /// If a row is of a partition that the survey did not meet.
    pub fn assign(&self, table: &Table, batch: &RecordBatch) -> Result<Vec<u32>> {
        let (partitioner, mut keys) =
            (self.partitioner(table)?.with_key_type(self.schema.as_ref()), Vec::new());
        partitioner.assign(batch, &mut Local::default(), |partition, position| {
            keys.push((partition, position))
        })?;
        let entries = partitioner
            .values()
            .iter()
            .map(|value| self.entry(value))
            .collect::<Result<Vec<_>>>()?;
        let task = |(partition, position): (u32, u64)| {
            let shares = entries[partition as usize].1;
            let has_begun =
                |share: &Share| share.stretch.as_ref().is_none_or(|own| own.start <= position);
            shares[shares.partition_point(has_begun) - 1].task
        };
        Ok(keys.into_iter().map(task).collect())
    }

    /// Writes and stages all the rows that were assigned to `task`, and gives its report.
    ///
    /// # Errors
    /// If they cannot be read, are another task's, or cannot be written.
    pub fn write(&self, task: u32, rows: &Input) -> Result<String> {
        let JobSpec { manifest, settings, staging, .. } = &self.brief;
        let mut table = Table::open(std::slice::from_ref(rows), &mut |_| Ok(()))?;
        if let Some(schema) = &self.schema {
            table = table.under(schema)?;
        }
        if manifest.layout.iceberg.is_some() {
            table = iceberg::storable(&table)?;
        }
        if let Some(schema) = &self.schema
            && let [change, ..] = &table.table_schema().changes_from(schema)[..]
        {
            return Err(LakeError::Refused(format!(
                "the rows need a change that their columns' types did not show ({change}): cast them first"
            )));
        }
        let budget = Budget::new(self.brief.memory, NonZeroUsize::new(self.brief.threads))?;
        let scratch = tempfile::tempdir().during("create", "a temporary directory")?;
        let ingested = ingest::run(
            &[Selection::all(&table)],
            &self.partitioner(&table)?,
            budget,
            scratch.path(),
            &(),
        )?;

        let mut scope = cuts::Scope { skew_rows: self.brief.skew_rows, ..cuts::Scope::default() };
        for value in &ingested.values {
            let (entry, shares) = self.entry(value)?;
            let share = shares.iter().find(|share| share.task == task).ok_or_else(changed)?;
            scope.partitions.push((entry, share.stretch.as_ref()));
        }
        let encoder = Encoder::new(&table, &manifest.layout, *settings)?;
        let mut plans = cuts::plan(&ingested, &scope, &encoder, manifest, settings, budget)?;
        let attempt = staging::new_id();
        plans
            .iter_mut()
            .enumerate()
            .for_each(|(number, plan)| plan.stem = format!("{attempt}-{number}"));
        let written = files::write_all(
            &plans,
            &ingested,
            &encoder,
            &manifest.layout,
            scratch.path(),
            budget,
            &(),
        )?;

        let names = Vec::from_iter(written.iter().map(|(_, file)| staged_name(&file.path)));
        staging.put(names.iter().map(|name| (scratch.path().join(name), &**name)))?;
        let staged = |(plan, file): (&cuts::FilePlan, _)| Staged {
            entry: scope.partitions[plan.partition as usize].0,
            cell: plan.cell.clone(),
            file,
        };
        let files = written.into_iter().map(staged).collect();
        serde_json::to_string(&Report { task, files, anomalies: ingested.anomalies })
            .during("write", "a task's report")
    }
}
