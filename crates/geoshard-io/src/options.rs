//! How to read an input, where its name and its own header do not say.

use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::{ColumnType, Crs, Encoding, Schemas};

const USUAL_MEMORY: u64 = 1 << 30;

/// Give these to [`Location::read_as`](crate::Location::read_as).
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// By default it follows from the file's name.
    pub format: Option<InputFormat>,
    /// The CRS of an input that declares none, or one that is not known.
    pub crs: Option<Crs>,
    /// The encoding of text that is not UTF-8, and has no byte order mark.
    pub encoding: Option<Encoding>,
    /// The columns of x and y, or longitude and latitude. Each is a name, or a path such as `position.lat`.
    pub coordinate_columns: Option<(String, String)>,
    /// The column of WKT or WKB, as a name or a path.
    pub geometry_column: Option<String>,
    /// The order of the two numbers, where that column holds a pair.
    pub pair_order: Option<PairOrder>,
    /// What a topic's messages are decoded by, where they are Avro or Protobuf.
    pub schemas: Option<Schemas>,
    /// The layer of a GeoPackage, or the data set of a zip archive, where there are several.
    pub layer: Option<String>,
    /// The array of records inside each JSON object of a file, as a path such as `data.stations`.
    pub records_path: Option<String>,
    /// The types of columns in a [`Table`](crate::Table), in place of those that are guessed or declared. A value
    /// that does not fit is an error. Records keep their own values.
    pub types: Vec<ColumnType>,
    /// About the most bytes to hold of OpenStreetMap's locations. A [`Table`](crate::Table) holds a quarter as
    /// much of the rows that it has parsed. The rest go to temporary files. The default is 1 GiB.
    pub memory: Option<u64>,
    /// The threads that parse JSON and CSV as they are opened. The result is the same for any number. The
    /// default is one a core.
    pub threads: Option<NonZeroUsize>,
    /// Let a shape through that crosses the antimeridian once it is reprojected, to be cut later.
    pub keep_crossing: bool,
}

impl ReadOptions {
    /// Whether they say which columns hold the geometry.
    pub fn names_columns(&self) -> bool {
        self.coordinate_columns.is_some() || self.geometry_column.is_some()
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory.unwrap_or(USUAL_MEMORY)
    }

    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.threads
            .or_else(|| std::thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN)
    }
}

/// A kind of input. Text may be compressed with gzip or zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// GeoJSON in any framing, or JSON lines with members that hold a geometry.
    Json,
    /// Cells between commas, semicolons, tabs or bars.
    Csv,
    /// GeoParquet, or Parquet with columns that hold a geometry.
    Parquet,
    /// OpenStreetMap's PBF.
    Osm,
    /// A `.shp` file and those beside it.
    Shapefile,
    /// FlatGeobuf.
    FlatGeobuf,
    /// One layer of a GeoPackage.
    GeoPackage,
}

impl InputFormat {
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        ending(name).parse().ok()
    }

    /// By a file's first bytes, which only the binary formats have.
    pub(crate) fn of_signature(start: &[u8]) -> Option<Self> {
        Some(match start {
            _ if start.starts_with(b"PAR1") => Self::Parquet,
            _ if start.starts_with(b"SQLite format 3\0") => Self::GeoPackage,
            _ if start.starts_with(b"fgb\x03") => Self::FlatGeobuf,
            [0, 0, 0x27, 0x0a, ..] => Self::Shapefile,
            [0, 0, 0, _, 0x0a, rest @ ..] if rest.starts_with(b"\x09OSMHeader") => Self::Osm,
            _ => return None,
        })
    }
}

/// What follows the last dot of a file's name, in lower case and without that of gzip or zstd.
pub(crate) fn ending(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
    let bare = [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending));
    bare.unwrap_or(&name).rsplit_once('.').map_or("", |(_, ending)| ending).to_owned()
}

impl FromStr for InputFormat {
    type Err = String;

    /// It takes a format's name, or the usual ending of its files.
    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match &*name.to_ascii_lowercase() {
            "geojson" | "geojsonl" | "geojsons" | "geojsonseq" | "json" | "jsonl" | "ndjson" => Self::Json,
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "parquet" | "geoparquet" | "parq" | "pq" => Self::Parquet,
            "osm" | "pbf" | "osm.pbf" | "osm-pbf" => Self::Osm,
            "shapefile" | "shp" => Self::Shapefile,
            "flatgeobuf" | "fgb" => Self::FlatGeobuf,
            "geopackage" | "gpkg" => Self::GeoPackage,
            _ => return Err(
                "the formats are geojson, jsonl, csv, tsv, parquet, osm, shapefile, flatgeobuf and geopackage"
                    .to_owned(),
            ),
        })
    }
}

/// Which number of a pair in one cell, such as `(37.79, -122.43)`, comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairOrder {
    /// Latitude, or y.
    LatLon,
    /// Longitude, or x.
    LonLat,
}

impl FromStr for PairOrder {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match &*name.to_ascii_lowercase().replace([',', '-', '_', ' '], "") {
            "latlon" | "latlng" | "yx" => Ok(Self::LatLon),
            "lonlat" | "lnglat" | "xy" => Ok(Self::LonLat),
            _ => Err("the orders are lat-lon and lon-lat".to_owned()),
        }
    }
}
