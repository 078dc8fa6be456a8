//! What a Parquet file's footer says of its columns and geometries.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, SchemaRef};
use geoshard_core::check_geojson_crs;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::iceberg::{Columns, GEO};
use crate::{Edges, Interior, Location, ReadError, Surface, annotations};

/// The ways to follow an edge over the ellipsoid. All are taken for the exact geodesic.
const GEODESICS: [&str; 4] = ["vincenty", "thomas", "andoyer", "karney"];

/// The footer of one Parquet file.
#[derive(Debug, Clone)]
pub struct Footer {
    parquet: Arc<ParquetMetaData>,
    schema: SchemaRef,
    length: u64,
    /// The `geo` metadata of its Iceberg table.
    table_geo: Option<Arc<str>>,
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
    /// `algorithm` and `orientation`. A `crs` of WGS 84 and planar `edges` are left out. Any other `edges` are
    /// `spherical`, with an `algorithm` if they lie on the ellipsoid.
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
        let bytes = &tail[tail.len() - length as usize..tail.len() - 8];
        let footer = file
            .table_columns()
            .map_or_else(|| Self::decode(bytes), |own| Self::in_table(bytes, own));
        footer.map_err(|error| match error {
            ParquetError::External(reason) => ReadError::damaged(file, reason),
            other => ReadError::damaged(file, other),
        })
    }

    fn in_table(bytes: &[u8], columns: &Columns) -> Result<Self, ParquetError> {
        let stored = Arc::new(columns.renamed(&*ParquetMetaDataReader::decode_schema(bytes)?)?);
        let schema =
            annotations::marked(&parquet_to_arrow_schema(&stored, None)?, &stored, false).into();
        let options = ParquetMetaDataOptions::new().with_schema(stored);
        let parquet =
            ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options))?.into();
        Ok(Self {
            parquet,
            schema,
            length: bytes.len() as u64 + 8,
            table_geo: columns.geo.as_deref().map(Arc::from),
        })
    }

    /// Whether another engine wrote it in a table of geoshard's. Its covering may then be null where its geometry is not.
    pub fn is_described_by_table(&self) -> bool {
        self.table_geo.is_some() && self.own_text(GEO).is_none()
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
        Ok(Self {
            parquet: parquet.into(),
            schema,
            length: bytes.len() as u64 + 8,
            table_geo: None,
        })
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

    /// The keys of the file's directories that are geoshard's layout, and no columns.
    #[doc(hidden)]
    pub fn layout_keys(&self) -> Vec<String> {
        serde_json::from_value(self.json("geoshard")["keys"].take()).unwrap_or_default()
    }

    /// DuckDB reads no file of an Iceberg table that has the key `geo`, so it has another there.
    fn text(&self, key: &str) -> Option<&str> {
        let in_table = || self.own_text(GEO).or(self.table_geo.as_deref()).filter(|_| key == "geo");
        self.own_text(key).or_else(in_table)
    }

    fn own_text(&self, key: &str) -> Option<&str> {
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
        let mut columns = described_columns(&self.json("geo"), self.schema().fields(), native);
        // A GEOGRAPHY's edges are arcs, even where the `geo` metadata forgets to say so.
        for column in &mut columns {
            let field = self.schema().field_with_name(&column.name).ok();
            if let Some(members) = field.and_then(native) {
                column.add_edges(&members);
            }
        }
        columns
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
    members
}

impl GeometryColumn {
    pub(crate) fn new(name: &str, members: &Value) -> Self {
        let meaning = ["crs", "epoch", "orientation"].into_iter().filter_map(|key| {
            let value = members.get(key).filter(|value| key == "crs" || !value.is_null())?;
            (key != "crs" || !is_wgs84(value)).then(|| (key.to_owned(), value.clone()))
        });
        let paths =
            ["xmin", "ymin", "xmax", "ymax"].map(|side| members["covering"]["bbox"][side].clone());
        let mut column = Self {
            name: name.to_owned(),
            encoding: members["encoding"].as_str().unwrap_or("WKB").to_owned(),
            meaning: meaning.collect(),
            covering: serde_json::from_value(Value::from(paths.to_vec())).ok(),
        };
        column.add_edges(members);
        column
    }

    /// Takes any curved edges that these members declare. A draft of GeoParquet 2.0 named them under `algorithm`.
    pub(crate) fn add_edges(&mut self, members: &Value) {
        let word = |key: &str| members[key].as_str().map(str::to_ascii_lowercase);
        let Some(edges) = word("edges").filter(|edges| edges != "planar") else { return };
        self.meaning.insert("edges".into(), "spherical".into());
        let algorithm = word("algorithm").filter(|name| name != "spherical").unwrap_or(edges);
        if algorithm != "spherical" {
            self.meaning.insert("algorithm".into(), algorithm.into());
        }
    }

    /// GeoArrow's and GeoParquet 2.0's word for its edges.
    pub fn edges_name(&self) -> &str {
        let name = self.meaning.get("algorithm").or(self.meaning.get("edges"));
        name.and_then(Value::as_str).unwrap_or("planar")
    }

    pub(crate) fn check_edges(&self) -> Result<(), String> {
        match self.edges_name() {
            name if matches!(name, "planar" | "spherical") || GEODESICS.contains(&name) => Ok(()),
            name => Err(format!(
                "column {:?} has the edges {name:?}, which are none of planar, spherical, {}",
                self.name,
                GEODESICS.join(", ")
            )),
        }
    }

    /// What runs between its vertices.
    pub fn edges(&self) -> Edges {
        let surface = match self.edges_name() {
            "planar" => return Edges::Planar,
            "spherical" => Surface::Sphere,
            _ => Surface::Ellipsoid,
        };
        let is_oriented =
            self.meaning.get("orientation").is_some_and(|way| way == "counterclockwise");
        Edges::Curved {
            surface,
            interior: if is_oriented { Interior::Left } else { Interior::Smaller },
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
