//! Arrow batches that are already in memory, read by the rules of a Parquet file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, IntervalUnit, Schema, SchemaRef};
use geoshard_core::{KeylessPartitioner, Plan, Rejection, Route};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::{Value, json};

use super::Purpose;
use super::batches::StoredRows;
use super::pandas::Pandas;
use super::part::as_rows;
use super::sources::Source;
use crate::footer::{described_columns, extension_members};
use crate::geometry::GeometryBuilder;
use crate::{Batch, LateNotes, Location, RawRecord, ReadError, ReadOptions, Rows, Table, Wkb};

const SIDES: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// The metadata of a [`Saver`]'s schema and file. Its JSON has `is_whole` if no other rows must get the same
/// columns, and `unnamed_index` for the columns that are a data frame's labels and no part of its records.
pub(super) const SAVED: &str = "geoshard:saved";

/// A row group is held until it is written.
const GROUP_BYTES: usize = 8 << 20;

/// Gives batches of one schema their geometries, as WGS 84 WKB.
pub struct Adapter {
    table: Table,
    notes: LateNotes,
    rows: u64,
}

impl Adapter {
    /// Messages call the batches `name`.
    ///
    /// # Errors
    /// If no column says where a row is, or its CRS is refused.
    pub fn new(name: &str, schema: &Schema, options: ReadOptions) -> Result<Self, ReadError> {
        let (location, notes) =
            (Location::from(PathBuf::from(name)).read_as(options), LateNotes::default());
        let geometries = described_columns(&geo_metadata(schema), schema.fields(), |_| None);
        let mut source = Source::unread(location);
        source.describe(&without_extensions(schema), geometries, &notes)?;
        source.forgo_measuring();
        Ok(Self {
            table: Table::of_sources(vec![source], Purpose::Records, Vec::new())?,
            notes,
            rows: 0,
        })
    }

    /// A table with their columns, and no rows.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// What a user should know of the batches so far.
    pub fn notes(&self) -> Vec<String> {
        self.notes.all()
    }

    fn rows(&mut self, batch: &RecordBatch) -> Result<Rows, ReadError> {
        let stored = StoredRows::new(batch.clone(), self.rows);
        if self.rows == 0 {
            self.table.0.sources[0].check_values(&stored)?;
        }
        self.rows += batch.num_rows() as u64;
        as_rows(&self.table.0, 0, &stored)
    }

    /// The next batch, with the columns of [`table`](Self::table).
    ///
    /// # Errors
    /// If it has other columns, or a row whose geometry cannot be read or reprojected.
    pub fn adapt(&mut self, batch: &RecordBatch) -> Result<RecordBatch, ReadError> {
        let rows = self.rows(batch)?;
        match rows.faults.first() {
            Some((_, fault)) => Err(ReadError::damaged(&rows.file, fault)),
            None => Ok(rows.batch),
        }
    }

    /// The route of each row of the next batch: what `key` gives for the same rows in a file.
    ///
    /// # Errors
    /// If it has other columns.
    pub fn route(
        &mut self,
        batch: &RecordBatch,
        plan: &Plan,
        partitioner: &mut KeylessPartitioner,
    ) -> Result<Vec<Result<Route, Rejection>>, ReadError> {
        let (rows, mut records) = (self.rows(batch)?, Batch::default());
        rows.fill(self.table.main_column(), 0..rows.batch.num_rows(), &mut records)?;
        let route = |raw: RawRecord<'_>| {
            let record = raw.parse()?;
            let mut route = plan.route(&record)?;
            // Only records with no key go by their size, which takes their text.
            if !route.key().is_some() {
                partitioner.assign(&mut route, record.bytes().len());
            }
            Ok(route)
        };
        Ok(records.iter().map(route).collect())
    }
}

/// Saves batches as a Parquet file that is quick to write, and that reads as an [`Adapter`] would.
pub struct Saver(ArrowWriter<File>, SchemaRef);

impl Saver {
    /// # Errors
    /// If the file cannot be made, or Parquet has no type for a column.
    pub fn create(path: &Path, schema: &Schema) -> io::Result<Self> {
        if let Some(field) = schema.fields().iter().find(|field| !fits_parquet(field.data_type())) {
            let (name, kind) = (field.name(), crate::sql_type(field.data_type()));
            let reason =
                format!("column {name:?} is a {kind}, which cannot be saved: cast or drop it");
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let given = |key: &str| schema.metadata().get(key).cloned();
        let entries = [
            ("geo", Some(geo_metadata(schema).to_string())),
            (SAVED, given(SAVED).or(Some("{}".to_owned()))),
            (Pandas::KEY, given(SAVED).and(given(Pandas::KEY))),
        ];
        let entries = entries
            .into_iter()
            .filter_map(|(key, value)| Some(KeyValue::new(key.to_owned(), value?)));
        let entries = Vec::from_iter(entries);
        let schema = Arc::new(without_extensions(schema));
        // The file is read back at once, and so is worth no compression.
        let plain = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_key_value_metadata(Some(entries));
        let writer =
            ArrowWriter::try_new(File::create(path)?, schema.clone(), Some(plain.build()))?;
        Ok(Self(writer, schema))
    }

    /// # Errors
    /// If it has other columns, or cannot be written.
    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let batch = RecordBatch::try_new(self.1.clone(), batch.columns().to_vec());
        self.0.write(&batch.map_err(io::Error::other)?)?;
        if self.0.in_progress_size() >= GROUP_BYTES {
            self.0.flush()?;
        }
        Ok(())
    }

    /// # Errors
    /// If it cannot be written.
    pub fn close(self) -> io::Result<()> {
        Ok(self.0.close().map(drop)?)
    }
}

/// The Parquet writer panics on a union, and names no column for the others.
fn fits_parquet(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Union(..) | Interval(IntervalUnit::MonthDayNano) => false,
        Struct(fields) => {
            !fields.is_empty() && fields.iter().all(|field| fits_parquet(field.data_type()))
        }
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _)
        | RunEndEncoded(_, item) => fits_parquet(item.data_type()),
        Dictionary(_, values) => fits_parquet(values),
        _ => true,
    }
}

/// One geometry as WGS 84 GeoJSON, from WKB or from the text of WKT or hexadecimal WKB.
///
/// # Errors
/// If it is none of these, or names a CRS that is refused.
pub fn geojson_of(bytes: &[u8]) -> Result<Vec<u8>, Rejection> {
    let (mut wkb, mut json) = (Vec::new(), Vec::new());
    GeometryBuilder::alone(bytes, &mut wkb)?;
    Wkb::parse(&wkb).inspect(|wkb| wkb.write_geojson(&mut json));
    Ok(json)
}

fn encoding_of(field: &Field) -> Option<&str> {
    let name = field.extension_type_name()?.strip_prefix("geoarrow.")?;
    match name {
        "wkb" => Some("WKB"),
        // Text is found by its column's name, as in a file.
        "wkt" => None,
        native => Some(native),
    }
}

/// The `geo` metadata says all that GeoArrow's marks do.
fn without_extensions(schema: &Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| match encoding_of(field) {
        Some(_) => Arc::new(Field::new(field.name(), field.data_type().clone(), true)),
        None => field.clone(),
    });
    Schema::new(Vec::from_iter(fields))
}

/// The schema's own `geo` metadata, under what its GeoArrow fields say.
fn geo_metadata(schema: &Schema) -> Value {
    let own = schema.metadata().get("geo").and_then(|text| serde_json::from_str(text).ok());
    let own: Value = own.unwrap_or_default();
    let describe = |field: &Field| match encoding_of(field) {
        Some(encoding) => {
            let mut members = extension_members(field, |_| Value::Null);
            members.insert("encoding".into(), encoding.into());
            // GeoArrow has no word for it, and with spherical edges it says which side of a ring is inside.
            let orientation = own["columns"][field.name()].get("orientation");
            let orientation = orientation.filter(|_| members.contains_key("edges"));
            members.extend(orientation.map(|way| ("orientation".to_owned(), way.clone())));
            Some(members)
        }
        None => own["columns"][field.name()].as_object().cloned(),
    };
    let described =
        schema.fields().iter().filter_map(|field| Some((field.name(), describe(field)?)));
    let columns = described.map(|(name, members)| (name.clone(), Value::from(members)));
    let primary = own["primary_column"].as_str().unwrap_or("geometry");
    let mut geo =
        json!({ "primary_column": primary, "columns": serde_json::Map::from_iter(columns) });

    // Spark and Polars keep a covering, but not the metadata that says that it is one. A whole table's is found by its values.
    let is_box = |field: &Field| {
        matches!(field.data_type(), DataType::Struct(sides)
            if sides.len() == 4 && SIDES.iter().all(|side| sides.find(side).is_some()))
    };
    if let Some(main) = described_columns(&geo, schema.fields(), |_| None).first()
        && main.covering.is_none()
        && !schema.metadata().contains_key(SAVED)
        && schema.field_with_name("bbox").is_ok_and(is_box)
    {
        let paths = SIDES.map(|side| (side.to_owned(), json!(["bbox", side])));
        geo["columns"][&main.name]["covering"] =
            json!({ "bbox": serde_json::Map::from_iter(paths) });
    }
    geo
}
