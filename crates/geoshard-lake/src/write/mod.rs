//! Writing a lake.
//!
//! ```text
//! rows → partition and cell position → sorted runs → cuts → files → clustered row groups → lake
//! ```
//!
//! The input is read once. Everything after that works on ranges of one sort key, which can be
//! loaded from the runs in bounded memory and on any thread.

mod cluster;
mod cuts;
mod encoder;
mod files;
mod ingest;
mod inputs;
pub(crate) mod kd;
mod layout;
mod options;
mod partitioner;
mod publish;
mod sort;
mod trial;
pub(crate) mod weight;
pub(crate) mod workers;

use std::sync::Arc;

use bytesize::ByteSize;
use geoshard_core::{Grid, Plan, PlanOptions};
use geoshard_io::{Location, Table};
pub(crate) use layout::first_fault;
pub(crate) use options::DEFAULTS;
pub use options::{GeoParquet, Mode, Observer, Partitioning, Stage, WriteOptions};
pub(crate) use partitioner::MAX_PARTITIONS;
use partitioner::Partitioner;
use publish::Target;
use serde::Serialize;
pub(crate) use trial::{Measured, Shape, Trial, position_of};

use crate::LakeError;
use crate::error::Result;
use crate::manifest::{AREAS, By, DataFile, Manifest};
use crate::skew::{PartitionSize, Skew, partitions};

/// What a write added to a lake, or would add.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// How many rows.
    pub rows: u64,
    /// In how many files.
    pub files: usize,
    /// Their size. In a dry run it is an estimate.
    pub bytes: u64,
    /// The names of the levels of directories.
    pub keys: Vec<String>,
    /// The skew of the first level of directories.
    pub skew_before_splitting: Skew,
    /// The skew of the deepest.
    pub skew: Skew,
    /// What a user should know, in sentences.
    pub notes: Vec<String>,
    /// The deepest directories, the largest first.
    pub partitions: Vec<PartitionSize>,
}

/// Writes all the rows of `inputs` to a lake of balanced, clustered GeoParquet files.
///
/// # Errors
/// If an option is wrong, an input cannot be read, what is at `lake` rules it out, or a write fails.
pub fn write(
    inputs: &[Location],
    lake: &Location,
    options: &WriteOptions,
    observer: &dyn Observer,
) -> Result<Written> {
    let budget = options.budget()?;
    options.settings(None)?;
    let mut target = Target::open(lake, options)?;
    let mut table = Table::open(inputs, &mut |records| observer.rejected(records))?;
    let mut notes = table.notes().to_vec();
    target.admit(&table, &mut notes)?;
    table = inputs::without_strays(&table, inputs);
    inputs::note_keys_in_paths(&table, inputs, lake, &mut notes);

    let stored = target.appending_to().cloned();
    let settings = options.settings(stored.as_ref().map(|manifest| manifest.layout.settings))?;
    if let Some(stored) = &stored {
        layout::check_append(stored, options, &table)?;
        inputs::refuse_own_files(&table, lake, stored)?;
        if options.mode == Mode::Append {
            table = inputs::without_appended(&table, stored, &mut notes);
        }
        let conformed = layout::conform(&table, lake, stored)?;
        inputs::note_missing_columns(&table, &conformed, &mut notes);
        table = conformed;
    }
    if table.rows() == 0 {
        let stored = stored.ok_or_else(|| {
            LakeError::Refused("the input has no rows, and a lake needs at least one".into())
        })?;
        return Ok(Written::new(&stored, &[], notes));
    }

    let (partitioning, grid) = choose_partitioning(options, lake, stored.as_ref())?;
    if !settings.cluster
        && !matches!(partitioning, Partitioning::Column(_) | Partitioning::Areas(_))
    {
        return Err(LakeError::Option(
            "only a lake that is partitioned by a column or by areas can be left unclustered"
                .into(),
        ));
    }
    let partitioner = Partitioner::new(&partitioning, grid, settings.cluster, &table)?;
    let ingested = ingest::run(&table, &partitioner, budget, target.scratch(), observer)?;
    notes.extend(ingested.notes(&partitioning));

    let areas = match &partitioning {
        Partitioning::Areas(areas) if stored.is_none() => {
            Plan::by_area(PlanOptions::default(), areas.clone()).ok()
        }
        _ => None,
    };
    let is_new = stored.is_none();
    let mut manifest = match stored {
        Some(stored) => stored,
        None => Manifest::new(layout::choose(
            &table,
            &partitioning,
            areas.as_ref(),
            grid,
            settings,
            &ingested.values,
            &mut notes,
        )?),
    };
    manifest.generation = target.generation();
    let entries = layout::name_partitions(&mut manifest, &ingested.values)?;
    let encoder = encoder::Encoder::new(&table, &manifest.layout, settings)?;
    let plans = cuts::plan(
        &ingested,
        &entries,
        &encoder,
        &mut manifest,
        &settings,
        budget,
        options.dry_run,
    )?;

    let added = if options.dry_run {
        plans.iter().map(cuts::FilePlan::estimate).collect()
    } else {
        let added = files::write_all(
            &plans,
            &ingested,
            &encoder,
            &manifest.layout,
            target.stage()?,
            budget,
            observer,
        )?;
        drop(ingested);
        manifest.appended.extend(target.receipts(&table));
        manifest.files.extend(added.iter().cloned());
        manifest.files.sort_by(|a, b| a.path.cmp(&b.path));
        notes.extend(target.publish(&manifest, &added, areas.map(|plan| plan.to_json()))?);
        added
    };
    let oversize =
        added.iter().filter(|file| file.bytes > settings.max_file_size && file.rows == 1).count();
    if oversize > 0 {
        notes.push(format!(
            "Some files are over the largest size because a single row is: {oversize}."
        ));
    }
    let mut written = Written::new(&manifest, &added, notes);
    if is_new
        && settings.cluster
        && manifest.layout.partitioning.column().is_some()
        && written.skew.ratio > settings.skew_limit
    {
        written.notes.push(format!(
            "The skew stays over {}, since no partition is split for it into pieces under {}. A lower --min-file-size or --max-rows splits more.",
            settings.skew_limit,
            ByteSize(settings.min_file_size).display().si()
        ));
    }
    Ok(written)
}

fn choose_partitioning(
    options: &WriteOptions,
    lake: &Location,
    stored: Option<&Manifest>,
) -> Result<(Partitioning, Grid)> {
    let Some(Manifest { layout, .. }) = stored else {
        let partitioning = options.partitioning.clone().unwrap_or(Partitioning::AdaptiveCells);
        // S2's order is a continuous curve, so its ranges are the most compact.
        let usual =
            if matches!(partitioning, Partitioning::FixedCells(_)) { Grid::H3 } else { Grid::S2 };
        return Ok((partitioning, options.grid.unwrap_or(usual)));
    };
    let damaged = |reason: &dyn std::fmt::Display| {
        LakeError::Refused(format!("cannot append to {lake}: {reason}"))
    };
    let partitioning = match &layout.partitioning {
        By::Column { column } => Partitioning::Column(column.clone()),
        By::FixedCell { resolution } => Partitioning::FixedCells(*resolution),
        By::AdaptiveCell => Partitioning::AdaptiveCells,
        By::Area { areas: id, .. } => {
            let text = lake
                .join(AREAS)
                .read()?
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_default();
            let plan = Plan::from_json(&text).ok().filter(|plan| plan.id().as_str() == id);
            let areas = plan
                .as_ref()
                .and_then(Plan::areas)
                .ok_or_else(|| damaged(&format!("its {AREAS} is missing or changed")))?;
            Partitioning::Areas(Arc::clone(areas))
        }
    };
    Ok((partitioning, layout.grid.parse().map_err(|error| damaged(&error))?))
}

impl Written {
    fn new(manifest: &Manifest, added: &[DataFile], notes: Vec<String>) -> Self {
        let by_depth = |depth| {
            partitions(added.iter().map(|file| (file.path.as_str(), file.rows, file.bytes)), depth)
        };
        let skew = |partitions: &[PartitionSize]| {
            Skew::of(partitions.iter().map(|partition| partition.rows))
        };
        let (keys, partitions) = (&manifest.layout.keys, by_depth(2));
        Self {
            rows: added.iter().map(|file| file.rows).sum(),
            files: added.len(),
            bytes: added.iter().map(|file| file.bytes).sum(),
            keys: keys.partition.iter().chain(&keys.cell).cloned().collect(),
            skew_before_splitting: skew(&by_depth(1)),
            skew: skew(&partitions),
            notes,
            partitions,
        }
    }
}
