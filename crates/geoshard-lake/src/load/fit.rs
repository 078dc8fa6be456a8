//! An input under the schema and layout of the lake that it is appended to.

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Fields};
use geoshard_core::{Areas, NO_AREA};
use geoshard_io::{Table, TableSchema, name_aside};

use super::guards;
use super::inputs::area_column;
use crate::error::{During, Result};
use crate::manifest::{DataFile, Manifest};
use crate::names::{NO_PLACE, Taken};
use crate::partition_key::Values;
use crate::write::{Transaction, layout, without_returned_keys};
use crate::{LakeError, Partitioning, WriteOptions};

/// Gives the same rows under the lake's schema, and in words how they widen it, if its files must then be written again.
pub(crate) fn fit(
    transaction: &mut Transaction,
    given: &Table,
    options: &WriteOptions,
) -> Result<(Table, Vec<String>)> {
    let (stored, schema) = (&transaction.commit.next, transaction.schema()?);
    layout::check_append(stored, options, given)?;
    if !options.is_continuous {
        guards::refuse_no_positions(transaction, given, &schema)?;
    }
    let (table, set_aside) = under_lake(given, stored, &schema, options)?;
    if let (Partitioning::Areas(areas), Some(name)) =
        (&transaction.partitioning, area_column(stored))
        && !set_aside.contains(&name)
    {
        check_area_column(given, name, areas)?;
    }
    let notes = set_aside.iter().map(|name| {
        format!(
            "The lake's layout uses the name {name:?}, so the input's values are in the column {}.",
            name_aside(name)
        )
    });
    transaction.notes.extend(notes);
    let table = transaction.storable(table)?;
    guards::refuse_respelling(&schema, &table.table_schema(), options)?;
    refuse_twins(transaction, &table, &schema)?;
    let is_made =
        |name: &str| name == schema.geometries[0].name || area_column(stored) == Some(name);
    let names = schema.declared.fields().iter().map(|field| field.name().as_str());
    let missing = Vec::from_iter(
        names
            .filter(|name| !is_made(name) && given.column(name).is_err())
            .filter(|name| set_aside.iter().all(|own| name_aside(own) != *name)),
    );
    if !missing.is_empty() && !options.is_continuous {
        let missing = missing.join(", ");
        transaction.notes.push(format!(
            "The input lacks these columns of the lake, which are null in its rows: {missing}."
        ));
    }
    let mut changes = table.table_schema().changes_from(&schema);
    if !changes.is_empty() && transaction.widens_in_place(&table)? {
        transaction.notes.push(format!(
            "The table's schema changes: {}.",
            std::mem::take(&mut changes).join("; ")
        ));
    }
    Ok((table, changes))
}

/// The rows under `schema`, and the names of the layout that some of their columns have given way to. A person's
/// column takes a key's name, but a stray message must not change what readers filter on.
pub(super) fn under_lake<'a>(
    given: &Table,
    lake: &'a Manifest,
    schema: &TableSchema,
    options: &WriteOptions,
) -> Result<(Table, Vec<&'a str>)> {
    let (layout, area) = (&lake.layout, area_column(lake));
    let iso_keys = Vec::from_iter(layout.levels().filter_map(|level| {
        let key = level.key.filter(|key| key.values != Values::Text && !level.is_column())?;
        Some((level.name.to_owned(), key))
    }));
    let under = |names: &[&str]| {
        without_returned_keys(&given.under_with_reserved(schema, names)?, &iso_keys)
    };
    let names_of = |fields: &Fields| Taken::from_iter(fields.iter().map(|field| field.name()));
    let table = under(&[])?;
    let [own, kept, stored] =
        [given.schema(), table.schema(), &schema.declared].map(|one| names_of(one.fields()));
    let keys = layout.levels().filter(|level| !level.is_column() && layout.shows(level));
    let cell = layout.keys.cell.as_deref().filter(|_| layout.iceberg.is_none());
    let keys = keys.map(|level| level.name).chain(cell).chain([&*layout.keys.bbox]);
    let clashes = keys
        .filter(|name| {
            kept.has(name)
                || (options.is_continuous && own.has(name) && stored.has(&name_aside(name)))
        })
        .chain(area.filter(|name| own.has(name)));
    let gives_way = |name: &&str| options.is_continuous || stored.has(&name_aside(name));
    let names = Vec::from_iter(clashes.filter(gives_way));
    Ok((if names.is_empty() { table } else { under(&names)? }, names))
}

/// In one file, `1.10` and `1.1` make their column text. Here the spelling may only have changed, so the user says.
fn refuse_twins(transaction: &Transaction, table: &Table, lake: &TableSchema) -> Result<()> {
    for (name, decimals) in table.possible_twins(lake) {
        let files = &transaction.commit.next.files;
        let is_there = |file: &&DataFile| {
            transaction.lake().join(&file.path).list().is_ok_and(|found| !found.is_empty())
        };
        let older =
            transaction.rows_of(&Vec::from_iter(files.iter().filter(is_there).cloned()), lake)?;
        if let Some([new, old]) =
            older.map(|older| table.twins_in(&older, &name, decimals)).transpose()?.flatten()
        {
            return Err(LakeError::Refused(format!(
                "column {name:?} has {new} here, and had {old} in the lake's inputs: give `type={name}=DOUBLE` if they are one number, or `type={name}=VARCHAR` if they differ"
            )));
        }
    }
    Ok(())
}

/// The writer fills that column in. Rows that came from the lake have it, but a user's own values would be lost.
fn check_area_column(table: &Table, name: &str, areas: &Areas) -> Result<()> {
    let Ok(index) = table.column(name) else { return Ok(()) };
    let known: foldhash::HashSet<&str> =
        areas.names().iter().map(|name| &**name).chain([NO_AREA, NO_PLACE]).collect();
    let column = table.projected(&[index]);
    for rows in column.read(0..column.parts()) {
        let texts =
            arrow_cast::cast(rows?.batch.column(0), &DataType::LargeUtf8).during("read", name)?;
        if let Some(value) =
            texts.as_string::<i64>().iter().flatten().find(|value| !known.contains(value))
        {
            return Err(LakeError::Refused(format!(
                "the lake keeps each row's area in column {name:?}, but the input has values of its own there, such as {value:?}: rename that column"
            )));
        }
    }
    Ok(())
}
