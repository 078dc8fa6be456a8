//! One list of columns for files that may each have their own.

use arrow_schema::{DataType, Field, Schema};
use indexmap::IndexMap;

use super::sources::Source;
use super::types::wider;
use crate::{GeometryColumn, ReadError};

pub(super) fn unify(
    sources: &mut [Source],
    notes: &mut Vec<String>,
) -> Result<(Schema, Vec<GeometryColumn>), ReadError> {
    rename_cell_key(sources, notes);
    note_mixed_types(sources, notes);
    let first =
        sources.first().ok_or_else(|| ReadError::damaged("the table", "it has no input"))?;
    let mut geometries: Vec<GeometryColumn> = first.geometries.clone();
    let mut columns: IndexMap<&str, (Field, &Source)> = IndexMap::new();
    for source in &*sources {
        check_geometries(source, &geometries)?;
        for column in &source.geometries {
            match geometries.iter_mut().find(|known| known.name == column.name) {
                Some(known) => {
                    known.meaning.retain(|key, value| column.meaning.get(key) == Some(value))
                }
                None if *column == source.geometries[0] => {}
                None => geometries.push(column.clone()),
            }
        }
        for field in source.fields.iter().filter(|field| {
            *field.name() != source.geometries[0].name || std::ptr::eq(source, first)
        }) {
            let (known, origin) =
                columns.entry(field.name()).or_insert_with(|| ((**field).clone(), source));
            let Some(both) = wider(known.data_type(), field.data_type()) else {
                let (name, ours, theirs) = (field.name(), field.data_type(), known.data_type());
                return Err(ReadError::damaged(
                    &source.name,
                    format!("column {name:?} is {ours} here, but {theirs} in {}", origin.name),
                ));
            };
            *known = known
                .clone()
                .with_data_type(both)
                .with_nullable(known.is_nullable() || field.is_nullable());
        }
    }
    for source in &*sources {
        for (key, _) in &source.keys {
            columns
                .entry(key)
                .or_insert_with(|| (Field::new(key, key_type(sources, key), true), source));
        }
    }
    let fields = columns.into_values().map(|(field, origin)| {
        let nullable = field.is_nullable()
            || sources.iter().any(|source| source.fields.find(field.name()).is_none());
        // A property that is null throughout is likelier to become text than to stay null.
        let untyped = field.data_type().is_null() && origin.json_columns().is_some();
        if untyped { field.with_data_type(DataType::Utf8) } else { field.with_nullable(nullable) }
    });
    let plain = |column| GeometryColumn { encoding: "WKB".to_owned(), covering: None, ..column };
    Ok((Schema::new(fields.collect::<Vec<_>>()), geometries.into_iter().map(plain).collect()))
}

fn note_mixed_types(sources: &[Source], notes: &mut Vec<String>) {
    for source in sources {
        let Some(columns) = source.json_columns() else { continue };
        let names = Vec::from_iter(columns.mixed().map(|name| format!("{name:?}")));
        if !names.is_empty() {
            let (file, names) = (&source.name, names.join(", "));
            notes.push(format!("In {file}, values of several types become text: {names}."));
        }
    }
}

/// Another tool's `cell` key is data to keep, but its name is wanted for the new layout.
fn rename_cell_key(sources: &mut [Source], notes: &mut Vec<String>) {
    if sources
        .iter()
        .any(|source| source.has_column("source_cell") || source.fields.find("cell").is_some())
    {
        return;
    }
    let keys =
        sources.iter_mut().flat_map(|source| &mut source.keys).filter(|(key, _)| key == "cell");
    if keys.map(|(key, _)| *key = "source_cell".to_owned()).count() > 0 {
        notes.push("The input's key \"cell\" is kept as the column \"source_cell\".".to_owned());
    }
}

/// A key is a number only if every value reads back as it is written, which `01` does not.
fn key_type(sources: &[Source], name: &str) -> DataType {
    let mut values = sources
        .iter()
        .flat_map(|source| &source.keys)
        .filter(|(key, _)| key == name)
        .filter_map(|(_, value)| value.as_ref());
    let numeric =
        values.all(|value| value.parse::<i64>().is_ok_and(|number| number.to_string() == *value));
    if numeric { DataType::Int64 } else { DataType::Utf8 }
}

fn check_geometries(source: &Source, wanted: &[GeometryColumn]) -> Result<(), ReadError> {
    let (own, primary) = (&source.geometries[0], &wanted[0]);
    let fault = if own.name != primary.name && source.has_column(&primary.name) {
        format!("its main geometry is {:?}, but that of the others is {:?}", own.name, primary.name)
    } else if own.is_spherical() != primary.is_spherical() {
        "of it and the others, one has spherical edges and one has planar edges".to_owned()
    } else {
        let other_crs = |column: &&GeometryColumn| {
            wanted.iter().any(|known| {
                known.name == column.name && known.foreign_crs() != column.foreign_crs()
            })
        };
        let Some(column) = source.geometries.iter().find(other_crs) else { return Ok(()) };
        format!("column {:?} has another CRS than in the others", column.name)
    };
    Err(ReadError::damaged(&source.name, fault))
}

pub(super) fn check_fit(
    source: &Source,
    schema: &Schema,
    geometries: &[GeometryColumn],
) -> Result<(), ReadError> {
    check_geometries(source, geometries)?;
    let own = source.fields.iter().map(|field| (field.name(), Some(field.data_type())));
    for (name, data_type) in own.chain(source.keys.iter().map(|(key, _)| (key, None))) {
        let fault = match (schema.field_with_name(name), data_type) {
            _ if *name == source.geometries[0].name
                || source.area_column.as_ref() == Some(name) =>
            {
                continue;
            }
            (Err(_), _) => format!("column {name:?} is not in the lake"),
            // A number that is too large for a narrower type fails when it is read.
            (Ok(field), Some(own))
                if wider(field.data_type(), own).is_none()
                    || (own.is_floating() && field.data_type().is_integer()) =>
            {
                format!("column {name:?} is {own} here, but {} in the lake", field.data_type())
            }
            _ => continue,
        };
        return Err(ReadError::damaged(
            &source.name,
            format!("{fault}; to change its columns, write the lake and this input afresh"),
        ));
    }
    Ok(())
}
