//! The names in a lake's layout, and whether an append fits the stored one.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema};
use geoshard_core::{Grid, NO_AREA, Plan, PlanOptions};
use geoshard_io::{Location, Table};

use super::key_column::KeyColumn;
use super::{Partitioning, WriteOptions};
use crate::LakeError;
use crate::error::Result;
use crate::manifest::{By, Keys, Layout, Manifest, Partition, Settings};
use crate::names::{NO_PLACE, Taken, is_plain_key, is_plain_value, key_for, value_for};

/// The layout of a new lake. It has a `cell` key for now, which `cuts` removes if nothing is split.
pub(super) fn choose(
    table: &Table,
    partitioning: &Partitioning,
    areas: Option<&Plan>,
    grid: Grid,
    settings: Settings,
    values: &[Option<String>],
    notes: &mut Vec<String>,
) -> Result<Layout> {
    let mut taken: Taken = table.schema().fields().iter().map(|field| field.name()).collect();
    let mut key_of = |column: &str, fault: Option<String>, taken: &mut Taken| {
        let Some(fault) = fault.or_else(|| (!is_plain_key(column)).then(|| "its name".to_owned()))
        else {
            return column.to_owned();
        };
        let key = taken.take(&key_for(column));
        notes.push(format!(
            "Column {column:?} stays in the files, and the directories have the derived key {key}, since a directory's name cannot carry {fault} \
             to every reader. Filter on {key} to prune; the manifest lists its values."
        ));
        key
    };
    let mut renamed = Vec::new();
    let mut free = |wanted: &str, instead: &str, taken: &mut Taken| {
        let name = if taken.has(wanted) { taken.take(instead) } else { taken.take(wanted) };
        renamed.extend((name != wanted).then(|| {
            format!("The input has a column {wanted:?}, so what geoshard adds is named {name}.")
        }));
        name
    };
    let (partitioning, partition) = match partitioning {
        Partitioning::Column(name) => {
            let column = KeyColumn::find(table, name).map_err(LakeError::Option)?;
            let fault = match &column.data_type {
                DataType::Utf8 | DataType::LargeUtf8 => {
                    first_fault(values.iter().map(Option::as_deref))
                }
                other => Some(format!("the type {other}")),
            };
            let key = key_of(&column.name, fault, &mut taken);
            (By::Column { column: column.name }, Some(key))
        }
        Partitioning::Areas(all) => {
            let field = all.field();
            let column = if table.is_area_column(field) {
                field.to_owned()
            } else {
                free(field, &format!("{field}_area"), &mut taken)
            };
            // Every area counts, so that an append never meets a value that does not fit.
            let fault = first_fault(
                all.names().iter().map(|name| &**name).chain([NO_AREA, NO_PLACE]).map(Some),
            );
            let key = key_of(&column, fault, &mut taken);
            (
                By::Area {
                    column,
                    areas: areas.map(|plan| plan.id().to_string()).unwrap_or_default(),
                },
                Some(key),
            )
        }
        Partitioning::FixedCells(resolution) => {
            (By::FixedCell { resolution: *resolution }, Some(free("cell", "cell_key", &mut taken)))
        }
        Partitioning::AdaptiveCells => (By::AdaptiveCell, None),
    };
    let cell = (settings.cluster && !matches!(partitioning, By::FixedCell { .. }))
        .then(|| free("cell", "cell_key", &mut taken));
    let keys = Keys { partition, cell, bbox: free("bbox", "geometry_bbox", &mut taken) };
    notes.extend(renamed);
    Ok(Layout { partitioning, grid: grid.to_string(), keys, settings })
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
pub(super) fn name_partitions(
    manifest: &mut Manifest,
    values: &[Option<String>],
) -> Result<Vec<usize>> {
    let mut indices: HashMap<Option<String>, usize> =
        manifest.partitions.iter().map(|partition| partition.value.clone()).zip(0..).collect();
    let mut taken: Taken = manifest.partitions.iter().map(|partition| &partition.name).collect();
    let mut new: Vec<&Option<String>> =
        values.iter().filter(|value| !indices.contains_key(value)).collect();
    // Plain values go first, so that they keep their own spelling.
    new.sort_by_key(|value| (!value.as_deref().is_some_and(is_plain_value), *value));
    for value in new {
        let name = taken.take(&value_for(value.as_deref()));
        if manifest.layout.column_is_key() && value.as_ref() != Some(&name) {
            let value =
                value.as_ref().map_or("a null".to_owned(), |value| format!("the value {value:?}"));
            return Err(LakeError::Refused(format!(
                "the lake's directories are named after its values, and cannot carry {value} to every reader: \
                 write the lake afresh, with both it and this input as the inputs, `overwrite=` and the same `by=`"
            )));
        }
        indices.insert(value.clone(), manifest.partitions.len());
        manifest.partitions.push(Partition { value: value.clone(), name, cells: Vec::new() });
    }
    Ok(values.iter().map(|value| indices[value]).collect())
}

/// Options that are given with an append must be those of the lake.
pub(super) fn check_append(stored: &Manifest, options: &WriteOptions, table: &Table) -> Result<()> {
    let layout = &stored.layout;
    let same_partitioning = match (&options.partitioning, &layout.partitioning) {
        (None, _) | (Some(Partitioning::AdaptiveCells), By::AdaptiveCell) => true,
        (Some(Partitioning::Column(name)), By::Column { column }) => {
            let found = KeyColumn::find(table, name);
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
        return KeyColumn::find(table, column).map(drop).map_err(|reason| {
            LakeError::Refused(format!("the lake is partitioned by a column, but {reason}"))
        });
    } else {
        return Ok(());
    };
    Err(LakeError::Refused(format!(
        "the options conflict with the lake's stored {conflict}: an append needs none"
    )))
}

/// The input with the columns of the lake's files, and the key column if the files lack it.
pub(super) fn conform(table: &Table, lake: &Location, stored: &Manifest) -> Result<Table> {
    let sample: Vec<Location> =
        stored.files.iter().take(1).map(|file| lake.join(&file.path)).collect();
    let existing = Table::open(&sample, &mut |_| Ok(()))?;
    let mut fields = existing.declared_schema().fields().to_vec();
    if let By::Column { column } = &stored.layout.partitioning
        && stored.layout.column_is_key()
    {
        fields.push(Field::new(column, DataType::LargeUtf8, true).into());
    }
    let mut schema = existing.table_schema();
    schema.declared = Schema::new_with_metadata(fields, schema.declared.metadata().clone()).into();
    Ok(table.under(&schema)?)
}
