//! Parquet files and Arrow batches whose geometries are not WGS 84 WKB yet.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use serde_json::Value;

use super::batches::{Batches, StoredRows};
use super::paths::ColumnPath;
use super::sources::Source;
use crate::crs::Declared;
use crate::footer::extension_members;
use crate::geometry::{GeometryBuilder, GeometrySource, Sample, geometry_name, value_type};
use crate::schema::to_json;
use crate::{GeometryColumn, LateNotes, ReadError, ReadOptions};

/// How a Parquet file's rows get their geometries, as they are read.
pub(super) struct Conversion {
    pub(super) builder: GeometryBuilder,
    /// The one or two columns that they are made from. With none, its own are reprojected.
    pub(super) from: Vec<ColumnPath>,
}

impl Conversion {
    pub(super) fn note_source(&self) {
        let names = Vec::from_iter(self.from.iter().map(ColumnPath::name));
        match names.len() {
            1 => self.builder.note_source(GeometrySource::Geometry(0), &names),
            2 => self.builder.note_source(GeometrySource::Coordinates(0, 1), &names),
            _ => {}
        }
    }
}

/// The one or two columns that hold the geometry. One inside another counts only where the options name it.
fn find_columns(fields: &Fields, options: &ReadOptions) -> Result<Vec<ColumnPath>, String> {
    let named = options.coordinate_columns.iter().flat_map(|(x, y)| [x, y]);
    let named = named.chain(&options.geometry_column);
    let nested = named.filter_map(|path| ColumnPath::find(fields, path));
    let whole = fields.iter().map(|field| ColumnPath::whole(field));
    let mut columns = Vec::from_iter(whole.chain(nested.filter(|path| !path.is_whole())));
    columns.retain(|path| {
        let kind = value_type(&path.data_type);
        kind.is_numeric()
            || kind.is_string()
            || kind.is_binary()
            || kind.is_null()
            || options
                .geometry_column
                .as_ref()
                .is_some_and(|named| named.eq_ignore_ascii_case(&path.name()))
    });
    let names = Vec::from_iter(columns.iter().map(ColumnPath::name));
    match GeometrySource::find(&names, options)? {
        Some(GeometrySource::Coordinates(x, y)) => Ok(vec![columns[x].clone(), columns[y].clone()]),
        Some(GeometrySource::Geometry(at)) => Ok(vec![columns[at].clone()]),
        None => {
            let advice = match fields.iter().find(|field| field.data_type().is_nested()) {
                Some(field) => format!(
                    ". Name a value inside a column such as {:?} by its path, with dots",
                    field.name()
                ),
                None => String::new(),
            };
            Err(GeometrySource::missing(&names, options) + &advice)
        }
    }
}

fn may_be_geometry(field: &&FieldRef) -> bool {
    match value_type(field.data_type()) {
        DataType::Struct(members) => members.find("coordinates").is_some(),
        other => other.is_string() || other.is_binary(),
    }
}

/// A struct or a list may hold GeoJSON, or a pair of numbers.
pub(super) fn nested_as_json(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(if values.data_type().is_nested() { Arc::new(to_json(values)?) } else { values.clone() })
}

impl Source {
    /// The columns that its geometries are made from, and then any that might rival them.
    fn sampled_columns(&self) -> Option<(GeometrySource, Vec<String>)> {
        let mut names = Vec::from_iter(self.conversion.as_ref()?.from.iter().map(ColumnPath::name));
        let source = match (names.len(), self.location.options().names_columns()) {
            (1, true) => return Some((GeometrySource::Geometry(0), names)),
            (1, false) => GeometrySource::Geometry(0),
            (2, false) => GeometrySource::Coordinates(0, 1),
            _ => return None,
        };
        let others = self.fields.iter().filter(may_be_geometry).map(|field| field.name().clone());
        names.extend(Vec::from_iter(others.filter(|name| !names.contains(name))));
        Some((source, names))
    }

    /// As [`check_values`](Self::check_values), for the first rows of its file.
    pub(super) fn check_first_values(&self) -> Result<(), ReadError> {
        let Some((_, names)) = self.sampled_columns() else { return Ok(()) };
        let is_wanted = |name: &str| names.iter().any(|own| own == name);
        let first = Batches::open(self, 0..self.row_groups.len().min(1), &is_wanted)?.next();
        first.map_or(Ok(()), |rows| self.check_values(&rows?))
    }

    /// Fails where these rows cast doubt on the columns that its geometries are made from.
    pub(super) fn check_values(&self, rows: &StoredRows) -> Result<(), ReadError> {
        let Some((source, names)) = self.sampled_columns() else { return Ok(()) };
        let mut sample = Sample::new(names.clone());
        for (column, name) in names.iter().enumerate() {
            let is_sampled = |field: &FieldRef| {
                may_be_geometry(&field) || (source.has(column) && field.data_type().is_nested())
            };
            let Some((at, _)) = rows.fields.find(name).filter(|(_, field)| is_sampled(field))
            else {
                continue;
            };
            let values = nested_as_json(&rows.arrays[at].slice(0, rows.count.min(Sample::ROWS)));
            let values = values.and_then(|values| cast(&values, &DataType::LargeBinary));
            let values = values.map_err(|error| self.fault_in(name, error))?;
            values.as_binary::<i64>().iter().flatten().for_each(|value| sample.add(column, value));
        }
        sample
            .check(source, self.location.options())
            .map_err(|reason| ReadError::damaged(&self.name, reason))
    }

    /// Finds what must be done to a Parquet file's geometries, if anything.
    pub(super) fn plan_conversion(
        &mut self,
        fields: &Fields,
        notes: &LateNotes,
    ) -> Result<(), String> {
        let options = self.location.options().clone();
        if let Some(at) = self
            .geometries
            .iter()
            .position(|column| Some(&column.name) == options.geometry_column.as_ref())
        {
            self.geometries[..=at].rotate_right(1);
        } else if options.names_columns() || self.geometries.is_empty() {
            let from = find_columns(fields, &options)?;
            // A column of geometries is replaced. Coordinates stay, and so does a column with one inside it.
            let is_replaced = |name: &String| matches!(&from[..], [only] if only.is_whole() && only.column == *name);
            let kept = fields.iter().filter(|field| !is_replaced(field.name()));
            let name = geometry_name(kept.clone().map(|field| field.name()));
            self.fields =
                kept.cloned().chain([Field::new(name, DataType::Binary, true).into()]).collect();
            let mut made = GeometryColumn::new(name, &Value::Null);
            // GeoArrow's WKT is such a column, and has edges too.
            if let Some(field) = fields.iter().find(|field| is_replaced(field.name())) {
                made.add_edges(&extension_members(field, |_| Value::Null).into());
            }
            self.geometries.insert(0, made);
            self.conversion = Some(Conversion {
                builder: GeometryBuilder::new(&self.name, None, &options, notes)?,
                from,
            });
            return Ok(());
        }
        self.fields = fields.clone();
        let meaning = &mut self.geometries[0].meaning;
        let declared = meaning.get("crs").filter(|crs| !crs.is_null()).map(Declared::in_json);
        let builder = GeometryBuilder::new(&self.name, declared.as_ref(), &options, notes)?;
        if declared.is_some() || builder.crs.is_some() {
            meaning.retain(|key, _| !matches!(&**key, "crs" | "epoch"));
        }
        self.conversion = builder.crs.is_some().then(|| Conversion { builder, from: Vec::new() });
        Ok(())
    }
}
