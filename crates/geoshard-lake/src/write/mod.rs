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
pub mod distributed;
mod encoder;
mod files;
mod ingest;
mod inputs;
pub(crate) mod kd;
mod key_column;
mod layout;
mod options;
mod partitioner;
mod publish;
mod sort;
mod trial;
pub(crate) mod weight;
mod wkb_point;
pub(crate) mod workers;

use std::fmt::Display;
use std::sync::Arc;

use bytesize::ByteSize;
use geoshard_core::{Grid, Plan, PlanOptions};
use geoshard_io::{Input, Location, Table};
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
use crate::manifest::{AREAS, By, DataFile, Layout, Manifest, Settings};
use crate::skew::{PartitionSize, Skew, partitions};

/// What a write added to a lake, or would add.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// How many rows.
    pub rows: u64,
    /// How many of them have a geometry that is null, empty or not on Earth.
    pub placeless: u64,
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
    inputs: &[impl Clone + Into<Input>],
    lake: &Location,
    options: &WriteOptions,
    observer: &dyn Observer,
) -> Result<Written> {
    let budget = options.budget()?;
    options.settings(None)?;
    let mut target = Target::open(lake, options)?;
    let mut table = Table::open(inputs, &mut |records| observer.rejected(records))?;
    let mut notes = table.notes().to_vec();
    target.check_overwrite(&table, &mut notes)?;
    let inputs = &Vec::from_iter(inputs.iter().map(|input| Location::clone(&Input::from(input))));
    table = inputs::without_strays(&table, inputs);
    inputs::note_keys_in_paths(&table, inputs, lake, &mut notes);

    let stored = target.appending_to().cloned();
    let settings = options.settings(stored.as_ref().map(|manifest| manifest.layout.settings))?;
    if let Some(stored) = &stored {
        inputs::refuse_own_files(&table, lake, stored)?;
        if options.mode == Mode::Append {
            table = inputs::without_appended(&table, stored, &mut notes);
        }
        table = fit_append(&table, lake, stored, options, &mut notes)?;
    }
    if table.rows() == 0 {
        return Ok(Written::new(&stored.ok_or_else(no_rows)?, &[], 0, notes));
    }

    let (partitioning, grid) = choose_partitioning(options, lake, stored.as_ref(), settings)?;
    let partitioner = Partitioner::new(&partitioning, grid, settings.cluster, &table)?;
    let ingested = ingest::run(&table, &partitioner, budget, target.scratch(), observer)?;
    notes.extend(ingested.anomalies.notes(&partitioning));
    let placeless = ingested.anomalies.no_place;

    let is_new = stored.is_none();
    let areas = is_new.then(|| areas_plan(&partitioning)).flatten();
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
    let scope = cuts::Scope {
        partitions: entries.iter().map(|&entry| (entry, None)).collect(),
        median_rows: Skew::of(ingested.sizes.iter().map(|size| size.rows)).median_rows,
        always_measure: options.dry_run,
    };
    let mut plans = cuts::plan(&ingested, &scope, &encoder, &manifest, &settings, budget)?;
    let cells = plans.iter().map(|plan| (entries[plan.partition as usize], plan.cell.as_str()));
    let stems = cuts::name_files(&mut manifest, &Vec::from_iter(cells));
    plans.iter_mut().zip(stems).for_each(|(plan, stem)| plan.stem = stem);

    let added = if options.dry_run {
        plans.iter().map(cuts::FilePlan::estimate).collect()
    } else {
        let written = files::write_all(
            &plans,
            &ingested,
            &encoder,
            &manifest.layout,
            target.staged_files()?,
            budget,
            observer,
        )?;
        let added = Vec::from_iter(written.into_iter().map(|(_, file)| file));
        drop(ingested);
        check_cancelled(observer)?;
        manifest.appended.extend(target.fingerprints(&table));
        notes.extend(target.publish(
            &mut manifest,
            &added,
            None,
            areas.map(|plan| plan.to_json()),
        )?);
        added
    };
    Ok(Written::new(&manifest, &added, placeless, notes)
        .with_size_notes(&manifest, &added, &settings, is_new))
}

fn no_rows() -> LakeError {
    LakeError::Refused("the input has no rows, and a lake needs at least one".into())
}

fn check_cancelled(observer: &dyn Observer) -> Result<()> {
    match observer.is_cancelled() {
        true => Err(LakeError::Cancelled),
        false => Ok(()),
    }
}

/// The input with the columns of the lake, unless it or the options do not fit that.
fn fit_append(
    table: &Table,
    lake: &Location,
    stored: &Manifest,
    options: &WriteOptions,
    notes: &mut Vec<String>,
) -> Result<Table> {
    layout::check_append(stored, options, table)?;
    let conformed = layout::conform(table, lake, stored)?;
    inputs::note_missing_columns(table, &conformed, notes);
    Ok(conformed)
}

/// The form in which boundaries are stored.
fn areas_plan(partitioning: &Partitioning) -> Option<Plan> {
    let Partitioning::Areas(areas) = partitioning else { return None };
    Plan::by_area(PlanOptions::default(), areas.clone()).ok()
}

fn choose_partitioning(
    options: &WriteOptions,
    lake: &Location,
    stored: Option<&Manifest>,
    settings: Settings,
) -> Result<(Partitioning, Grid)> {
    if let Some(stored) = stored {
        let areas = || Ok(lake.join(AREAS).read()?.and_then(|bytes| String::from_utf8(bytes).ok()));
        return stored_partitioning(&stored.layout, lake, areas);
    }
    let partitioning = options.partitioning.clone().unwrap_or(Partitioning::AdaptiveCells);
    if !settings.cluster
        && !matches!(partitioning, Partitioning::Column(_) | Partitioning::Areas(_))
    {
        return Err(LakeError::Option(
            "only a lake that is partitioned by a column or by areas can be left unclustered"
                .into(),
        ));
    }
    // S2's order is a continuous curve, so its ranges are the most compact.
    let usual =
        if matches!(partitioning, Partitioning::FixedCells(_)) { Grid::H3 } else { Grid::S2 };
    Ok((partitioning, options.grid.unwrap_or(usual)))
}

/// `areas` gives the text of the boundaries, if there is any.
fn stored_partitioning(
    layout: &Layout,
    lake: &dyn Display,
    areas: impl FnOnce() -> Result<Option<String>>,
) -> Result<(Partitioning, Grid)> {
    let damaged =
        |reason: &dyn Display| LakeError::Refused(format!("cannot append to {lake}: {reason}"));
    let partitioning = match &layout.partitioning {
        By::Column { column } => Partitioning::Column(column.clone()),
        By::FixedCell { resolution } => Partitioning::FixedCells(*resolution),
        By::AdaptiveCell => Partitioning::AdaptiveCells,
        By::Area { areas: id, .. } => {
            let text = areas()?.unwrap_or_default();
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
    fn new(manifest: &Manifest, added: &[DataFile], placeless: u64, notes: Vec<String>) -> Self {
        let by_depth = |depth| {
            partitions(added.iter().map(|file| (file.path.as_str(), file.rows, file.bytes)), depth)
        };
        let skew = |partitions: &[PartitionSize]| {
            Skew::of(partitions.iter().map(|partition| partition.rows))
        };
        let (keys, partitions) = (&manifest.layout.keys, by_depth(2));
        Self {
            rows: added.iter().map(|file| file.rows).sum(),
            placeless,
            files: added.len(),
            bytes: added.iter().map(|file| file.bytes).sum(),
            keys: keys.partition.iter().chain(&keys.cell).cloned().collect(),
            skew_before_splitting: skew(&by_depth(1)),
            skew: skew(&partitions),
            notes,
            partitions,
        }
    }

    /// Says where the limits on sizes could not be kept.
    fn with_size_notes(
        mut self,
        manifest: &Manifest,
        added: &[DataFile],
        settings: &Settings,
        is_new: bool,
    ) -> Self {
        let oversize = added
            .iter()
            .filter(|file| file.bytes > settings.max_file_size && file.rows == 1)
            .count();
        if oversize > 0 {
            self.notes.push(format!(
                "Some files are over the largest size because a single row is: {oversize}."
            ));
        }
        if is_new
            && settings.cluster
            && manifest.layout.partitioning.column().is_some()
            && self.skew.ratio > settings.skew_limit
        {
            self.notes.push(format!(
                "The skew stays over {}, since no partition is split for it into pieces under {}. A lower `min_file_size=` or `max_rows=` splits more.",
                settings.skew_limit,
                ByteSize(settings.min_file_size).display().si()
            ));
        }
        self
    }
}
