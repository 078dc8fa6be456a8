//! The formats that are read row by row into Arrow: CSV, Shapefile, FlatGeobuf, GeoPackage and OpenStreetMap.

pub(crate) mod csv;
mod flatgeobuf;
mod geopackage;
mod osm;
mod shapefile;
mod values;

use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use geoshard_core::Rejection;
use geoshard_core::limits::MAX_RECORD_BYTES;
use values::{Column, Value};

use crate::crs::Declared;
use crate::geometry::{GeometryBuilder, geometry_name};
use crate::text::{Counted, unpacked_text};
use crate::{Input, InputFormat, LateNotes, ReadError, Rows, other_formats};

const BATCH_ROWS: usize = 2048;
const BATCH_BYTES: usize = 1 << 20;

trait Format: Send {
    /// Adds any number of rows, and returns false at the end.
    fn read(&mut self, rows: &mut Gathered) -> io::Result<bool>;
}

/// A format that has read its header.
struct Opened {
    format: Box<dyn Format>,
    /// The last is the geometry, as WKB.
    columns: Vec<(String, Column)>,
    /// Whether the geometries are in WGS 84 and in their final form, whatever the options say.
    is_final: bool,
    declared: Option<Declared>,
}

/// The rows of a batch so far.
#[derive(Default)]
struct Gathered {
    columns: Vec<Column>,
    count: usize,
    bytes: usize,
    faults: Vec<(usize, Rejection)>,
}

impl Gathered {
    /// Columns past the last value are null.
    fn add<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>, fault: Option<Rejection>) {
        let values = values.into_iter().chain(std::iter::repeat_with(|| Value::Null));
        self.bytes += self
            .columns
            .iter_mut()
            .zip(values)
            .map(|(column, value)| column.push(value))
            .sum::<usize>();
        self.faults.extend(fault.map(|fault| (self.count, fault)));
        self.count += 1;
    }
}

/// The batches of one input that declares its columns, with the geometry last and in WGS 84.
pub(crate) struct RowReader {
    name: Arc<str>,
    /// `None` from the end on.
    format: Option<Box<dyn Format>>,
    gathered: Gathered,
    is_final: bool,
    builder: GeometryBuilder,
    pub(crate) schema: SchemaRef,
    pub(crate) read: Counted,
    offset: u64,
}

impl RowReader {
    pub(crate) fn open(
        input: &Input,
        format: InputFormat,
        notes: &LateNotes,
    ) -> Result<Self, ReadError> {
        let (name, read) = (input.to_string(), Counted::default());
        let opened = match format {
            _ if input.options().names_columns() => {
                Err(damage("it has geometries of its own, so no column can be named for them"))
            }
            InputFormat::Osm => osm::open(input, &read, notes),
            InputFormat::Shapefile => shapefile::open(input, &read, notes),
            InputFormat::GeoPackage => geopackage::open(input, &read),
            _ => flatgeobuf::open(input, &read),
        };
        let Opened { format, mut columns, is_final, declared } =
            opened.map_err(|error| other_format(input).unwrap_or_else(|| failure(&name, error)))?;
        let builder = GeometryBuilder::new(&name, declared.as_ref(), input.options(), notes);
        let builder = builder.map_err(|reason| ReadError::damaged(&name, reason))?;
        let field = |(name, column): &mut (String, Column)| {
            Field::new(&*name, column.finish().data_type().clone(), true)
        };
        let mut fields = Vec::from_iter(columns.iter_mut().map(field));
        fields.pop();
        let geometry = geometry_name(fields.iter().map(Field::name));
        fields.push(Field::new(geometry, DataType::Binary, true));
        let schema = Schema::new(fields).into();
        let gathered = Gathered {
            columns: columns.into_iter().map(|(_, column)| column).collect(),
            ..Gathered::default()
        };
        Ok(Self {
            name: name.into(),
            format: Some(format),
            gathered,
            is_final,
            builder,
            schema,
            read,
            offset: 0,
        })
    }

    fn batch(&mut self) -> Result<Option<Rows>, ReadError> {
        let rows = &mut self.gathered;
        while rows.count < BATCH_ROWS && rows.bytes < BATCH_BYTES {
            let Some(mut format) = self.format.take() else { break };
            self.format =
                format.read(rows).map_err(|error| failure(&self.name, error))?.then_some(format);
        }
        let (count, offset) = (std::mem::take(&mut rows.count), self.offset);
        (rows.bytes, self.offset) = (0, offset + count as u64);
        let mut faults = std::mem::take(&mut rows.faults);
        let mut arrays = Vec::from_iter(rows.columns.iter_mut().map(Column::finish));
        let damaged = |error| ReadError::damaged(&self.name, error);
        if let Some(own) = arrays.last_mut().filter(|_| !self.is_final) {
            let (geometries, more) = self.builder.geometries(own).map_err(damaged)?;
            *own = geometries;
            faults.extend(more);
        }
        faults.sort_by_key(|(row, _)| *row);
        faults.dedup_by_key(|(row, _)| *row);
        let batch = RecordBatch::try_new(self.schema.clone(), arrays).map_err(damaged)?;
        Ok((count > 0).then(|| Rows::new(batch, self.name.clone(), offset, faults)))
    }
}

impl Iterator for RowReader {
    type Item = Result<Rows, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batch().transpose()
    }
}

/// For a file that could not be opened as what its name says.
fn other_format(input: &Input) -> Option<ReadError> {
    let mut start = Vec::new();
    unpacked_text(input.open(None).ok()?, None).take(4096).read_to_end(&mut start).ok()?;
    let reason = match InputFormat::of_signature(&start) {
        Some(_) if input.read_range(0..2).ok()? == start[..2] => return None,
        Some(_) => "it is compressed, and only text is read so: unpack it first".to_owned(),
        None => other_formats::by_content(&start)?,
    };
    Some(ReadError::damaged(input, reason))
}

fn damage(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

pub(crate) fn failure(name: &str, error: io::Error) -> ReadError {
    match error.kind() {
        io::ErrorKind::InvalidData => ReadError::damaged(name, error),
        io::ErrorKind::UnexpectedEof => ReadError::damaged(name, "it is cut short"),
        _ => error.downcast().unwrap_or_else(|error| ReadError::io(name, error)),
    }
}

/// Reads exactly this many bytes. Memory grows as they come, so a damaged length costs nothing.
fn read_bytes(source: &mut impl Read, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
    if length > MAX_RECORD_BYTES as u64 {
        return Err(damage(format!(
            "it is damaged, or has a record over the limit of {} MiB",
            MAX_RECORD_BYTES >> 20
        )));
    }
    let read = source.take(length).read_to_end(into)?;
    if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Names that differ in more than case, as engines need. An empty one becomes `column_N`.
fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut taken = std::collections::HashMap::<String, u32>::new();
    let name = |(index, name): (usize, String)| {
        let mut name = if name.is_empty() { format!("column_{}", index + 1) } else { name };
        while let Some(count) = taken.get_mut(&name.to_lowercase()) {
            *count += 1;
            name = format!("{name}_{count}");
        }
        taken.insert(name.to_lowercase(), 1);
        name
    };
    names.into_iter().enumerate().map(name).collect()
}
