//! From a table's rows to the bytes of a row group, on any thread.

mod float_order;
mod footer;
mod geo;

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::{HashMap, HashSet};
pub(super) use footer::trim;
pub(super) use geo::{Extent, covering_field};
pub(crate) use geo::{SIDES, of_table as geo_of_table};
use geoshard_io::{GeometryColumn, Table, iceberg, parquet_schema};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, ColumnPath, SchemaDescriptor};

use super::partitioner::is_text;
use super::sort::Size;
use super::workers::lock;
use crate::column::Column;
use crate::error::{During, Result};
use crate::manifest::{By, Layout, Level, Settings};
use crate::{ClusterColumn, GeoParquet};

/// Heavy rows make smaller groups, so that a reader can hold one and a window reads little.
pub(super) const GROUP_BYTES: u64 = 16 << 20;

/// Parquet numbers a file's row groups with 16 bits.
pub(super) const MOST_GROUPS: usize = i16::MAX as usize;

/// About what a column of a row group costs in the footer and in page headers.
const CHUNK_OVERHEAD_BYTES: u64 = 110;

/// Where a column of the files comes from.
enum Origin {
    Input(usize),
    /// The value of the partition.
    Value,
    Covering,
}

pub(super) struct Encoder {
    origins: Vec<Origin>,
    schema: SchemaRef,
    descriptor: SchemaDescriptor,
    declared: Schema,
    /// What a later write must know of the columns.
    marks: Option<serde_json::Value>,
    /// The size of that schema and those marks in a footer, without the `geo` metadata.
    declared_bytes: usize,
    /// Each geometry column, and its index in the input.
    geometries: Vec<GeometryColumn>,
    geometry_indices: Vec<usize>,
    covering: String,
    settings: Settings,
    /// Each with its weight.
    cluster_columns: Vec<(Column, f64)>,
    /// By which columns skip the dictionary.
    factories: Mutex<HashMap<Vec<bool>, Arc<ArrowRowGroupWriterFactory>>>,
}

pub(super) struct Encoded {
    pub(super) chunks: Vec<ArrowColumnChunk>,
    pub(super) extents: Vec<Extent>,
    pub(super) rows: u64,
    /// At most what it adds to a file, with its indexes and its share of the footer.
    pub(super) bytes: u64,
}

impl Encoder {
    pub(super) fn new(table: &Table, layout: &Layout, settings: Settings) -> Result<Self> {
        let geometries = table.geometry_columns().to_vec();
        let area = match &layout.partitioning {
            By::Area { column, .. } => Some(column.as_str()),
            _ => None,
        };
        let replaced = |name: &str| layout.has_key(name) || area == Some(name);
        let (mut origins, mut plain, mut declared) = (Vec::new(), Vec::new(), Vec::new());
        for (index, field) in
            table.schema().fields().iter().enumerate().filter(|(_, field)| !replaced(field.name()))
        {
            let native = geometries.iter().find(|column| {
                column.name == *field.name() && settings.geoparquet == GeoParquet::V2_0
            });
            let is_value =
                layout.partitioning.column() == Some(field.name()) && is_text(field.data_type());
            origins.push(if is_value { Origin::Value } else { Origin::Input(index) });
            plain.push(native.map_or_else(
                || (**field).clone(),
                |column| geo::as_native((**field).clone(), column),
            ));
            declared.push(table.declared_schema().field(index).clone());
        }
        let mut add = |origin, field: Field| {
            origins.push(origin);
            plain.push(field.clone());
            declared.push(field);
        };
        if let Some(column) = area.filter(|column| !layout.has_key(column)) {
            add(Origin::Value, Field::new(column, DataType::Utf8, true));
        }
        add(Origin::Covering, covering_field(layout));

        let (own, pandas) = (table.table_schema(), pandas_metadata(table, layout));
        let (schema, mut declared) = (Arc::new(Schema::new(plain)), Schema::new(declared));
        declared.metadata.extend(pandas.map(|pandas| ("pandas", pandas)));
        let identified = layout.iceberg.as_ref().map(|columns| columns.identify(&schema));
        let marks = own.marks_for_footer();
        let mark_bytes = marks.as_ref().map_or(0, |marks| marks.to_string().len());
        let geometry_indices =
            geometries.iter().map(|column| table.schema().index_of(&column.name));
        Ok(Self {
            origins,
            descriptor: parquet_schema(identified.as_ref().unwrap_or(&schema))
                .during("store", "these columns in Parquet")?,
            schema,
            declared_bytes: encode_arrow_schema(&declared).len() + mark_bytes,
            marks,
            declared,
            geometry_indices: geometry_indices
                .collect::<Result<_, _>>()
                .during("find", "the geometry")?,
            geometries,
            covering: layout.keys.bbox.clone(),
            settings,
            cluster_columns: ClusterColumn::resolve(&layout.cluster_by, table.schema().fields())?,
            factories: Mutex::default(),
        })
    }

    pub(super) fn geometry_index(&self) -> usize {
        self.geometry_indices[0]
    }

    pub(super) fn leaves(&self) -> &[ColumnDescPtr] {
        self.descriptor.columns()
    }

    pub(super) fn clusters(&self) -> bool {
        self.settings.cluster
    }

    pub(super) fn cluster_columns(&self) -> &[(Column, f64)] {
        &self.cluster_columns
    }

    pub(super) fn max_file_size(&self) -> u64 {
        self.settings.max_file_size
    }

    /// At most what a file takes besides its row groups.
    pub(super) fn footer_bytes(&self) -> u64 {
        let schema: usize =
            self.descriptor.columns().iter().map(|leaf| 40 + leaf.path().string().len()).sum();
        let meanings: usize = self
            .geometries
            .iter()
            .map(|column| 400 + 2 * serde_json::json!(column.meaning).to_string().len())
            .sum();
        // The `geo` metadata is there twice, once in base64.
        (self.declared_bytes + schema + meanings * 7 / 3 + 1000) as u64
    }

    /// What row groups add to some rows, as a share of their weight.
    pub(super) fn group_overhead(&self, size: Size) -> f64 {
        let chunks = self.group_count(size.rows as usize, size.weight, size.rows)
            * self.descriptor.num_columns();
        (chunks as u64 * 3 * CHUNK_OVERHEAD_BYTES) as f64 / size.weight as f64
    }

    /// For some of the rows of a file.
    pub(super) fn group_count(&self, rows: usize, weight: u64, file_rows: u64) -> usize {
        // A window reads a whole footer and about two row groups. Their sum is least near this size.
        let balanced = if self.settings.has_small_files {
            (5 * file_rows.isqrt() as usize).max(128)
        } else {
            usize::MAX
        };
        rows.div_ceil(self.settings.row_group_rows.min(balanced))
            .max(weight.div_ceil(GROUP_BYTES) as usize)
            .min(rows)
    }

    pub(super) fn fits_a_file(&self, group: &Encoded) -> bool {
        group.bytes + self.footer_bytes() <= self.settings.max_file_size
    }

    /// `value` is that of the rows' partition.
    pub(super) fn encode(&self, rows: &RecordBatch, value: Option<&str>) -> Result<Encoded> {
        let measured = self
            .geometries
            .iter()
            .zip(&self.geometry_indices)
            .map(|(column, &index)| Extent::of(rows.column(index).as_binary(), column));
        let (extents, boxes): (Vec<_>, Vec<_>) = measured.unzip();
        let columns: Vec<ArrayRef> =
            Vec::from_iter(self.origins.iter().zip(self.schema.fields()).map(|(origin, field)| {
                match origin {
                    Origin::Input(index) => rows.column(*index).clone(),
                    Origin::Value if *field.data_type() == DataType::Utf8 => {
                        Arc::new(StringArray::from(vec![value; rows.num_rows()]))
                    }
                    Origin::Value => Arc::new(LargeStringArray::from(vec![value; rows.num_rows()])),
                    Origin::Covering => geo::covering(&boxes[0]),
                }
            }));
        let chunks = self.encode_columns(&columns).during("encode", "a row group")?;
        Ok(Encoded {
            bytes: chunks.iter().map(chunk_bytes).sum(),
            chunks,
            extents,
            rows: rows.num_rows() as u64,
        })
    }

    fn encode_columns(&self, columns: &[ArrayRef]) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
        let mut writers = self
            .factory(columns.iter().map(|column| is_varied(column)).collect())?
            .create_column_writers(0)?
            .into_iter();
        let mut chunks = Vec::new();
        for (field, column) in self.schema.fields().iter().zip(columns) {
            for (leaf, mut writer) in compute_leaves(field, column)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
                let mut chunk = writer.close()?;
                trim(&mut chunk, self.settings.page_indexes)?;
                chunks.push(chunk);
            }
        }
        Ok(chunks)
    }

    fn factory(&self, varied: Vec<bool>) -> Result<Arc<ArrowRowGroupWriterFactory>, ParquetError> {
        let mut factories = lock(&self.factories);
        if let Some(factory) = factories.get(&varied) {
            return Ok(factory.clone());
        }
        let writer = SerializedFileWriter::new(
            io::sink(),
            self.descriptor.root_schema_ptr(),
            self.properties(&varied)?.into(),
        )?;
        let factory = Arc::new(ArrowRowGroupWriterFactory::try_new(&writer, self.schema.clone())?);
        // Wide tables can have more combinations than are worth keeping.
        if factories.len() < 64 {
            factories.insert(varied, factory.clone());
        }
        Ok(factory)
    }

    fn properties(&self, varied: &[bool]) -> Result<WriterProperties, ParquetError> {
        let mut builder = WriterProperties::builder()
            .set_created_by(concat!("geoshard version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?));
        let compact = !self.settings.plain_encoding;
        for (field, &varied) in self.schema.fields().iter().zip(varied) {
            let path = ColumnPath::new(vec![field.name().clone()]);
            builder = builder.set_column_dictionary_enabled(path.clone(), !varied);
            if varied && compact && field.data_type().is_integer() {
                builder = builder.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
            } else if self.settings.geoparquet == GeoParquet::V1_1
                && self.geometries.iter().any(|column| column.name == *field.name())
            {
                // The least and greatest WKB bytes say nothing.
                builder = builder.set_column_statistics_enabled(path, EnabledStatistics::None);
            }
        }
        for side in geo::SIDES {
            let path = ColumnPath::new(vec![self.covering.clone(), side.to_owned()]);
            builder = builder.set_column_dictionary_enabled(path.clone(), false);
            builder = builder.set_column_encoding(
                path,
                if compact { Encoding::BYTE_STREAM_SPLIT } else { Encoding::PLAIN },
            );
        }
        Ok(builder.build())
    }

    pub(super) fn start_file<W: Write + Send>(
        &self,
        file: W,
    ) -> Result<SerializedFileWriter<W>, ParquetError> {
        SerializedFileWriter::new(
            file,
            self.descriptor.root_schema_ptr(),
            self.properties(&[])?.into(),
        )
    }

    /// Writes the footer. The file is open for reading too.
    pub(super) fn finish(&self, writer: SerializedFileWriter<File>) -> Result<File, ParquetError> {
        let file = writer.into_inner()?;
        float_order::declare_type_defined(&file, self.descriptor.num_columns())?;
        Ok(file)
    }

    /// The footer's metadata. `geoshard` tells a later read which keys are layout and not data.
    pub(super) fn file_metadata(&self, extents: &[Extent], layout: &Layout) -> Vec<KeyValue> {
        let derived = layout.levels().filter(|level| !level.is_column()).map(|level| level.name);
        let added = derived.chain(layout.keys.cell.as_deref());
        let mut ours = serde_json::json!({ "keys": Vec::from_iter(added) });
        if let By::Area { column, .. } = &layout.partitioning {
            ours["area"] = column.as_str().into();
        }
        if let Some(marks) = &self.marks {
            ours["columns"] = marks.clone();
        }
        let geo =
            geo::metadata(&self.geometries, extents, &self.covering, self.settings.geoparquet);
        let pair = |(key, value): (&str, String)| KeyValue::new(key.to_owned(), value);
        if layout.iceberg.is_some() {
            return [(iceberg::GEO, geo), ("geoshard", ours.to_string())].map(pair).into();
        }
        // GeoPandas opens a directory through Arrow's schema, and sees only the metadata in that.
        let mut declared = self.declared.clone();
        declared.metadata.insert("geo", geo.clone());
        [
            ("geo", geo),
            ("geoshard", ours.to_string()),
            (ARROW_SCHEMA_META_KEY, encode_arrow_schema(&declared)),
        ]
        .map(pair)
        .into()
    }
}

/// What pandas is told of the columns. It reads each that is a key from the directories, as text.
fn pandas_metadata(table: &Table, layout: &Layout) -> Option<String> {
    let mut schema = table.table_schema();
    for level in layout.levels().filter(Level::is_column) {
        let pandas = schema.pandas_for_footer(Some(level.name))?;
        Arc::make_mut(&mut schema.declared).metadata.insert("pandas", pandas);
    }
    schema.pandas_for_footer(None)
}

/// Whether a spread of the column's values has next to no repeats, so that a dictionary is waste.
fn is_varied(column: &dyn Array) -> bool {
    const PROBES: usize = 256;
    let data = column.to_data();
    let value = |row: usize| -> Option<&[u8]> {
        Some(match column.data_type() {
            DataType::Utf8 => column.as_string::<i32>().value(row).as_bytes(),
            DataType::LargeUtf8 => column.as_string::<i64>().value(row).as_bytes(),
            DataType::Binary => column.as_binary::<i32>().value(row),
            other => {
                data.buffers().first()?.chunks(other.primitive_width()?).nth(data.offset() + row)?
            }
        })
    };
    // Pairs of neighbours catch runs, and their spread catches a small set of values.
    let rows = (0..column.len())
        .step_by((2 * column.len()).div_ceil(PROBES).max(2))
        .flat_map(|row| [row, row + 1]);
    let probes: Vec<&[u8]> =
        rows.filter(|&row| row < column.len() && column.is_valid(row)).filter_map(value).collect();
    HashSet::from_iter(&probes).len() * 10 > probes.len() * 9
}

fn chunk_bytes(chunk: &ArrowColumnChunk) -> u64 {
    let closed = chunk.close();
    let pages = closed.offset_index.as_ref().map_or(1, |index| index.page_locations().len());
    let statistics = closed.metadata.statistics();
    let extremes: usize = statistics
        .iter()
        .flat_map(|values| [values.min_bytes_opt(), values.max_bytes_opt()])
        .flatten()
        .map(<[u8]>::len)
        .sum();
    let native = closed.metadata.geo_statistics().map_or(0, |_| 120);
    let page_extremes = if pages > 1 && extremes > 16 { 128 } else { extremes };
    let described = closed.metadata.column_path().string().len()
        + 2 * extremes
        + pages * (48 + page_extremes)
        + native;
    closed.bytes_written + CHUNK_OVERHEAD_BYTES + described as u64
}
