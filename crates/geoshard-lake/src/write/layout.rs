//! The names in a lake's layout, and whether an append fits the stored one.

use std::borrow::Cow;

use arrow_schema::DataType;
use geoshard_core::{Grid, NO_AREA, Plan, PlanOptions};
use geoshard_io::{Table, TableSchema, sql_type};

use super::naming::{fault_of, first_fault};
use super::partitioner::is_text;
use super::{Partitioning, WriteOptions, partitioning};
use crate::column::Column;
use crate::error::Result;
use crate::manifest::{By, Keys, Layout, Level, Manifest, Settings, value_at};
use crate::names::{NO_PLACE, Taken, is_plain_key, key_for};
use crate::partition_key::Values;
use crate::{ClusterColumn, LakeError, PartitionKey};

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
    let (partitioning, partition) = match partitioning {
        Partitioning::Column(_) | Partitioning::Keys(_) => {
            let keys = partitioning.keys().unwrap_or_default();
            let keys = partitioning::resolve(&keys, table.schema().fields())?;
            let mut names = Vec::new();
            for (index, (key, column)) in keys.iter().enumerate() {
                let own = values.iter().map(|value| value_at(value.as_deref(), index, keys.len()));
                names.push(name_for(key, column, &Vec::from_iter(own), &mut taken, notes));
            }
            (By::Columns { keys: keys.into_iter().map(|(key, _)| key).collect() }, names)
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
                vec![key],
            )
        }
        Partitioning::FixedCells(resolution) => (
            By::FixedCell { resolution: *resolution },
            vec![free("cell", "cell_key", &mut taken, notes)],
        ),
        Partitioning::AdaptiveCells => (By::AdaptiveCell, Vec::new()),
    };
    let cell = (settings.cluster && !matches!(partitioning, By::FixedCell { .. }))
        .then(|| free("cell", "cell_key", &mut taken, notes));
    let keys = Keys { partition, cell, bbox: free("bbox", "geometry_bbox", &mut taken, notes) };
    Ok(Layout {
        partitioning,
        grid: grid.to_string(),
        keys,
        settings,
        cluster_by: Vec::new(),
        iceberg: None,
    })
}

/// The same for an Iceberg table, in which no directory stands for a column.
pub(crate) fn for_iceberg(keys: &mut Keys, partitioning: &By, table: &Table) {
    let columns = table
        .schema()
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .chain(partitioning.column());
    let columns: Taken = columns.collect();
    let mut taken: Taken = table
        .schema()
        .fields()
        .iter()
        .map(|field| field.name())
        .chain(&keys.partition)
        .chain(&keys.cell)
        .collect();
    for name in keys.partition.iter_mut().filter(|name| columns.has(name)) {
        *name = taken.take(&key_for(name));
    }
    // Its readers take a flat `bbox.xmin` for a member of the covering.
    if crate::write::SIDES.iter().any(|side| columns.has(&format!("{}.{side}", keys.bbox))) {
        keys.bbox = taken.take("geometry_bbox");
    }
}

/// The name of a key's level, where it has these values.
fn name_for(
    key: &PartitionKey,
    column: &Column,
    values: &[Option<Cow<'_, str>>],
    taken: &mut Taken,
    notes: &mut Vec<String>,
) -> String {
    if let Some(wanted) = key.period_name() {
        let name = free(&wanted, &format!("{wanted}_key"), taken, notes);
        notes.push(format!(
            "The directories have {key} as {name}. Filter on that too, or engines open every file."
        ));
        return name;
    }
    let fault = match is_text(&column.data_type) || key.values == Values::Dates {
        true => fault_of(values.iter().map(Option::as_deref).collect(), key),
        false => Some(format!("the type {}", sql_type(&column.data_type))),
    };
    let name = key_of(&column.name, fault, taken, notes);
    notes.extend((key.values == Values::Dates && name == column.name).then(|| {
        format!(
            "Column {name:?} is only in the directories' names, which pyarrow, GeoPandas and SedonaDB read as text. \
             `by='day({name})'` keeps it in the files."
        )
    }));
    name
}

fn key_of(
    column: &str,
    fault: Option<String>,
    taken: &mut Taken,
    notes: &mut Vec<String>,
) -> String {
    match fault.or_else(|| (!is_plain_key(column)).then(|| "its name".to_owned())) {
        Some(fault) => derived_key(column, &fault, taken, notes),
        None => column.to_owned(),
    }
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

/// A lake's layout for rows that have more columns than it had, or values with `faults` at some levels. Only
/// what must change does, so that queries go on working.
pub(crate) fn evolve(
    layout: &Layout,
    table: &Table,
    faults: &[Option<String>],
    notes: &mut Vec<String>,
) -> Layout {
    let mut taken: Taken = table.schema().fields().iter().map(|field| field.name()).collect();
    let mut evolved = layout.clone();
    let Keys { partition, cell, bbox } = &mut evolved.keys;
    for (level, fault) in layout.levels().zip(faults) {
        let mut fault = fault.clone();
        // Dates that have become timestamps or text would not read back as those.
        if let By::Columns { keys } = &mut evolved.partitioning
            && keys[level.index].values == Values::Dates
            && let Ok(column) = Column::find(table.schema().fields(), &keys[level.index].column)
            && column.data_type != DataType::Date32
        {
            keys[level.index].values = Values::Text;
            fault = level.is_column().then(|| format!("the type {}", sql_type(&column.data_type)));
        }
        partition[level.index] = match (level.column, fault) {
            (Some(column), Some(fault)) => derived_key(column, &fault, &mut taken, notes),
            _ if level.is_column() || !layout.shows(&level) => continue,
            _ => {
                let period = level.key.and_then(PartitionKey::period_name);
                let instead = key_for(period.as_deref().or(level.column).unwrap_or("cell"));
                free(level.name, &instead, &mut taken, notes)
            }
        };
    }
    if let Some(cell) = cell.as_mut().filter(|_| layout.iceberg.is_none()) {
        *cell = free(cell, "cell_key", &mut taken, notes);
    }
    *bbox = free(bbox, "geometry_bbox", &mut taken, notes);
    evolved
}

/// A column of a key whose directories would have other names in the type that `table` has for it.
pub(crate) fn retyped_key<'a>(
    lake: &'a Manifest,
    stored: &TableSchema,
    table: &Table,
) -> Option<&'a str> {
    let is_retyped = |level: &Level<'_>| {
        let type_in = |fields| Some(sql_type(&Column::find(fields, level.column?).ok()?.data_type));
        // A period has one name, whatever the type of its times.
        level.key.is_some_and(|key| key.period().is_none())
            && type_in(stored.declared.fields()) != type_in(table.declared_schema().fields())
            && lake.partitions.iter().any(|partition| level.value_of(partition).is_some())
    };
    lake.layout.levels().find(is_retyped)?.column
}

/// Options that are given with an append must be those of the lake.
pub(crate) fn check_append(stored: &Manifest, options: &WriteOptions, table: &Table) -> Result<()> {
    let layout = &stored.layout;
    let same_partitioning = match (&options.partitioning, &layout.partitioning) {
        (None, _) | (Some(Partitioning::AdaptiveCells), By::AdaptiveCell) => true,
        (Some(wanted), By::Columns { keys }) => wanted.keys().is_some_and(|wanted| {
            let is_same = |(wanted, own): (&PartitionKey, &PartitionKey)| {
                let found = wanted.resolve(table.schema().fields());
                found.as_ref().map_or(wanted, |(found, _)| found).is_like(own)
            };
            wanted.len() == keys.len() && wanted.iter().zip(keys).all(is_same)
        }),
        (Some(Partitioning::FixedCells(wanted)), By::FixedCell { resolution }) => {
            wanted == resolution
        }
        (Some(Partitioning::Areas(wanted)), By::Area { areas, .. }) => {
            Plan::by_area(PlanOptions::default(), wanted.clone())
                .is_ok_and(|plan| plan.id().as_str() == areas)
        }
        _ => false,
    };
    let same_columns = options.cluster_by.as_ref().is_none_or(|wanted| {
        let spelled = ClusterColumn::spelled_as(wanted, table.schema().fields());
        *spelled.as_ref().unwrap_or(wanted) == layout.cluster_by
    });
    let conflict = if !same_partitioning {
        "partitioning"
    } else if options.grid.is_some_and(|grid| grid.name() != layout.grid) {
        "grid"
    } else if options
        .wanted_geoparquet()
        .is_some_and(|version| version != layout.settings.geoparquet)
    {
        if layout.iceberg.is_some() { "Iceberg version" } else { "GeoParquet version" }
    } else if !same_columns
        || options.cluster.is_some_and(|cluster| cluster != layout.settings.cluster)
    {
        "clustering"
    } else if options.is_continuous {
        // A few messages may all lack a key, which is then null.
        return Ok(());
    } else {
        return layout.partitioning.keys().iter().try_for_each(|key| {
            Column::find(table.schema().fields(), &key.column).map(drop).map_err(|reason| {
                LakeError::Refused(format!("the lake is partitioned by a column, but {reason}"))
            })
        });
    };
    Err(LakeError::Refused(format!(
        "the options conflict with the lake's stored {conflict}: an append needs none"
    )))
}
