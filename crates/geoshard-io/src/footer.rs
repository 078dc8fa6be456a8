//! What a Parquet file's footer says of its columns and geometries.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, SchemaRef};
use geoshard_core::check_geojson_crs;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Location, ReadError, annotations};

/// The footer of one Parquet file.
#[derive(Debug, Clone)]
pub struct Footer {
    parquet: Arc<ParquetMetaData>,
    schema: SchemaRef,
    length: u64,
}

/// A column of geometries, as its file describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GeometryColumn {
    /// The column's name.
    pub name: String,
    /// `WKB`, or the name of a GeoArrow type.
    pub encoding: String,
    /// The GeoParquet members that say what the coordinates mean: `crs`, `epoch`, `edges`,
    /// `algorithm` and `orientation`. A `crs` of WGS 84 and planar `edges` are left out.
    pub meaning: Map<String, Value>,
    /// The paths of the columns that hold each row's xmin, ymin, xmax and ymax.
    pub covering: Option<[Vec<String>; 4]>,
}

impl Footer {
    /// Reads the footer of a file of `size` bytes.
    ///
    /// # Errors
    /// If it cannot be read, or is not a whole Parquet file.
    pub fn read(file: &Location, size: u64) -> Result<Self, ReadError> {
        let not_whole = || {
            ReadError::damaged(
                file,
                "it does not end as a Parquet file does, so it may be cut short",
            )
        };
        let mut tail = if size < 12 {
            Vec::new()
        } else {
            file.read_range(size.saturating_sub(32 << 10)..size)?
        };
        let length =
            tail.strip_suffix(b"PAR1").and_then(<[u8]>::last_chunk).ok_or_else(not_whole)?;
        let length = u64::from(u32::from_le_bytes(*length)) + 8;
        if length > tail.len() as u64 {
            tail = file.read_range(size.checked_sub(length).ok_or_else(not_whole)?..size)?;
        }
        Self::decode(&tail[tail.len() - length as usize..tail.len() - 8])
            .map_err(|error| ReadError::damaged(file, error))
    }

    fn decode(bytes: &[u8]) -> Result<Self, ParquetError> {
        let mut parquet = ParquetMetaDataReader::decode_metadata(bytes)?;
        let stored = parquet.file_metadata().schema_descr_ptr();
        let pairs = parquet.file_metadata().key_value_metadata();
        let by_arrow = pairs.into_iter().flatten().any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
        let mut schema = parquet_to_arrow_schema(&stored, pairs)?;
        if let Some(readable) = annotations::intervals_as_bytes(&stored)? {
            // Arrow's own intervals are read as it wrote them. Ours come from other writers.
            if !by_arrow || pairs.into_iter().flatten().any(|pair| pair.key == "geoshard") {
                schema = parquet_to_arrow_schema(&readable, pairs)?;
                let options = ParquetMetaDataOptions::new().with_schema(readable.into());
                parquet =
                    ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options))?;
            }
        }
        let schema = annotations::marked(&schema, &stored, by_arrow).into();
        Ok(Self { parquet: parquet.into(), schema, length: bytes.len() as u64 + 8 })
    }

    /// The row groups and their statistics.
    pub fn parquet(&self) -> &Arc<ParquetMetaData> {
        &self.parquet
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// How many bytes it takes at the end of its file.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The JSON under a key of the file's metadata, such as `geo`. It is null if there is none.
    pub fn json(&self, key: &str) -> Value {
        self.text(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    fn text(&self, key: &str) -> Option<&str> {
        let pairs = self.parquet().file_metadata().key_value_metadata()?;
        pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    /// The columns of geometries, the primary one first.
    pub fn geometry_columns(&self) -> Vec<GeometryColumn> {
        // Parquet's own geometry types reach Arrow as this extension.
        let native = |field: &Field| {
            (field.extension_type_name() == Some("geoarrow.wkb"))
                .then(|| extension_members(field, |key| self.json(key)).into())
        };
        described_columns(&self.json("geo"), self.schema().fields(), native)
    }
}

/// The columns that `geo` metadata or `otherwise` describes, the primary one first.
pub(crate) fn described_columns(
    geo: &Value,
    fields: &Fields,
    otherwise: impl Fn(&Field) -> Option<Value>,
) -> Vec<GeometryColumn> {
    let described =
        |field: &Field| geo["columns"].get(field.name()).cloned().or_else(|| otherwise(field));
    let mut columns: Vec<_> = fields
        .iter()
        .filter_map(|field| Some(GeometryColumn::new(field.name(), &described(field)?)))
        .collect();
    if columns.is_empty() {
        let is_wkb = |field: &&Arc<Field>| {
            matches!(
                field.data_type(),
                DataType::Binary | DataType::LargeBinary | DataType::BinaryView
            ) && ["geometry", "geom", "wkb_geometry", "wkb"]
                .contains(&field.name().to_lowercase().as_str())
        };
        columns.extend(
            fields.iter().find(is_wkb).map(|field| GeometryColumn::new(field.name(), &Value::Null)),
        );
    }
    columns.sort_by_key(|column| geo["primary_column"] != *column.name);
    columns
}

/// A GeoArrow field's metadata in GeoParquet's terms. `stored` gives the JSON under a key of its file.
pub(crate) fn extension_members(
    field: &Field,
    stored: impl Fn(&str) -> Value,
) -> Map<String, Value> {
    let mut members: Map<String, Value> =
        serde_json::from_str(field.extension_type_metadata().unwrap_or("{}")).unwrap_or_default();
    let crs = members.entry("crs").or_insert(Value::Null);
    if let Some(key) = crs.as_str().and_then(|crs| crs.strip_prefix("projjson:")) {
        *crs = Some(stored(key)).filter(Value::is_object).unwrap_or(crs.clone());
    }
    if let Some(algorithm) =
        members.remove("edges").filter(|edges| edges.is_string() && edges != "planar")
    {
        members.insert("edges".into(), "spherical".into());
        members.extend((algorithm != "spherical").then(|| ("algorithm".into(), algorithm)));
    }
    members
}

impl GeometryColumn {
    pub(crate) fn new(name: &str, members: &Value) -> Self {
        let meaning =
            ["crs", "epoch", "edges", "algorithm", "orientation"].into_iter().filter_map(|key| {
                let value = members
                    .get(key)
                    .filter(|value| *value != "planar" && (key == "crs" || !value.is_null()))?;
                (key != "crs" || !is_wgs84(value)).then(|| (key.to_owned(), value.clone()))
            });
        let paths =
            ["xmin", "ymin", "xmax", "ymax"].map(|side| members["covering"]["bbox"][side].clone());
        Self {
            name: name.to_owned(),
            encoding: members["encoding"].as_str().unwrap_or("WKB").to_owned(),
            meaning: meaning.collect(),
            covering: serde_json::from_value(Value::from(paths.to_vec())).ok(),
        }
    }

    /// Whether its edges are arcs on the globe, not straight in longitude and latitude.
    pub fn is_spherical(&self) -> bool {
        self.meaning.contains_key("edges")
    }

    /// The name of its CRS, if it declares one other than WGS 84.
    pub fn foreign_crs(&self) -> Option<String> {
        self.meaning.get("crs").filter(|crs| !crs.is_null()).map(crs_name)
    }
}

/// The code of a PROJJSON object or of WKT, or else its name.
fn crs_name(crs: &Value) -> String {
    let id = crs.get("id").unwrap_or(&crs["ids"][0]);
    match (crs, &id["authority"]) {
        (_, Value::String(authority)) => {
            format!("{authority}:{}", id["code"].to_string().trim_matches('"'))
        }
        (Value::String(text), _) => {
            match text.rsplit_once("ID[").or_else(|| text.rsplit_once("AUTHORITY[")) {
                Some((_, code)) if code.matches(']').count() == 2 => {
                    code.replace(['"', ']', ' ', '\n'], "").replace(',', ":")
                }
                _ => text.replace("srid:", "EPSG:").chars().take(60).collect(),
            }
        }
        _ => crs["name"].as_str().unwrap_or("unnamed").to_owned(),
    }
}

fn is_wgs84(crs: &Value) -> bool {
    let name = crs_name(crs).replace("WGS 84 (CRS84)", "CRS84");
    !crs.is_null() && check_geojson_crs(&Value::from(name).to_string()).is_ok()
}
