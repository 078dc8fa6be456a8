//! The flags that say how to read an input.

use std::ops::Deref;

use geoshard_io::{ColumnType, Crs, Encoding, InputFormat, PairOrder, ReadOptions};

use crate::values::size;

// For a command that reads its inputs as one table.
#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct FormatFlags {
    #[command(flatten)]
    records: RecordFlags,

    /// A column's type in place of the guess, as in zip=VARCHAR or fare.total=DECIMAL(9,2); may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE")]
    types: Vec<ColumnType>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct RecordFlags {
    /// geojson, jsonl, csv, tsv, parquet, osm, shapefile, flatgeobuf or geopackage [default: from the file's name]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,

    /// The layer of a GeoPackage, or the data set of a zip, where there are several
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,

    /// The array of records inside each JSON object of a file, as in data.stations
    #[arg(long, value_name = "PATH")]
    records_path: Option<String>,

    #[command(flatten)]
    columns: ColumnFlags,

    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,

    /// About the most memory for OpenStreetMap's nodes, or for writing a lake; the rest goes to disk [default: 2GB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct ColumnFlags {
    /// Reproject from this CRS, for an input that declares none
    #[arg(long, value_name = "EPSG:N")]
    crs: Option<Crs>,

    /// The column of longitude, or x, at any depth, as in at.lon [default: lon, lng, longitude, x and the like]
    #[arg(long, value_name = "PATH", requires = "lat_column")]
    lon_column: Option<String>,

    /// The column of latitude, or y
    #[arg(long, value_name = "PATH", requires = "lon_column")]
    lat_column: Option<String>,

    /// The column of WKT or WKB [default: geometry, geom, wkt and the like]
    #[arg(long, value_name = "PATH", conflicts_with = "lon_column")]
    geometry_column: Option<String>,

    /// lat-lon or lon-lat, where that column holds a pair such as "(37.79, -122.43)"
    #[arg(long, value_name = "ORDER", conflicts_with = "lon_column")]
    pair_order: Option<PairOrder>,
}

/// A table is read by all that records are.
impl Deref for FormatFlags {
    type Target = RecordFlags;

    fn deref(&self) -> &RecordFlags {
        &self.records
    }
}

impl FormatFlags {
    pub fn options(&self) -> ReadOptions {
        let mut options = self.records.options();
        options.types.clone_from(&self.types);
        options
    }
}

impl RecordFlags {
    pub fn options(&self) -> ReadOptions {
        let mut options = self.columns.options();
        options.format = self.input_format;
        (options.layer, options.records_path) = (self.layer.clone(), self.records_path.clone());
        options.encoding = self.encoding;
        // The rest is for blocks, batches and the command's own work.
        options.memory = self.memory.map(|bytes| bytes / 2);
        options
    }
}

impl ColumnFlags {
    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.crs = self.crs.clone();
        options.coordinate_columns = self.lon_column.clone().zip(self.lat_column.clone());
        options.pair_order = self.pair_order;
        options.geometry_column = self.geometry_column.clone();
        options
    }
}
