//! How to read an input, where its name and its own header do not say.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::{ColumnType, Crs};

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
}

impl InputFormat {
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let bare = [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending));
        bare.unwrap_or(&name).rsplit_once('.')?.1.parse().ok()
    }
}

impl FromStr for InputFormat {
    type Err = String;

    /// It takes a format's name, or the usual ending of its files.
    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match &*name.to_ascii_lowercase() {
            "geojson" | "geojsonl" | "geojsonseq" | "json" | "jsonl" | "ndjson" => Self::Json,
            "csv" | "tsv" | "tab" | "psv" => Self::Csv,
            "parquet" | "geoparquet" => Self::Parquet,
            "osm" | "pbf" | "osm.pbf" | "osm-pbf" => Self::Osm,
            "shapefile" | "shp" => Self::Shapefile,
            "flatgeobuf" | "fgb" => Self::FlatGeobuf,
            _ => return Err(
                "the formats are geojson, jsonl, csv, tsv, parquet, osm, shapefile and flatgeobuf"
                    .to_owned(),
            ),
        })
    }
}

/// A text encoding, parsed from a label of the WHATWG's, such as `windows-1252` or `latin1`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        let found = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        found.map(Self).ok_or_else(|| {
            "give an encoding such as windows-1252, latin1, shift_jis or utf-16le".to_owned()
        })
    }
}

impl fmt::Debug for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}
