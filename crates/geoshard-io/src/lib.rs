//! Reads records from every input format that geoshard takes, in bounded memory.
//!
//! ```
//! use geoshard_io::{Batch, Reader};
//!
//! let text = r#"{"type":"FeatureCollection","features":[
//!     {"type":"Feature","properties":{},"geometry":{"type":"Point","coordinates":[9.5,47.1]}},
//!     {"type":"Feature","properties":{},"geometry":null}]}"#;
//! let mut reader = Reader::from_stream("example", text.as_bytes());
//! let mut batch = Batch::default();
//! let mut verdicts = Vec::new();
//! while reader.read_batch(&mut batch)? {
//!     verdicts.extend(batch.iter().map(|raw| (raw.place().to_string(), raw.parse().is_ok())));
//! }
//! assert_eq!(verdicts, [("line 2, feature 1".into(), true), ("line 3, feature 2".into(), false)]);
//! # Ok::<(), geoshard_io::ReadError>(())
//! ```
//!
//! [`Reader::process`] does the same on several threads, and keeps the order. [`Table`] reads the
//! same inputs as Arrow batches, and [`Location`] reaches them on disk or in an object store.
//! [`ReadOptions`] name a format, a CRS or columns, and a [`Normalizer`] repairs geometries.

mod annotations;
mod avro;
mod batch;
mod crs;
mod edges;
mod encoding;
mod error;
mod footer;
mod formats;
mod geojson;
mod geometry;
mod hive;
mod http;
#[doc(hidden)]
pub mod iceberg;
mod input;
mod json_format;
mod location;
mod non_finite;
mod normalize;
mod notes;
mod options;
mod other_formats;
mod other_tables;
mod parallel;
mod part_name;
mod payload;
mod reader;
mod rows;
mod schema;
mod shapes;
mod spelling;
mod sql_type;
mod table;
mod text;
mod wkb;
mod wrapper;

pub use batch::{Batch, Place, RawRecord, Rejected};
pub use crs::Crs;
pub use encoding::Encoding;
pub use error::ReadError;
pub use input::Input;
pub use json_format::JsonFormat;
pub use location::Location;
pub use normalize::Normalizer;
/// The crate whose stores [`Location::in_store`] takes.
#[cfg(feature = "cloud")]
pub use object_store;
pub use options::{InputFormat, PairOrder, ReadOptions};
pub use payload::Schemas;
pub use reader::Reader;
pub use shapes::{read_areas, read_region};
pub use sql_type::ColumnType;
pub use table::{PartReader, Rows, Table};
pub use wkb::Bounds;
// For geoshard's other crates, which are built with this one. They may change in any release.
#[doc(hidden)]
pub use {
    annotations::parquet_schema,
    edges::{Edges, Interior, Surface},
    footer::{Footer, GeometryColumn},
    geometry::JsonConverter,
    http::{ClientCredentials, Request},
    json_format::{RowEvent, with_members},
    location::{Listed, Version},
    notes::LateNotes,
    other_tables::refuse_other_table,
    part_name::{commit_id, is_commit_id},
    schema::narrow,
    spelling::is_missing,
    sql_type::sql_type,
    table::{InputFile, TableSchema, memory, name_aside},
    text::{open_log, read_text},
    wkb::{GeometryType, Wkb},
};
