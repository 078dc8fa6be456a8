//! Inputs that are not WGS 84 GeoParquet yet.

use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tempfile::{NamedTempFile, TempPath};

use super::sources::{OnRejected, Source};
use crate::crs::Declared;
use crate::formats::RowReader;
use crate::geometry::{GeometryBuilder, GeometrySource, geometry_name};
use crate::{GeometryColumn, Input, InputFormat, LateNotes, ReadError, Rejected};

/// A row group is held until it is written.
const GROUP_BYTES: usize = 8 << 20;

/// How a Parquet file's rows get their geometries, as they are read.
pub(super) struct Conversion {
    pub(super) builder: GeometryBuilder,
    /// The one or two columns that they are made from. With none, its own are reprojected.
    pub(super) from: Vec<String>,
}

/// Writes Parquet that is read back at once, and so is worth no compression.
pub(super) struct PlainWriter(ArrowWriter<File>);

impl PlainWriter {
    pub(super) fn new(file: File, schema: SchemaRef, metadata: Vec<KeyValue>) -> io::Result<Self> {
        let plain = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_key_value_metadata(Some(metadata));
        Ok(Self(ArrowWriter::try_new(file, schema, Some(plain.build()))?))
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.0.write(batch)?;
        if self.0.in_progress_size() >= GROUP_BYTES {
            self.0.flush()?;
        }
        Ok(())
    }

    pub(super) fn close(self) -> io::Result<()> {
        Ok(self.0.close().map(drop)?)
    }
}

/// Reads another format once, into a temporary Parquet file, which a table can read in parts.
pub(super) fn to_parquet(
    input: &Input,
    format: InputFormat,
    rejected: OnRejected<'_>,
    notes: &LateNotes,
) -> Result<(TempPath, String), ReadError> {
    let reader = RowReader::open(input, format, notes)?;
    let failed = |cause| ReadError::io(format!("{input} into a temporary file"), cause);
    let (file, path) = NamedTempFile::new().map_err(failed)?.into_parts();
    let schema = reader.schema.clone();
    let mut writer = PlainWriter::new(file, schema.clone(), Vec::new()).map_err(failed)?;
    let main = schema.fields().len() - 1;
    for rows in reader {
        let mut rows = rows?;
        report(&rows.take_rejected(main)?, input, rejected)?;
        writer.write(&rows.batch).map_err(failed)?;
    }
    writer.close().map_err(failed)?;
    Ok((path, schema.field(main).name().clone()))
}

pub(super) fn report(
    records: &[Rejected],
    input: impl ToString,
    rejected: OnRejected<'_>,
) -> Result<(), ReadError> {
    rejected(records).map_err(|cause| ReadError::damaged(input, cause))
}

impl Source {
    /// Finds what must be done to a Parquet file's geometries, if anything.
    pub(super) fn plan_conversion(
        &mut self,
        fields: &Fields,
        notes: &LateNotes,
    ) -> Result<(), String> {
        let options = self.location.options().clone();
        let is_named = options.coordinate_columns.is_some() || options.geometry_column.is_some();
        if let Some(at) = self
            .geometries
            .iter()
            .position(|column| Some(&column.name) == options.geometry_column.as_ref())
        {
            self.geometries[..=at].rotate_right(1);
        } else if is_named || self.geometries.is_empty() {
            let is_usable = |field: &&Arc<Field>| {
                let kind = field.data_type();
                let kind = if let DataType::Dictionary(_, values) = kind { values } else { kind };
                kind.is_numeric() || kind.is_string() || kind.is_binary() || kind.is_null()
            };
            let names =
                Vec::from_iter(fields.iter().filter(is_usable).map(|field| field.name().clone()));
            let from = match GeometrySource::find(&names, &options)? {
                Some(GeometrySource::Coordinates(x, y)) => vec![names[x].clone(), names[y].clone()],
                Some(GeometrySource::Geometry(at)) => vec![names[at].clone()],
                None => {
                    let nested = fields.iter().any(|field| field.data_type().is_nested());
                    return Err(GeometrySource::missing(&names, &options)
                        + if nested { ". Nested columns are not searched" } else { "" });
                }
            };
            let kept = fields.iter().filter(|field| from != [field.name().as_str()]);
            let name = geometry_name(kept.clone().map(|field| field.name()));
            self.fields =
                kept.cloned().chain([Field::new(name, DataType::Binary, true).into()]).collect();
            self.geometries.insert(0, GeometryColumn::new(name, &serde_json::Value::Null));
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
