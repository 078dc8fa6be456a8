//! The names in a lake's layout, and whether an append fits the stored one.

use arrow_schema::DataType;
use foldhash::{HashMap, HashSet};
use geoshard_core::{Grid, NO_AREA, Plan, PlanOptions};
use geoshard_io::{Table, sql_type};

use super::{Partitioning, WriteOptions};
use crate::LakeError;
use crate::column::Column;
use crate::error::Result;
use crate::manifest::{By, Keys, Layout, Manifest, Partition, Settings};
use crate::names::{NO_PLACE, Taken, is_plain_key, is_plain_value, key_for, value_for};

/// The layout for rows that are encoded as a lake's are, outside any lake.
pub(crate) fn unpartitioned(table: &Table, settings: Settings) -> Result<Layout> {
    choose(table, &Partitioning::AdaptiveCells, None, Grid::S2, settings, &[], &mut Vec::new())
}

/// The layout of a new lake. It has a `cell` key for now, which is removed if nothing is split.
pub(crate) fn choose(
    table: &Table,
    partitioning: &Partitioning,
    areas: Option<&Plan>,
    grid: Grid,
    settings: Settings,
    values: &[Option<String>],
    notes: &mut Vec<String>,
) -> Result<Layout> {
    let mut taken: Taken = table.schema().fields().iter().map(|field| field.name()).collect();
    let key_of =
        |column: &str, fault: Option<String>, taken: &mut Taken, notes: &mut Vec<String>| {
            match fault.or_else(|| (!is_plain_key(column)).then(|| "its name".to_owned())) {
                Some(fault) => derived_key(column, &fault, taken, notes),
                None => column.to_owned(),
            }
        };
    let (partitioning, partition) = match partitioning {
        Partitioning::Column(name) => {
            let column = Column::find(table.schema().fields(), name).map_err(LakeError::Option)?;
            let fault = match &column.data_type {
                DataType::Utf8 | DataType::LargeUtf8 => {
                    first_fault(values.iter().map(Option::as_deref))
                }
                other => Some(format!("the type {}", sql_type(other))),
            };
            let key = key_of(&column.name, fault, &mut taken, notes);
            (By::Column { column: column.name }, Some(key))
        }
        Partitioning::Areas(all) => {
            let field = all.field();
            let column = if table.is_area_column(field) {
                field.to_owned()
            } else {
                free(field, &format!("{field}_area"), &mut taken, notes)
            };
            // Every area counts, so that an append never meets a value that does not fit.
            let fault = first_fault(
                all.names().iter().map(|name| &**name).chain([NO_AREA, NO_PLACE]).map(Some),
            );
            let key = key_of(&column, fault, &mut taken, notes);
            (
                By::Area {
                    column,
                    areas: areas.map(|plan| plan.id().to_string()).unwrap_or_default(),
                },
                Some(key),
            )
        }
        Partitioning::FixedCells(resolution) => (
            By::FixedCell { resolution: *resolution },
            Some(free("cell", "cell_key", &mut taken, notes)),
        ),
        Partitioning::AdaptiveCells => (By::AdaptiveCell, None),
    };
    let cell = (settings.cluster && !matches!(partitioning, By::FixedCell { .. }))
        .then(|| free("cell", "cell_key", &mut taken, notes));
    let keys = Keys { partition, cell, bbox: free("bbox", "geometry_bbox", &mut taken, notes) };
    Ok(Layout { partitioning, grid: grid.to_string(), keys, settings })
}

fn derived_key(column: &str, fault: &str, taken: &mut Taken, notes: &mut Vec<String>) -> String {
    let key = taken.take(&key_for(column));
    notes.push(format!(
        "Column {column:?} stays in the files, and the directories have the derived key {key}, since a directory's name cannot carry {fault} \
         to every reader. Filter on {key} to prune; the manifest lists its values."
    ));
    key
}

/// A name for what geoshard adds, which no column has.
fn free(wanted: &str, instead: &str, taken: &mut Taken, notes: &mut Vec<String>) -> String {
    let name = if taken.has(wanted) { taken.take(instead) } else { taken.take(wanted) };
    notes.extend((name != wanted).then(|| {
        format!("The input has a column {wanted:?}, so what geoshard adds is named {name}.")
    }));
    name
}

/// A lake's layout for rows that have more columns than it had, or a value with a `fault`. Only what must
/// change does, so that queries go on working.
pub(crate) fn evolve(
    layout: &Layout,
    table: &Table,
    fault: Option<&str>,
    notes: &mut Vec<String>,
) -> Layout {
    let mut taken: Taken = table.schema().fields().iter().map(|field| field.name()).collect();
    let (mut evolved, column) = (layout.clone(), layout.partitioning.column());
    let Keys { partition, cell, bbox } = &mut evolved.keys;
    if let Some(key) = partition {
        *key = match (column, fault) {
            (Some(column), Some(fault)) => derived_key(column, fault, &mut taken, notes),
            _ if layout.column_is_key() => key.clone(),
            _ => free(key, &key_for(column.unwrap_or("cell")), &mut taken, notes),
        };
    }
    *cell = cell.as_ref().map(|cell| free(cell, "cell_key", &mut taken, notes));
    *bbox = free(bbox, "geometry_bbox", &mut taken, notes);
    evolved
}

/// The first of these values that the lake's directories cannot carry, if they are named after its column.
pub(crate) fn fault_among(manifest: &Manifest, values: &[Option<String>]) -> Option<String> {
    let indices = known_among(manifest, values);
    if indices.len() == values.len() || !manifest.layout.column_is_key() {
        return None;
    }
    let new = values.iter().filter(|value| !indices.contains_key(value)).map(Option::as_deref);
    let alike = names_among(manifest, &new.clone().flatten().map(str::to_lowercase).collect());
    first_fault(alike.into_iter().map(Some).chain(new))
}

/// The partitions' names that are among these in lower case.
fn names_among<'a>(manifest: &'a Manifest, wanted: &HashSet<String>) -> Vec<&'a str> {
    let (names, mut lower) = (manifest.partitions.iter().map(|one| &*one.name), String::new());
    let is_wanted = |name: &&str| {
        (*name).clone_into(&mut lower);
        lower.make_ascii_lowercase();
        wanted.contains(&lower)
    };
    if wanted.is_empty() { Vec::new() } else { names.filter(is_wanted).collect() }
}

/// The index of each of these values that is a partition's. A lake may have far more than an append touches.
fn known_among<'a>(
    manifest: &Manifest,
    values: &'a [Option<String>],
) -> HashMap<&'a Option<String>, usize> {
    let wanted: HashSet<_> = values.iter().collect();
    let partitions = manifest.partitions.iter().zip(0..);
    partitions
        .filter_map(|(partition, index)| Some((*wanted.get(&partition.value)?, index)))
        .collect()
}

/// The first of some distinct values that cannot be a directory's, in words.
pub(crate) fn first_fault<'a>(values: impl Iterator<Item = Option<&'a str>>) -> Option<String> {
    let (mut values, mut taken) = (Vec::from_iter(values), Taken::default());
    values.sort_unstable();
    values.into_iter().find_map(|value| match value {
        None => Some("a null".to_owned()),
        Some(value) if !is_plain_value(value) => {
            Some(format!("the value {:?}", value.chars().take(40).collect::<String>()))
        }
        Some(value) => (taken.take(value) != value)
            .then(|| format!("both {value:?} and the same in another case")),
    })
}

/// Adds the partitions that the manifest lacks. Gives each value's index among its partitions.
pub(crate) fn name_partitions(manifest: &mut Manifest, values: &[Option<String>]) -> Vec<usize> {
    let mut indices = known_among(manifest, values);
    let mut new: Vec<&Option<String>> =
        values.iter().filter(|value| !indices.contains_key(value)).collect();
    let wanted: HashSet<_> =
        new.iter().map(|value| value_for(value.as_deref()).to_lowercase()).collect();
    // Only a name that must be numbered can meet any other.
    let mut taken = match wanted.len() == new.len() && names_among(manifest, &wanted).is_empty() {
        true => Taken::default(),
        false => manifest.partitions.iter().map(|partition| &partition.name).collect(),
    };
    // Plain values go first, so that they keep their own spelling.
    new.sort_by_key(|value| (!value.as_deref().is_some_and(is_plain_value), *value));
    for value in new {
        let name = taken.take(&value_for(value.as_deref()));
        indices.insert(value, manifest.partitions.len());
        manifest.partitions.push(Partition {
            value: value.clone(),
            name,
            cells: Vec::new(),
            is_uncut: true,
        });
    }
    values.iter().map(|value| indices[value]).collect()
}

/// Options that are given with an append must be those of the lake.
pub(crate) fn check_append(stored: &Manifest, options: &WriteOptions, table: &Table) -> Result<()> {
    let layout = &stored.layout;
    let same_partitioning = match (&options.partitioning, &layout.partitioning) {
        (None, _) | (Some(Partitioning::AdaptiveCells), By::AdaptiveCell) => true,
        (Some(Partitioning::Column(name)), By::Column { column }) => {
            let found = Column::find(table.schema().fields(), name);
            found.as_ref().map_or(name, |found| &found.name).eq_ignore_ascii_case(column)
        }
        (Some(Partitioning::FixedCells(wanted)), By::FixedCell { resolution }) => {
            wanted == resolution
        }
        (Some(Partitioning::Areas(wanted)), By::Area { areas, .. }) => {
            Plan::by_area(PlanOptions::default(), wanted.clone())
                .is_ok_and(|plan| plan.id().as_str() == areas)
        }
        _ => false,
    };
    let conflict = if !same_partitioning {
        "partitioning"
    } else if options.grid.is_some_and(|grid| grid.name() != layout.grid) {
        "grid"
    } else if options.geoparquet.is_some_and(|version| version != layout.settings.geoparquet) {
        "GeoParquet version"
    } else if options.cluster.is_some_and(|cluster| cluster != layout.settings.cluster) {
        "clustering"
    } else if let By::Column { column } = &layout.partitioning {
        return Column::find(table.schema().fields(), column).map(drop).map_err(|reason| {
            LakeError::Refused(format!("the lake is partitioned by a column, but {reason}"))
        });
    } else {
        return Ok(());
    };
    Err(LakeError::Refused(format!(
        "the options conflict with the lake's stored {conflict}: an append needs none"
    )))
}
