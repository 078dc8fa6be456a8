//! The one process that holds the lake's lock, divides the work and commits it.

use std::num::NonZeroUsize;

use geoshard_core::{Grid, Plan};
use geoshard_io::{Location, Table};

use super::{CHANGED, JobSpec, Report, Staging, Survey, division};
use crate::error::{During, Result};
use crate::manifest::Manifest;
use crate::write::ingest::Anomalies;
use crate::write::partitioner::{Partitioner, check_count};
use crate::write::publish::Target;
use crate::write::{
    Partitioning, WriteOptions, Written, areas_plan, choose_partitioning, cuts, encoder,
    fit_append, layout,
};
use crate::{LakeError, Skew};

/// A write from its start to its commit. Dropping it clears the staging directory, and leaves the lake as it was.
pub struct Driver {
    target: Target,
    table: Table,
    partitioning: Partitioning,
    grid: Grid,
    /// The boundaries of a new lake.
    areas: Option<Plan>,
    brief: JobSpec,
    notes: Vec<String>,
    /// The surveyed rows of each of the manifest's partitions.
    rows: Vec<u64>,
}

impl Driver {
    /// Takes the lake's lock. `table` has the columns, and needs no rows.
    ///
    /// # Errors
    /// As [`write`](crate::write), for all that can be told without the rows.
    pub fn begin(table: &Table, lake: &Location, options: &WriteOptions) -> Result<Self> {
        options.budget().and(options.settings(None))?;
        let (target, mut notes) = (Target::open(lake, options)?, Vec::new());
        target.check_overwrite(table, &mut notes)?;
        let stored = target.appending_to();
        let settings = options.settings(stored.map(|manifest| manifest.layout.settings))?;
        let table = match stored {
            Some(stored) => fit_append(table, lake, stored, options, &mut notes)?,
            None => table.clone(),
        };
        let (partitioning, grid) = choose_partitioning(options, lake, stored, settings)?;
        Partitioner::new(&partitioning, grid, settings.cluster, &table)?;
        let areas = areas_plan(&partitioning);
        let manifest = match stored {
            Some(stored) => stored.clone(),
            None => Manifest::new(layout::choose(
                &table,
                &partitioning,
                areas.as_ref(),
                grid,
                settings,
                &[],
                &mut Vec::new(),
            )?),
        };
        encoder::Encoder::new(&table, &manifest.layout, settings)?;
        // Tasks start in other directories.
        let absolute =
            lake.local_path().map(std::path::absolute).transpose().during("find", lake)?;
        let brief = JobSpec {
            lake: absolute.map_or_else(|| lake.to_string(), |path| path.display().to_string()),
            staging: Staging::open(lake, &target.folder_for_tasks())?,
            manifest,
            areas: areas.as_ref().map(Plan::to_json),
            settings,
            memory: options.memory,
            threads: options.threads.map_or(1, NonZeroUsize::get),
            median_rows: 0.0,
            shares: Vec::new(),
        };
        let areas = areas.filter(|_| stored.is_none());
        Ok(Self { target, table, partitioning, grid, areas, brief, notes, rows: Vec::new() })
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
        let JobSpec { manifest, settings, shares, median_rows, .. } = &mut self.brief;
        surveys.sort_by(|a, b| a.value.cmp(&b.value));
        let rows = || surveys.iter().map(|survey| survey.rows);
        check_count(surveys.len()).and(cuts::check_count(rows().sum(), settings))?;
        let values = Vec::from_iter(surveys.iter().map(|survey| survey.value.clone()));
        if manifest.files.is_empty() {
            if surveys.is_empty() {
                return Err(crate::write::no_rows());
            }
            let (table, areas) = (&self.table, self.areas.as_ref());
            manifest.layout = layout::choose(
                table,
                &self.partitioning,
                areas,
                self.grid,
                *settings,
                &values,
                &mut self.notes,
            )?;
        }
        manifest.generation = self.target.generation();
        let entries = layout::name_partitions(manifest, &values)?;
        *median_rows = Skew::of(rows()).median_rows;

        let tasks = if is_exact { tasks.max(1) } else { division::task_count(&surveys, tasks) };
        let skew_rows = cuts::skew_rows(manifest, settings, *median_rows);
        let divided = division::divide(&surveys, settings, skew_rows, self.grid, tasks);
        shares.resize_with(manifest.partitions.len(), Vec::new);
        self.rows.resize(manifest.partitions.len(), 0);
        for ((entry, own), rows) in entries.into_iter().zip(divided).zip(rows()) {
            (shares[entry], self.rows[entry]) = (own, rows);
        }
        Ok(shares.iter().flatten().map(|share| share.task + 1).max().unwrap_or(0))
    }

    /// Makes the files of one report for each task the lake, or part of it.
    ///
    /// # Errors
    /// If they do not hold the surveyed rows, or cannot be moved.
    pub fn commit(mut self, reports: &[String]) -> Result<Written> {
        let JobSpec { manifest, settings, shares, staging, .. } = &mut self.brief;
        let (mut staged, mut anomalies, mut rows) =
            (Vec::new(), Anomalies::default(), vec![0; self.rows.len()]);
        for report in reports {
            let Report { task, files, anomalies: own } =
                serde_json::from_str(report).during("read", "a task's report")?;
            anomalies = anomalies + own;
            for file in files {
                rows[file.entry] += file.file.rows;
                staged.push((shares[file.entry].iter().position(|share| share.task == task), file));
            }
        }
        if rows != self.rows {
            return Err(LakeError::Refused(CHANGED.to_owned()));
        }
        staging.check()?;
        staged.sort_by_key(|(share, file)| (file.entry, *share));

        let (is_new, location) = (manifest.files.is_empty(), staging.location()?);
        let cells = Vec::from_iter(staged.iter().map(|(_, file)| (file.entry, file.cell.as_str())));
        let stems = cuts::name_files(manifest, &cells);
        let (sources, added): (Vec<_>, Vec<_>) = (staged.into_iter().zip(stems))
            .map(|((_, mut staged), stem)| {
                let name = std::mem::replace(&mut staged.file.path, format!("{stem}.parquet"));
                (location.join(&name), staged.file)
            })
            .unzip();
        let mut notes = std::mem::take(&mut self.notes);
        notes.extend(anomalies.notes(&self.partitioning));
        if !added.is_empty() {
            let areas = self.areas.as_ref().map(Plan::to_json);
            notes.extend(self.target.publish(manifest, &added, Some(&sources), areas)?);
        }
        Ok(Written::new(manifest, &added, anomalies.no_place, notes)
            .with_size_notes(manifest, &added, settings, is_new))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // What cannot be cleared now is cleared by the next write.
        let _ = self.brief.staging.clear();
    }
}
